import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from plantkeras.recipes import load_recipe
from plantkeras.tasks import create_task
from plantkeras.training.probe.cross_validation import CANDIDATES, cross_validate, make_grouped_folds
from plantkeras.training.probe.kernel_ridge import LinearKernel
from plantkeras.training.probe.linear_head import fit_linear_head
from plantkeras.training.probe.logistic_regression import LogisticProblem, ProbeHyperparameters


def make_correlated_embeddings(class_count):
    rng = np.random.default_rng(0)
    labels = rng.choice(class_count, 300, p=softmax(np.arange(class_count) / 2))
    embeddings = rng.normal(size=(300, 40)) + rng.normal(size=(300, 3)) @ rng.normal(size=(3, 40))
    embeddings += 0.4 * rng.normal(size=(class_count, 40))[labels]
    return ((embeddings - embeddings.mean(axis=0)) / embeddings.std(axis=0)).astype(np.float32), labels


def make_problem(embeddings, labels):
    return LogisticProblem(embeddings, labels, create_task([]).compute_sample_weights(np.eye(4)[labels], balance=True))


def predict_out_of_fold(embeddings, labels, candidates):
    folds = make_grouped_folds(labels, list(map(str, range(len(labels)))), seed=0)
    _, logits = cross_validate(
        lambda rows: make_problem(embeddings[rows], labels[rows]),
        embeddings,
        np.eye(labels.max() + 1)[labels],
        folds,
        candidates,
    )
    return logits, labels[np.concatenate([fold.held_out for fold in folds])]


@pytest.mark.parametrize(("class_count", "penalty", "damping"), [(4, 10, None), (4, 0.1, 3), (2, 1, None)])
def test_head_minimizes_penalized_cross_entropy(class_count, penalty, damping):
    problem, history = make_problem(*make_correlated_embeddings(class_count)), []
    kernel, bias = problem.fit_head(ProbeHyperparameters(penalty, damping), history)

    variances, components = np.linalg.eigh(np.cov(problem.embeddings.T, ddof=0))
    factors = np.ones(40) if damping is None else np.sqrt((variances[0] + damping) / (variances + damping))
    inputs = np.column_stack([problem.embeddings @ components * factors, np.ones(300)])
    targets, weights = np.eye(class_count)[problem.labels], problem.weights[:, np.newaxis]

    def compute_objective(flat):
        parameters = flat.reshape(41, class_count)
        penalized, log_probabilities = parameters * (np.arange(41) < 40)[:, None], log_softmax(inputs @ parameters, 1)
        loss = -(weights * targets * log_probabilities).sum() + penalty / 2 * (penalized**2).sum()
        return loss, (inputs.T @ (weights * (np.exp(log_probabilities) - targets)) + penalty * penalized).ravel()

    optimum = minimize(compute_objective, np.zeros(41 * class_count), jac=True, tol=1e-12).x.reshape(41, class_count)
    expected = softmax(inputs @ optimum, axis=1)
    assert softmax(problem.embeddings @ kernel + bias, axis=1) == pytest.approx(expected, abs=5e-3)
    assert [row["epoch"] for row in history] == list(range(1, len(history) + 1))
    assert history[0]["loss"] > history[-1]["loss"]
    assert history[-1]["accuracy"] == pytest.approx(np.mean(expected.argmax(axis=1) == problem.labels), abs=0.01)


def test_folds_hold_out_each_group_once():
    labels, groups = np.arange(120) // 40, [str(index // 4) for index in range(120)]
    folds = make_grouped_folds(labels, groups, seed=0)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(120))
    for train, held_out in folds:
        assert not set(train // 4) & set(held_out // 4)


def test_folds_never_hold_out_class_with_one_group():
    labels, groups = np.array([0] * 10 + [1] * 10 + [2] * 3), [*map(str, range(20)), "x", "x", "x"]
    assert all((labels[fold.held_out] != 2).all() for fold in make_grouped_folds(labels, groups, seed=0))


def test_out_of_fold_logits_are_at_chance_for_random_labels():
    rng = np.random.default_rng(0)
    embeddings, labels = rng.normal(size=(150, 400)).astype(np.float32), rng.integers(3, size=150)
    logits, held_out_labels = predict_out_of_fold(embeddings, labels, CANDIDATES)
    assert np.mean(logits.argmax(axis=1) == held_out_labels) < 0.5


def test_out_of_fold_logits_have_the_scale_of_the_final_head_on_new_samples():
    """A temperature that is fitted on the former is applied to the latter. Unscaled, the ratio is 6% higher."""
    rng, task, labels = np.random.default_rng(0), create_task("abcdefghij"), np.arange(3300) % 10
    embeddings = (rng.normal(size=(3300, 4000)) + 0.3 * rng.normal(size=(10, 4000))[labels]).astype(np.float32)
    folds, kernel = make_grouped_folds(labels[:300], list(map(str, range(300))), 0), embeddings[:300]
    targets, is_target = np.eye(10, dtype=np.float32)[labels[:300]], np.zeros(300, bool)
    fit = fit_linear_head(load_recipe("fast"), task, LinearKernel(kernel, [slice(0, 4000)]), targets, folds, is_target)

    def compute_margin(logits, true_labels):
        return np.mean(logits[np.arange(len(logits)), true_labels] - logits.mean(axis=1))

    held_out_margin = compute_margin(fit.held_out_logits, labels[np.concatenate([each.held_out for each in folds])])
    new_margin = compute_margin(fit.head.compute_logits(embeddings[300:]), labels[300:])
    assert new_margin / held_out_margin == pytest.approx(1, abs=0.03)
