import numpy as np
import pytest
from sklearn.linear_model import Ridge

from plantkeras.tasks import create_task
from plantkeras.training.probe.cross_validation import make_grouped_folds
from plantkeras.training.probe.kernel_ridge import TARGET_SCALE, LinearKernel, RidgeProblem, expand_part_weights

PARTS = [slice(0, 20), slice(20, 320)]


def make_problem(signal):
    """Only the narrow part depends on the labels. Class 3 is one group, which no fold may hold out."""
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(117) % 3, 3, 3, 3]
    embeddings = rng.normal(size=(120, 320)).astype(np.float32)
    embeddings[:, :20] += signal * rng.normal(size=(4, 20))[labels]
    folds = make_grouped_folds(labels, [str(min(row, 117)) for row in range(120)], seed=0)
    weights = rng.uniform(0.5, 2, 120).astype(np.float32)
    return RidgeProblem(LinearKernel(embeddings, PARTS), create_task("abcd"), np.eye(4)[labels], weights, folds)


def test_heads_equal_weighted_ridge_regression_on_their_own_rows():
    problem = make_problem(signal=0.7)
    fit = problem.fit_heads()
    scales = np.sqrt(expand_part_weights(PARTS, np.array(fit.part_weights)))
    inputs = np.column_stack([problem.kernel.embeddings * scales, np.ones(120)])
    targets = TARGET_SCALE * (problem.targets - 1 / 4)
    row_sets = [np.arange(120), *(fold.train for fold in problem.folds)]
    for rows, (kernel, bias) in zip(row_sets, [fit.head, *fit.fold_heads], strict=True):
        reference = Ridge(fit.penalty, fit_intercept=False).fit(inputs[rows], targets[rows], problem.weights[rows])
        assert problem.kernel.embeddings @ kernel + bias == pytest.approx(reference.predict(inputs), abs=1e-3)


def test_informative_part_gets_most_weight():
    assert make_problem(signal=0.7).fit_heads().part_weights[0] > 0.5


def test_fold_heads_are_at_chance_for_random_labels():
    problem = make_problem(signal=0)
    is_correct = [
        (problem.kernel.embeddings[fold.held_out] @ kernel + bias).argmax(axis=1)
        == problem.targets[fold.held_out].argmax(axis=1)
        for fold, (kernel, bias) in zip(problem.folds, problem.fit_heads().fold_heads, strict=True)
    ]
    assert np.concatenate(is_correct).mean() < 0.5
