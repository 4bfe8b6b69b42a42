"""Confidence intervals for the mean of a bounded, skewed value in clustered samples, such as percent diseased."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.utils.arrays import Indices

_TOLERANCE = 1e-9
_TAIL_SHIFT = 1.5
"""Divided by the sample size, the fraction of the distance to a limit that the pseudo-group moves. It is chosen by
simulation, for nominal coverage of gamma, beta, log-normal and zero-inflated values from 3 to 100 groups."""


def compute_mean_interval(values: NDArray[np.float64], groups: Indices, limits: tuple[float, float]) -> list[float]:
    """Return the lower and upper bound of the mean of `values`, at `CONFIDENCE_LEVEL`.

    Like `compute_confidence_interval`, each bound is a beta quantile after adding one pseudo-group. Its mean is that
    of the most extreme group, by analogy with Fay and Feuer's gamma interval, moved toward the limit, because a small
    sample often misses the tail of a skewed population. At the limit itself, it would dominate the interval of a few
    percent. It is there only where the groups' means are all equal.

    Args:
        values: The value of each observation, shape (n,), n > 0.
        groups: The group index of each observation, shape (n,). Observations in one group may be correlated.
        limits: The lowest and highest possible value.
    """
    low, high = limits
    _, _, groups, sizes = np.unique_all(groups)
    if sizes.size == 1 or low == high:
        return [low, high]
    means = np.bincount(groups, (values - low) / (high - low)) / sizes
    # The effective sample size lies between the numbers of groups and of observations.
    shift = _TAIL_SHIFT / np.sqrt(sizes.size * values.size) if np.ptp(means) > _TOLERANCE else 1
    extremes = means.min() * (1 - shift), means.max() + shift * (1 - means.max())
    pseudo_size = sizes[groups].mean()
    weights = np.append(sizes, pseudo_size) / (values.size + pseudo_size)
    tail = (1 - CONFIDENCE_LEVEL) / 2
    # Korn and Graubard's correction for the degrees of freedom of the variance.
    inflation = (stdtrit(sizes.size - 1, tail) / ndtri(tail)) ** 2

    def compute_bound(extreme: float, probability: float) -> float:
        augmented = np.append(means, extreme)
        if np.ptp(augmented) <= _TOLERANCE:
            return extreme
        mean = weights @ augmented
        trials = mean * (1 - mean) / (inflation * ((weights * (augmented - mean)) ** 2).sum())
        return float(betaincinv(mean * trials, (1 - mean) * trials, probability))

    bounds = map(compute_bound, extremes, (tail, 1 - tail), strict=True)
    return [low + (high - low) * bound for bound in bounds]
