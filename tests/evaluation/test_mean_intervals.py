import numpy as np
import pytest
from scipy.stats import ttest_1samp

from plantkeras.evaluation.mean_intervals import compute_mean_interval


def test_large_sample_matches_t_interval():
    values = np.random.default_rng(0).normal(40, 5, 1000)
    expected = tuple(ttest_1samp(values, 0).confidence_interval())
    assert compute_mean_interval(values, np.arange(1000), (0, 100)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("group_count", "group_size"), [(20, 1), (6, 10)])
def test_interval_covers_the_mean_of_skewed_clustered_values(group_count, group_size):
    rng, groups = np.random.default_rng(0), np.arange(group_count).repeat(group_size)
    samples = rng.exponential(2, (400, group_count))[:, groups] * rng.uniform(0, 2, (400, groups.size))
    low, high = np.transpose([compute_mean_interval(values, groups, (0, 100)) for values in samples])
    assert np.mean((low <= 2) & (high >= 2)) >= 0.95
    assert np.median(high - low) < 8


SKEWED_DISTRIBUTIONS = {
    "gamma": lambda rng, size: rng.gamma(0.3, 20, size),
    "log-normal": lambda rng, size: rng.lognormal(0.7, 1, size),
    "zero-inflated": lambda rng, size: rng.exponential(15, size) * (rng.random(size) < 0.3) + rng.random(size) / 5,
    "left-skewed": lambda rng, size: 100 - rng.gamma(0.5, 10, size),
}


@pytest.mark.parametrize("sample_size", [3, 5, 10, 20])
@pytest.mark.parametrize("distribution", SKEWED_DISTRIBUTIONS)
def test_interval_reaches_nominal_coverage_with_few_skewed_values(distribution, sample_size):
    rng = np.random.default_rng(0)
    population = SKEWED_DISTRIBUTIONS[distribution](rng, 100_000).clip(0, 100)
    samples, mean = rng.choice(population, (500, sample_size)), population.mean()
    low, high = np.transpose([compute_mean_interval(values, np.arange(sample_size), (0, 100)) for values in samples])
    assert np.mean((low <= mean) & (mean <= high)) >= 0.95
    # The limits alone would cover every mean.
    assert np.median(high - low) < 300 / sample_size - 1


@pytest.mark.parametrize("value", [1.0, 2.0, 5.0])
def test_equal_values_give_an_interval_with_a_width(value):
    low, high = compute_mean_interval(np.full(10, value), np.arange(10), (1, 5))
    assert 1 <= low <= value <= high <= 5
    assert 0.5 < high - low < 3


def test_one_group_gives_the_limits():
    assert compute_mean_interval(np.array([2.0, 3.0]), np.array([4, 4]), (0, 100)) == [0, 100]
