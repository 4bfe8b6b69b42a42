"""Matches the group ids of a source to those of a run's training data."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, product
from typing import NamedTuple

from plantkeras.datasets.manifest import Sample
from plantkeras.sources.group_ids import SERIAL_NUMBER, normalize_group_id
from plantkeras.sources.plantvillage.leaf_map import LEAF_SEPARATOR
from plantkeras.utils.text import format_count

MIN_LABEL_KAPPA = 1 / 3
"""Below this Cohen's kappa between the labels of equal serial numbers, the numbers collide by coincidence."""

type _SamplesById = dict[str, list[Sample]]


class IdMatches(NamedTuple):
    """The result of `match_group_ids`."""

    splits: list[tuple[str, str]]
    """Each matched group of the new source, with a split in which the run used it."""
    messages: list[str]


def match_group_ids(samples: Sequence[Sample], prior: Sequence[Sample], *, trust_numbers: bool = False) -> IdMatches:
    """Find the groups of `samples` whose ids occur in `prior`, ignoring case and leading zeros.

    Equal ids denote one group. Serial numbers, such as `7` or `leaf 7`, restart in each trial, so they denote
    different groups if the images or the labels contradict the match.

    Args:
        samples: The new samples, with `group_id` and `sha256` set.
        prior: The training and validation samples of earlier runs, likewise.
        trust_numbers: Whether serial numbers match whatever the evidence.

    Returns:
        The matches, and notes that state the rule wherever it affects an image that is not in `prior`.
    """
    prior_hashes = {sample.sha256 for sample in prior}
    prior_sources = _index_ids(prior)
    matches = IdMatches([], [])
    for source, new in _index_ids(samples).items():
        same_numbering = [old for old in prior_sources.values() if _compare_shared_images(new, old) > 0]
        matched_ids, collisions = set[str](), dict[str, str]()
        for old in prior_sources.values():
            common_ids = new.keys() & old.keys()
            numbers = set(filter(SERIAL_NUMBER.fullmatch, common_ids))
            is_trusted = trust_numbers or any(old is other for other in same_numbering)
            if not is_trusted and (reason := _find_contradiction(new, old, numbers, bool(same_numbering))):
                collisions |= dict.fromkeys(numbers, reason)
                common_ids -= numbers
            matched_ids |= common_ids
            for key in common_ids:
                matches.splits.extend(product({each.group for each in new[key]}, {each.split for each in old[key]}))

        affected_ids = sorted(key for key in new if any(sample.sha256 not in prior_hashes for sample in new[key]))
        if keys := [key for key in affected_ids if key in matched_ids and LEAF_SEPARATOR not in key]:
            matches.messages.append(
                f"{_describe_overlap(source, keys, new)} Equal ids count as the same group, which is not scored. "
                "If they denote different groups, use --group-column none."
            )
        if keys := [key for key in affected_ids if key in collisions and key not in matched_ids]:
            matches.messages.append(
                f"{_describe_overlap(source, keys, new)} These serial numbers count as different groups, because "
                f"{collisions[keys[0]]}. If they denote the same groups, name their column with --group-column."
            )
    return matches


def _index_ids(samples: Iterable[Sample]) -> dict[str, _SamplesById]:
    """Return the `samples` that have an id, by source and then by normalized id."""
    sources: defaultdict[str, _SamplesById] = defaultdict(dict)
    for sample in samples:
        if key := normalize_group_id(sample.group_id):
            sources[sample.source].setdefault(key, []).append(sample)
    return sources


def _compare_shared_images(new: _SamplesById, old: _SamplesById) -> int:
    """Return how many images in both sources have the same id, minus how many have different ids."""
    old_ids = {sample.sha256: key for key, members in old.items() for sample in members}
    pairs = ((key, old_ids.get(sample.sha256)) for key, members in new.items() for sample in members)
    return sum(1 if new_id == old_id else -1 for new_id, old_id in pairs if old_id)


def _find_contradiction(new: _SamplesById, old: _SamplesById, numbers: set[str], matches_other_source: bool) -> str:
    """Return why the serial `numbers` denote different groups in the two sources, or an empty string."""
    if _compare_shared_images(new, old) < 0:
        return "the images in both have different ids"
    if matches_other_source:
        return "they come from another of the run's sources"
    old_labels = {key: _collect_labels(old[key]) for key in numbers}
    known_labels = _collect_labels(chain(*old.values()))
    # A label that the run did not have, such as a severity grade, is no evidence.
    pairs = {(key, label) for key in numbers for label in known_labels & _collect_labels(new[key])}
    if not pairs:
        return ""
    label_counts = Counter(label for labels in old_labels.values() for label in labels)
    agreement_count = sum(label in old_labels[key] for key, label in pairs)
    chance_count = sum(label_counts[label] for _, label in pairs) / len(numbers)
    if agreement_count - chance_count < MIN_LABEL_KAPPA * (len(pairs) - chance_count):
        return f"only {agreement_count:,} of {len(pairs):,} labels agree, which is near chance"
    return ""


def _collect_labels(samples: Iterable[Sample]) -> set[str]:
    return {sample.label.casefold() for sample in samples}


def _describe_overlap(source: str, keys: Sequence[str], samples: _SamplesById) -> str:
    example = samples[keys[0]][0].group_id
    return f'{source} shares {format_count(len(keys), "group id")} with the earlier training data, such as "{example}".'
