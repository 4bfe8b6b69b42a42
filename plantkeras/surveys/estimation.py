"""Estimates for one group, with confidence intervals and with bounds that hold whatever its abstentions are."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plantkeras.evaluation.intervals import compute_confidence_interval
from plantkeras.evaluation.mean_intervals import compute_mean_interval
from plantkeras.predictions import STATUSES
from plantkeras.surveys.statistics import INCIDENCE, Statistic
from plantkeras.utils.arrays import Indices

DECIMALS = 6


class Estimate(NamedTuple):
    """One row of the groups table. The field names are its columns, which docs/reference/surveys.md describes."""

    statistic: str
    label: str | None
    estimate: float | None
    ci_low: float | None
    ci_high: float | None
    bound_low: float
    bound_high: float
    bound_ci_low: float
    bound_ci_high: float
    estimate_with_uncertain: float | None
    total: int
    clusters: int
    ok: int
    uncertain: int
    unfamiliar: int
    error: int


def compute_estimates(
    results: Sequence[Any], cluster_keys: Iterable[Hashable], weights: Sequence[int], statistics: Iterable[Statistic]
) -> Iterator[Estimate]:
    """Yield the estimate of each of `statistics` for one group.

    Args:
        results: The prediction or measurement of each image or leaf.
        cluster_keys: Results with equal keys may be correlated.
        weights: The number of leaves that each result stands for in the bounds.
        statistics: What to estimate.
    """
    indices: dict[Hashable, int] = {}
    clusters = np.array([indices.setdefault(key, len(indices)) for key in cluster_keys], np.intp)
    status_counts = Counter(result.status for result in results)
    counts = len(results), len(indices), *(status_counts[status] for status in (*STATUSES, "error"))
    is_ok = np.array([result.status == "ok" for result in results])

    for statistic in statistics:
        # NaN stands for an unknown value.
        values = np.array([statistic.get_value(r) if r.status in ("ok", "uncertain") else None for r in results], float)
        is_known = is_ok & ~np.isnan(values)
        known = values[is_known]
        estimate: Sequence[float | None] = None, None, None
        if known.size:
            estimate = float(known.mean()), *_compute_interval(statistic, known, clusters[is_known])
        with_uncertain = None if np.isnan(values).all() else values[~np.isnan(values)].mean()
        # Manski's bounds: every unknown value at the lower limit, then at the upper.
        lowest, highest = (np.where(is_known, values, limit).repeat(weights) for limit in statistic.limits)
        bound_ci_low, _ = _compute_interval(statistic, lowest, clusters.repeat(weights))
        _, bound_ci_high = _compute_interval(statistic, highest, clusters.repeat(weights))
        numbers = *estimate, lowest.mean(), highest.mean(), bound_ci_low, bound_ci_high, with_uncertain
        rounded = (None if number is None else round(float(number), DECIMALS) for number in numbers)
        yield Estimate._make((statistic.name, statistic.label, *rounded, *counts))


def _compute_interval(statistic: Statistic, values: NDArray[np.float64], clusters: Indices) -> Sequence[float | None]:
    if statistic.name == INCIDENCE:
        return compute_confidence_interval(values > 0, clusters)
    return compute_mean_interval(values, clusters, statistic.limits)
