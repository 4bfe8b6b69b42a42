"""Recovers the split of an unfinished run that an earlier release started, under other grouping or splitting rules."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from plantkeras.datasets.manifest import OPTIONAL_COLUMNS, Manifest, list_optional_columns
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.errors import InputError
from plantkeras.sources.plantvillage.leaf_map import BLOCK_SEPARATOR


def compute_data_hash(manifest: Manifest) -> str:
    """Return the `data` hash of a run: the SHA-256, annotations, group and split of each sample in `manifest`."""
    samples = manifest.included_samples
    getters = [OPTIONAL_COLUMNS[name] for name in list_optional_columns(samples)]
    rows = [(s.sha256, s.label, s.group, s.split, *(get_value(s) for get_value in getters)) for s in samples]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def recover_split_sources(
    unsplit: Manifest, assign_splits: Callable[[Manifest], Manifest], is_stored: Callable[[str], bool]
) -> tuple[Manifest, str] | None:
    """Return the manifest and hash of a run that split its small sources too, or None if that is not the run's."""
    with suppress(InputError):
        if is_stored(data_hash := compute_data_hash(manifest := assign_splits(unsplit))):
            return manifest, data_hash
    return None


def recover_earlier_split(
    ungrouped: Manifest,
    fingerprints: FingerprintIndex,
    assign_splits: Callable[[Manifest], Manifest],
    is_stored: Callable[[str], bool],
) -> tuple[Manifest, str] | None:
    """Find the split that a run stored only as a hash, and exclude the held-out images that leak in it.

    Args:
        ungrouped: The scanned samples with their given groups.
        fingerprints: Their fingerprints.
        assign_splits: Splits a grouped manifest with the run's settings.
        is_stored: Whether a data hash is the run's.

    Returns:
        The manifest, whose training images are those of the run, and its stored hash. None if the data differ.
    """
    for keeps_given_groups in (True, False):
        samples = [
            sample if keeps_given_groups and BLOCK_SEPARATOR not in sample.group else replace(sample, group="")
            for sample in ungrouped.samples
        ]
        with suppress(InputError):
            earlier = assign_splits(group_related_samples(Manifest(samples), fingerprints, repeated_views=False))
            if is_stored(data_hash := compute_data_hash(earlier)):
                samples = [
                    replace(old, group=new.group) for old, new in zip(earlier.samples, ungrouped.samples, strict=True)
                ]
                return group_related_samples(replace(ungrouped, samples=samples), fingerprints), data_hash
    return None
