"""Names the groups of several sources. The names determine the split, so they must not change between releases."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from plantkeras.datasets.group_ids import normalize_group_id
from plantkeras.datasets.manifest import Sample
from plantkeras.sources.plantvillage.leaf_map import LEAF_SEPARATOR
from plantkeras.utils.text import make_match_key, quote_names

SERIAL_NUMBER = re.compile(r"(?:leaf|plant|plot|tree|sample)?[ _#-]?\d{1,3}")
"""A normalized id that may restart in each trial. Any other id is distinctive."""


def qualify_groups(samples: Iterable[tuple[str, Sample]]) -> tuple[dict[tuple[str, str], str], list[str]]:
    """Name the groups of several sources: `SOURCE/ID`, or just `ID` if they share a distinctive id or its directory.

    `group_related_samples` links equal ids under either name.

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
    message = (
        f"Ids that the sources share are one group each: {quote_names(shared.values(), 3)}. "
        "If they denote different plants, give them different ids, such as north-7 and south-7."
    )
    return {pair: joined.get(key, "/".join(pair)) for pair, key in keys.items()}, [message] if shared else []


def _find_shared_directories(locations: Iterable[tuple[str, str, Path]]) -> set[str]:
    """Return the ids that name one directory in several sources, from (source, id, image directory) `locations`."""
    sources = defaultdict[tuple[str, Path], set[str]](set)
    for source, group, parent in locations:
        for directory in parent, *parent.parents:
            if make_match_key(directory.name) == make_match_key(group):
                sources[normalize_group_id(group), directory].add(source)
    return {key for (key, _), names in sources.items() if len(names) > 1}
