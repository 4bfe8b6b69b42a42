"""Clopper-Pearson confidence intervals for clustered samples, such as several images of one leaf."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Sample
from plantkeras.utils.arrays import Indices

type Metrics = dict[str, Any]
"""An object of metrics.json."""

MIN_GROUPS = 10
"""With fewer groups, a class without errors may still have a recall of only two thirds."""
CONFIDENCE_LEVEL = 0.95


def encode_groups(samples: Sequence[Sample]) -> Indices:
    """Return the group index of each of `samples`, shape (n,). A sample without a group forms its own."""
    indices: dict[str | int, int] = {}
    keys = (sample.group or index for index, sample in enumerate(samples))
    return np.array([indices.setdefault(key, len(indices)) for key in keys], np.intp)


def compute_confidence_interval(
    successes: NDArray[np.bool], groups: Indices, strata: Indices | None = None
) -> list[float]:
    """Return the lower and upper bound of a success rate, at `CONFIDENCE_LEVEL`.

    The Clopper-Pearson interval amounts to adding one trial: a failure for the lower bound and a success for the
    upper. This adds one pseudo-group instead, so the interval has a width even when there are no failures.

    Args:
        successes: The outcome of each trial, shape (n,).
        groups: The group index of each trial, shape (n,). Trials in one group may be correlated.
        strata: The stratum index of each trial, shape (n,). If given, the rate is the mean of the strata's rates.
    """
    if not successes.size:
        return [0.0, 1.0]
    strata = np.zeros_like(groups) if strata is None else np.unique_inverse(strata).inverse_indices
    return [_compute_bound(successes, groups, strata, is_upper) for is_upper in (False, True)]


def _compute_bound(successes: NDArray[np.bool], groups: Indices, strata: Indices, is_upper: bool) -> float:
    if (successes == is_upper).all():
        return float(is_upper)

    # The pseudo-group has the size of the average trial's group. Within one stratum it can shift the mean by at most
    # 1 / stratum count, whatever its size, so it is also tried spread over all strata, as it is for accuracy.
    size = np.bincount(groups)[groups].mean()
    counts = np.bincount(strata)
    most_sensitive = np.argmax(np.bincount(strata, successes != is_upper) / counts / (counts + size))
    allocations = size * (np.arange(counts.size) == most_sensitive), size * counts / successes.size
    bounds = [_compute_beta_quantile(successes, groups, strata, added, is_upper) for added in allocations]
    return max(bounds) if is_upper else min(bounds)


def _compute_beta_quantile(
    successes: NDArray[np.bool], groups: Indices, strata: Indices, added_counts: NDArray[np.floating], is_upper: bool
) -> float:
    """Return a bound, after adding a group with `added_counts` trials per stratum, successes if `is_upper`."""
    from scipy.special import betaincinv

    max_trials = successes.size + 1
    weights = np.append(np.ones(successes.size), added_counts)
    successes = np.append(successes, np.full(added_counts.size, is_upper))
    groups = np.append(groups, np.full(added_counts.size, groups.max() + 1))
    strata = np.append(strata, np.arange(added_counts.size))

    totals = np.bincount(strata, weights)
    rates = np.bincount(strata, weights * successes) / totals
    influence = np.bincount(groups, weights * (successes - rates[strata]) / totals[strata]) / totals.size
    mean, tail = rates.mean(), (1 - CONFIDENCE_LEVEL) / 2
    # The effective sample size: the number of independent trials with the same variance, at most max_trials.
    trials = 1 / max((influence**2).sum() / (mean * (1 - mean)), 1 / max_trials)
    return float(betaincinv(mean * trials, (1 - mean) * trials, 1 - tail if is_upper else tail))
