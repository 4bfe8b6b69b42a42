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


class Observation(NamedTuple):
    """One image or leaf of a group."""

    result: Any
    """A prediction or a measurement."""
    cluster: Hashable
    """Observations with equal values may be correlated."""
    weight: int
    """The number of leaves that it stands for in the bounds. Above 1 only for an image whose leaves are unknown."""


class Estimate(NamedTuple):
    """One row of the groups table. The field names are its columns, which docs/surveys.md describes."""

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


def compute_estimates(observations: Sequence[Observation], statistics: Iterable[Statistic]) -> Iterator[Estimate]:
    """Yield the estimate of each of `statistics` for the group of `observations`."""
    results, cluster_keys, weights = zip(*observations, strict=True)
    indices: dict[Hashable, int] = {}
    clusters = np.array([indices.setdefault(key, len(indices)) for key in cluster_keys], np.intp)
    status_counts = Counter(result.status for result in results)
    counts = len(results), len(indices), *(status_counts[status] for status in (*STATUSES, "error"))
    is_ok = np.array([result.status == "ok" for result in results])

    for statistic in statistics:
        # NaN stands for an unknown value.
        values = np.array([statistic.get_value(r) if r.status in ("ok", "uncertain") else None for r in results], float)
        has_value = ~np.isnan(values)
        is_known = is_ok & has_value
        known = values[is_known]
        interval = _compute_interval(statistic, known, clusters[is_known]) if known.size else [None, None]
        # Manski's bounds: every unknown value at the lower limit, then at the upper.
        lowest, highest = (np.where(is_known, values, limit).repeat(weights) for limit in statistic.limits)
        bound_interval = (
            _compute_interval(statistic, lowest, clusters.repeat(weights))[0],
            _compute_interval(statistic, highest, clusters.repeat(weights))[1],
        )
        numbers = (
            _compute_mean(known),
            *interval,
            lowest.mean(),
            highest.mean(),
            *bound_interval,
            _compute_mean(values[has_value]),
        )
        rounded = (None if number is None else round(float(number), DECIMALS) for number in numbers)
        yield Estimate._make((statistic.name, statistic.label, *rounded, *counts))


def _compute_mean(values: NDArray[np.float64]) -> float | None:
    return float(values.mean()) if values.size else None


def _compute_interval(statistic: Statistic, values: NDArray[np.float64], clusters: Indices) -> Sequence[float | None]:
    if statistic.name == INCIDENCE:
        return compute_confidence_interval(values > 0, clusters)
    return compute_mean_interval(values, clusters, statistic.limits)
