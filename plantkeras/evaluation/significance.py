"""Paired significance tests between runs: an exact sign-flip test over groups, with Holm's correction."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL, encode_groups
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.utils.arrays import Indices


@dataclass(frozen=True)
class Difference:
    """The result of testing two runs on their shared test images.

    Attributes:
        ahead: The name of the run with more correct predictions; the first run in a tie.
        behind: The name of the other run.
        shared_count: The number of shared images.
        only_better: The number of those that only `better` predicts correctly.
        only_worse: The number of those that only `worse` predicts correctly.
        p_value: Two-sided. `compare_all_pairs` adjusts it for the number of tested pairs.
    """

    better: str
    worse: str
    shared_count: int
    only_better: int
    only_worse: int
    p_value: float

    @property
    def significant(self) -> bool:
        return self.p_value < 1 - CONFIDENCE_LEVEL


def compare_all_pairs(
    runs: Mapping[str, LabeledPredictions], skipped_pairs: Container[tuple[str, str]] = ()
) -> list[Difference]:
    """Test each pair of `runs` that shares an image, except `skipped_pairs`, each in the order of `runs`."""
    pairs = [compare_pair(a, b, runs) for a, b in combinations(runs, 2) if (a, b) not in skipped_pairs]
    tested = [pair for pair in pairs if pair.shared_count]
    adjusted = adjust_holm([pair.p_value for pair in tested])
    return [replace(pair, p_value=p_value) for pair, p_value in zip(tested, adjusted, strict=True)]


def compare_pair(a: str, b: str, runs: Mapping[str, LabeledPredictions]) -> Difference:
    """Test `runs[a]` against `runs[b]` on their shared images. The p-value is not adjusted, and is 1 without any."""
    indices_a, indices_b = match_samples(runs[a], runs[b])
    gains = runs[a].is_correct[indices_a].astype(int) - runs[b].is_correct[indices_b]
    groups = _merge_groups(encode_groups(runs[a].samples)[indices_a], encode_groups(runs[b].samples)[indices_b])
    if gains.sum() < 0:
        a, b, gains = b, a, -gains
    p_value = compute_sign_flip_p_value(np.bincount(groups, gains).astype(int))
    return Difference(a, b, gains.size, int((gains > 0).sum()), int((gains < 0).sum()), p_value)


def match_samples(a: LabeledPredictions, b: LabeledPredictions) -> tuple[list[int], list[int]]:
    """Return the index in `a` and the index in `b` of each distinct image that both have, matched by `sample_id`."""
    in_a, in_b = ({sample.sample_id: index for index, sample in enumerate(run.samples)} for run in (a, b))
    shared = sorted(in_a.keys() & in_b.keys())
    return [in_a[key] for key in shared], [in_b[key] for key in shared]


def _merge_groups(groups_a: Indices, groups_b: Indices) -> Indices:
    """Return group indices of shape (n,) that join two samples if `groups_a` or `groups_b` does."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups_b = groups_b + groups_a.max(initial=0) + 1
    edges = coo_array((np.ones(groups_a.size), (groups_a, groups_b)), shape=(groups_b.max(initial=0) + 1,) * 2)
    return connected_components(edges, directed=False)[1][groups_a]


def compute_sign_flip_p_value(gains: NDArray[np.integer]) -> float:
    """Return the exact two-sided p-value of the sum of `gains`, under the hypothesis that each sign is random.

    `gains` has shape (groups,): the difference in correct predictions within each group.
    With one sample per group, this is McNemar's exact test.
    """
    magnitudes = abs(gains[gains != 0])
    probabilities = np.ones(1)  # Of each possible sum of the positive gains.
    for magnitude in magnitudes:
        probabilities = (np.pad(probabilities, (0, magnitude)) + np.pad(probabilities, (magnitude, 0))) / 2
    totals = 2 * np.arange(probabilities.size) - magnitudes.sum()
    return min(1.0, float(probabilities[abs(totals) >= abs(gains.sum())].sum()))


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` in the same order with Holm's adjustment, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return list(np.minimum(adjusted, 1)[np.argsort(order)].tolist())
