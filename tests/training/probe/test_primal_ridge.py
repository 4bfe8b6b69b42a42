import numpy as np
import pytest
from sklearn.linear_model import Ridge

from plantkeras.recipes import load_recipe
from plantkeras.tasks import create_task
from plantkeras.tasks.base import MISSING
from plantkeras.training.probe import linear_head
from plantkeras.training.probe.cross_validation import make_grouped_folds
from plantkeras.training.probe.kernel_ridge import TARGET_SCALE, LinearKernel, RidgeProblem
from plantkeras.training.probe.primal_ridge import fit_primal_ridge

TASK = create_task("abc", "severity")


def make_problem():
    """Return embeddings, targets of three grades, weights and folds. Every fourth sample has no grade."""
    rng, ranks = np.random.default_rng(0), np.arange(200) % 3
    embeddings = (rng.normal(size=(200, 10)) + ranks[:, np.newaxis] * rng.normal(size=10)).astype(np.float32)
    targets = np.tri(3, 2, -1, np.float32)[ranks]
    targets[::4] = MISSING
    folds = make_grouped_folds(ranks, list(map(str, range(200))), seed=0)
    return embeddings, targets, TASK.compute_sample_weights(targets, balance=True), folds


def test_heads_equal_ridge_regression_on_their_own_graded_rows():
    embeddings, targets, weights, folds = make_problem()
    fit = fit_primal_ridge(embeddings, TASK, targets, weights, folds)
    for rows, head in zip([np.arange(200), *(fold.train for fold in folds)], [fit.head, *fit.fold_heads], strict=True):
        graded = rows[rows % 4 > 0]
        reference = Ridge(10 * fit.penalty).fit(embeddings[graded], TARGET_SCALE * (targets[graded] - 0.5))
        assert head.compute_logits(embeddings) == pytest.approx(reference.predict(embeddings), abs=1e-3)


def test_dual_head_ignores_embeddings_without_a_grade():
    embeddings, targets, weights, folds = make_problem()
    changed = embeddings.copy()
    changed[::4] *= -3
    first, second = (
        RidgeProblem(LinearKernel(each, [slice(0, 10)]), TASK, targets, weights, folds).fit_heads().head
        for each in (embeddings, changed)
    )
    assert first.kernel == pytest.approx(second.kernel, abs=1e-3)


def test_wide_embedding_with_fixed_penalty_uses_dual_form(monkeypatch):
    embeddings, targets, _, folds = make_problem()
    monkeypatch.setattr(linear_head, "MAX_RANK", 5)
    monkeypatch.setattr(linear_head, "fit_primal_ridge", None)
    kernel, recipe = LinearKernel(embeddings, [slice(0, 10)]), load_recipe("field")
    fit = linear_head.fit_linear_head(recipe, TASK, kernel, targets, folds, np.zeros(200, bool))
    assert fit.settings["penalty"] == pytest.approx(recipe.penalty * 200 / 10)
