"""Decides whether equal group ids in different sources denote one group."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from plantkeras.datasets.manifest import Sample
from plantkeras.sources.plantvillage.leaf_map import LEAF_SEPARATOR
from plantkeras.utils.text import make_match_key, quote_names

SERIAL_NUMBER = re.compile(r"(?:leaf|plant|plot|tree|sample)?[ _#-]?\d{1,3}")
"""A normalized id that restarts in each trial. Any other id is distinctive."""


def normalize_group_id(group_id: str) -> str:
    """Return a key for `group_id` that ignores case, leading zeros and a trailing `.0`."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", group_id.strip().casefold()).removesuffix(".0")


def qualify_groups(samples: Iterable[tuple[str, Sample]]) -> tuple[dict[tuple[str, str], str], list[str]]:
    """Name the groups of several sources: `SOURCE/ID`, or just `ID` if they share a distinctive id or its directory.

    Args:
        samples: Each sample, after the name of its source.

    Returns:
        The group name by source and id, except for empty ids and PlantVillage's, and notes on the shared ids.
    """
    locations = {(source, each.group, each.path.parent) for source, each in samples if each.group}
    keys = {(source, group): normalize_group_id(group) for source, group, _ in locations if LEAF_SEPARATOR not in group}
    directory_keys = _find_shared_directories(locations)
    source_counts = Counter(key for _, key in {(source, key) for (source, _), key in keys.items()})
    shared = {key: group for (_, group), key in sorted(keys.items()) if source_counts[key] > 1}
    joined = {key: group for key, group in shared.items() if key in directory_keys or not SERIAL_NUMBER.fullmatch(key)}
    messages = [f"Ids that the sources share are one group each: {quote_names(joined.values(), 3)}."] if joined else []
    if numbers := quote_names((group for key, group in shared.items() if key not in joined), 3):
        messages.append(f"The serial numbers {numbers} are different groups in each source. One table would join them.")
    return {pair: joined.get(key, "/".join(pair)) for pair, key in keys.items()}, messages


def _find_shared_directories(locations: Iterable[tuple[str, str, Path]]) -> set[str]:
    """Return the ids that name one directory in several sources, from (source, id, image directory) `locations`."""
    sources = defaultdict[tuple[str, Path], set[str]](set)
    for source, group, parent in locations:
        for directory in parent, *parent.parents:
            if make_match_key(directory.name) == make_match_key(group):
                sources[normalize_group_id(group), directory].add(source)
    return {key for (key, _), names in sources.items() if len(names) > 1}
