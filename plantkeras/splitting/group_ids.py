"""Matches the group ids of a source to those of a run's training data."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from plantkeras.datasets.group_ids import normalize_group_id
from plantkeras.datasets.manifest import Sample
from plantkeras.sources.plantvillage.leaf_map import LEAF_SEPARATOR
from plantkeras.utils.text import format_count


class IdMatches(NamedTuple):
    """The result of `match_group_ids`."""

    splits: list[tuple[str, str]]
    """Each matched group of the new source, with a split in which the run used it."""
    messages: list[str]


def match_group_ids(samples: Sequence[Sample], prior: Sequence[Sample]) -> IdMatches:
    """Find the groups of `samples` whose ids occur in `prior`, by `normalize_group_id`.

    Args:
        samples: The new samples, with `group_id` and `sha256` set.
        prior: The training and validation samples of earlier runs, likewise.

    Returns:
        The matches, and a note for each source in which they affect an image that is not in `prior`.
    """
    prior_hashes, prior_splits = {sample.sha256 for sample in prior}, defaultdict[str, set[str]](set)
    for sample in prior:
        prior_splits[normalize_group_id(sample.group_id)].add(sample.split)
    splits, ids_by_source = set[tuple[str, str]](), defaultdict[str, set[str]](set)
    for sample in samples:
        if (key := normalize_group_id(sample.group_id)) and key in prior_splits:
            splits.update((sample.group, split) for split in prior_splits[key])
            if sample.sha256 not in prior_hashes and LEAF_SEPARATOR not in key:
                ids_by_source[sample.source].add(sample.group_id)
    messages = [
        f'{source} shares {format_count(len(ids), "group id")} with the earlier training data, such as "{min(ids)}". '
        "Equal ids count as the same group, which is not scored. "
        f'If they denote different plants, give them new ids, such as "new-{min(ids)}", or use --group-column none.'
        for source, ids in ids_by_source.items()
    ]
    return IdMatches(sorted(splits), messages)
