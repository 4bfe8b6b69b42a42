import numpy as np
import pytest
from sklearn.linear_model import Ridge

from plantkeras.heads.logit_head import MISSING
from plantkeras.splitting.folds import create_calibration_folds
from plantkeras.training.probe import ridge
from plantkeras.training.probe.ridge import TARGET_SCALE, LinearKernel, RidgeProblem, expand_part_weights
from tests.synthetic_predictions import make_heads

PARTS = [slice(0, 20), slice(20, 320)]


@pytest.fixture(autouse=True, params=[120, 119], ids=["dual", "primal"])
def max_rank(request, monkeypatch):
    monkeypatch.setattr(ridge, "MAX_RANK", request.param)
    monkeypatch.setattr(ridge, "_BATCH_SIZE", 50)


def make_problem(signal):
    """Only the narrow part depends on the labels. Class 3 is one group, which no fold may hold out."""
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(117) % 3, 3, 3, 3]
    embeddings = rng.normal(size=(120, 320)).astype(np.float32)
    embeddings[:, :20] += signal * rng.normal(size=(4, 20))[labels]
    folds = create_calibration_folds(labels, [str(min(row, 117)) for row in range(120)], seed=0)
    weights = rng.uniform(0.5, 2, 120).astype(np.float32)
    return RidgeProblem(LinearKernel(embeddings, PARTS), make_heads("abcd").first, np.eye(4)[labels], weights, folds)


def test_logits_equal_weighted_ridge_regression_on_their_own_rows():
    problem = make_problem(signal=0.7)
    fit = problem.fit_head()
    scales = np.sqrt(expand_part_weights(PARTS, np.array(fit.part_weights)))
    inputs = np.column_stack([problem.kernel.embeddings * scales, np.ones(120)])
    targets = TARGET_SCALE * (problem.targets - 1 / 4)

    def fit_reference(rows):
        return Ridge(fit.penalty, fit_intercept=False).fit(inputs[rows], targets[rows], problem.weights[rows])

    expected = fit_reference(slice(None)).predict(inputs)
    assert fit.head.compute_logits(problem.kernel.embeddings) == pytest.approx(expected, abs=1e-3)
    expected = np.concatenate([fit_reference(train).predict(inputs[held_out]) for train, held_out in problem.folds])
    assert fit.held_out_logits == pytest.approx(expected, abs=1e-3)


def test_informative_part_gets_most_weight():
    assert make_problem(signal=0.7).fit_head().part_weights[0] > 0.5


def test_given_penalty_is_not_searched():
    assert make_problem(signal=0.7).fit_head(7).penalty == 7


def test_held_out_logits_are_at_chance_for_random_labels():
    problem = make_problem(signal=0)
    labels = problem.targets[np.concatenate([fold.held_out for fold in problem.folds])].argmax(axis=1)
    assert np.mean(problem.fit_head().held_out_logits.argmax(axis=1) == labels) < 0.5


def test_head_ignores_embeddings_without_a_grade():
    rng, ranks, head = np.random.default_rng(0), np.arange(120) % 3, make_heads("abc", "severity").first
    embeddings = (rng.normal(size=(120, 10)) + ranks[:, np.newaxis] * rng.normal(size=10)).astype(np.float32)
    targets, changed = np.tri(3, 2, -1, np.float32)[ranks], embeddings.copy()
    targets[::4], changed[::4] = MISSING, -3 * embeddings[::4]
    weights = head.compute_sample_weights(targets, balance=True)
    folds = create_calibration_folds(ranks, list(map(str, range(120))), seed=0)
    first, second = (
        RidgeProblem(LinearKernel(each, [slice(0, 10)]), head, targets, weights, folds).fit_head().head
        for each in (embeddings, changed)
    )
    assert first.kernel == pytest.approx(second.kernel, abs=1e-3)
