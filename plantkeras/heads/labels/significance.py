"""Paired tests of whether one run's labels are correct more often than another's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL, encode_groups
from plantkeras.evaluation.significance import adjust_holm, compute_sign_flip_p_value
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.reports.text import format_p_value
from plantkeras.utils.arrays import Indices
from plantkeras.utils.text import format_count, quote_names


@dataclass(frozen=True)
class Difference:
    """The result of testing two runs on their shared test images.

    Attributes:
        better: The name of the run with more correct predictions; the first run in a tie.
        worse: The name of the other run.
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

    def __str__(self) -> str:
        images = format_count(self.shared_count, "shared test image")
        if not self.only_better:
            return f"{self.better} and {self.worse} are correct on the same ones of {images}."
        finding = f"Any difference between {self.better} and {self.worse} could be chance"
        if self.significant:
            finding = f"{self.better} is better than {self.worse} by more than chance"
        counts = f"only the first is correct on {self.only_better:,} and only the second on {self.only_worse:,}"
        return f"{finding} ({format_p_value(self.p_value)}): of {images}, {counts}."


def compare_all_pairs(runs: Mapping[str, LabeledPredictions]) -> list[Difference]:
    """Test each pair of `runs` that shares an image and has no mismatch, each in the order of `runs`."""
    pairs = [compare_pair(a, b, runs) for a, b in combinations(runs, 2) if not describe_mismatch(a, b, runs)]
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


def describe_mismatch(a: str, b: str, runs: Mapping[str, LabeledPredictions]) -> str:
    """Return a warning if `runs[a]` and `runs[b]` differ in their classes or in a shared image's label, else ""."""
    prefix = f"{a} and {b} are not comparable, and are not tested for significance"
    exclusive = []
    for name, other in (a, b), (b, a):
        other_classes = set(map(str.casefold, runs[other].classes))
        if classes := [label for label in runs[name].classes if label.casefold() not in other_classes]:
            exclusive.append(f"only {name} has {quote_names(classes)}")
    if exclusive:
        return f"{prefix}: their classes differ ({'; '.join(exclusive)})."
    pairs = list(zip(*match_samples(runs[a], runs[b]), strict=True))
    if count := sum(runs[a].samples[i].label.casefold() != runs[b].samples[j].label.casefold() for i, j in pairs):
        return f"{prefix}: their labels differ on {count:,} of {format_count(len(pairs), 'shared test image')}."
    return ""
