"""Names the groups of several sources. The names determine the split, so they must not change between releases."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from plantkeras.datasets.group_ids import normalize_group_id
from plantkeras.datasets.manifest import Sample
from plantkeras.sources.plantvillage.leaf_map import LEAF_SEPARATOR
from plantkeras.utils.text import make_match_key, quote_names

SERIAL_NUMBER = re.compile(r"(?:leaf|plant|plot|tree|sample)?[ _#-]?\d{1,3}")
"""A normalized id that may restart in each trial. Any other id is distinctive."""


def qualify_groups(names: Sequence[str], sample_lists: Sequence[list[Sample]]) -> list[str]:
    """Rename the groups in `sample_lists` in place, if `names` has several sources. Return notes on the shared ids.

    A group becomes `SOURCE/ID`, or just `ID` if the sources share a distinctive id or its directory.
    `group_related_samples` links equal ids under either name. PlantVillage's leaves keep their names.
    """
    if len(set(names)) == 1:
        return []
    sources = list(zip(names, sample_lists, strict=True))
    locations = {(name, each.group, each.path.parent) for name, samples in sources for each in samples if each.group}
    keys = {(source, group): normalize_group_id(group) for source, group, _ in locations if LEAF_SEPARATOR not in group}
    directories = {
        (normalize_group_id(group), directory, source)
        for source, group, parent in locations
        for directory in (parent, *parent.parents)
        if make_match_key(directory.name) == make_match_key(group)
    }
    directory_keys = {key for (key, _), count in Counter(each[:2] for each in directories).items() if count > 1}
    source_counts = Counter(key for _, key in {(source, key) for (source, _), key in keys.items()})
    shared = {key: group for (_, group), key in sorted(keys.items()) if source_counts[key] > 1}
    joined = {key: group for key, group in shared.items() if key in directory_keys or not SERIAL_NUMBER.fullmatch(key)}
    groups = {pair: joined.get(key, "/".join(pair)) for pair, key in keys.items()}
    for name, samples in sources:
        samples[:] = [replace(sample, group=groups.get((name, sample.group), sample.group)) for sample in samples]
    message = (
        f"Ids that the sources share are one group each: {quote_names(shared.values(), 3)}. "
        "If they denote different plants, give them different ids, such as north-7 and south-7."
    )
    return [message] if shared else []
