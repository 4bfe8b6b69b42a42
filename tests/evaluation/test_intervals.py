from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import compute_confidence_interval, encode_groups


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_interval_equals_clopper_pearson_for_singleton_groups(successes):
    expected = binomtest(sum(successes), len(successes)).proportion_ci()
    assert compute_confidence_interval(np.array(successes), np.arange(len(successes))) == pytest.approx(
        [expected.low, expected.high]
    )


@pytest.mark.parametrize("failed_groups", [0, 3, 20])
def test_interval_is_invariant_to_repeating_samples(failed_groups):
    successes, groups = np.arange(20) >= failed_groups, np.arange(20)
    assert compute_confidence_interval(successes.repeat(7), groups.repeat(7)) == pytest.approx(
        compute_confidence_interval(successes, groups)
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.integers(0, 3)), min_size=1, max_size=60))
def test_interval_contains_point_estimate(trials):
    successes, groups, strata = map(np.array, zip(*trials, strict=True))
    low, high = compute_confidence_interval(successes, groups, strata)
    assert 0 <= low <= np.mean([successes[strata == stratum].mean() for stratum in set(strata)]) <= high <= 1
    assert low < high


@pytest.mark.parametrize("accuracy", [0.7, 0.97])
@pytest.mark.parametrize("correlation", [0.1, 0.9])
def test_interval_covers_true_accuracy_with_correlated_groups(accuracy, correlation):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        groups = np.arange(40).repeat(rng.integers(1, 13, 40))
        probabilities = rng.beta(*np.array([accuracy, 1 - accuracy]) * (1 / correlation - 1), 40)
        low, high = compute_confidence_interval(rng.random(groups.size) < probabilities[groups], groups)
        covered.append(low <= accuracy <= high)
    assert np.mean(covered) >= 0.94


def compute_f1_interval(labels, predicted, groups):
    strata = np.concatenate([labels, predicted])
    is_present = np.isin(strata, labels)
    return compute_confidence_interval(
        np.tile(labels == predicted, 2)[is_present], np.tile(groups, 2)[is_present], strata[is_present]
    )


def test_macro_f1_interval_is_consistent_with_accuracy_if_one_group_dominates():
    groups = np.arange(10).repeat([60] + [3] * 9)
    labels, predicted = groups % 3, (groups + (groups == 1)) % 3
    expected = compute_confidence_interval(labels == predicted, groups)
    assert compute_f1_interval(labels, predicted, groups) == pytest.approx(expected, abs=0.05)


def test_intervals_cover_the_true_value_with_ten_groups_of_skewed_size():
    rng, accuracy, covered = np.random.default_rng(0), 0.6, []
    for _ in range(500):  # The four classes are symmetric, so the true macro F1 equals the accuracy.
        groups = np.arange(10).repeat(np.ceil(rng.lognormal(1, 1.5, 10)).astype(int))
        labels = groups % 4
        is_correct = rng.random(groups.size) < rng.beta(accuracy / 4, (1 - accuracy) / 4, 10)[groups]
        predicted = np.where(is_correct, labels, (labels + rng.integers(1, 4, 10)[groups]) % 4)
        bounds = compute_confidence_interval(is_correct, groups), compute_f1_interval(labels, predicted, groups)
        covered.append([low <= accuracy <= high for low, high in bounds])
    assert np.mean(covered, axis=0).min() >= 0.95


@pytest.mark.parametrize("accuracy", [0.8, 0.9, 0.98])
def test_macro_f1_interval_covers_the_true_value_with_fifteen_samples(accuracy):
    rng, groups, covered = np.random.default_rng(0), np.arange(15), []
    for _ in range(200):  # The three classes are symmetric, so the true macro F1 equals the accuracy.
        predicted = (groups + (rng.random(15) > accuracy) * rng.integers(1, 3, 15)) % 3
        low, high = compute_f1_interval(groups % 3, predicted, groups)
        covered.append(low <= accuracy <= high)
    assert np.mean(covered) >= 0.95


def test_encode_groups_gives_ungrouped_samples_distinct_indices():
    samples = [Sample(path=Path("a"), label="x", group=group) for group in ("", "", "0", "leaf", "0")]
    assert encode_groups(samples).tolist() == [0, 1, 2, 3, 2]
