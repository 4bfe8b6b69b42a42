"""The split in the plan of an unfinished run or search, which resumes with it even if the rules have changed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.errors import InputError
from plantkeras.sources.plantvillage.leaf_map import BLOCK_SEPARATOR
from plantkeras.splitting.training_data import resolve_splits
from plantkeras.splitting.training_split import TrainingSplit, exclude_held_out_leaks

NOT_IN_SPLIT = "the split that the run began with omits it"


def encode_split(split: TrainingSplit) -> dict[str, Any]:
    """Return the `split` of a plan: the `source` hash, and the splits of the `samples` and `masks` by sample id."""
    samples, masks = ({s.sample_id: s.split for s in each.included_samples} for each in (split.manifest, split.masked))
    return {"source": split.source_hash, "samples": samples, "masks": masks}


def restore_split(current: TrainingSplit, stored: Mapping[str, Any], data_hash: str) -> TrainingSplit:
    """Give the samples of `current` their splits in `stored`, and exclude the held-out ones that leak by its groups.

    `stored` and `data_hash` are from one plan. If the sources differ, return `current`, which that plan rejects.
    """
    if stored["source"] != current.source_hash:
        return current

    def restore_manifest(manifest: Manifest, splits: Mapping[str, str]) -> Manifest:
        samples, used_splits = [], []
        for sample in manifest.samples:
            if split := splits.get(sample.sample_id):
                used_splits.append((sample.group, split))
                samples.append(sample if sample.excluded else replace(sample, split=split))
            else:
                samples.append(replace(sample, excluded=sample.excluded or NOT_IN_SPLIT))
        prior_splits = resolve_splits([*current.prior_splits.items(), *used_splits])
        return exclude_held_out_leaks(replace(manifest, samples=samples), prior_splits)

    manifest = restore_manifest(current.manifest, stored["samples"])
    masked = restore_manifest(current.masked, stored["masks"]).included_samples
    return replace(current, manifest=manifest, masked=Manifest(masked), data_hash=data_hash)


def migrate_split(
    ungrouped: Manifest, fingerprints: FingerprintIndex, split_groups: Callable[..., TrainingSplit], data_hash: str
) -> dict[str, Any] | None:
    """Return the `split` that an earlier release stored only as `data_hash`, or None if its rules do not reproduce it.

    `split_groups` is `split_samples` with every argument but the manifest bound.
    """
    frameless = _FramelessIndex(fingerprints)
    # Format 2 did not link equal ids or video frames. Format 1 did not link repeated views or PlantVillage's blocks,
    # split small sources too, and found fewer group columns.
    for is_format_1, has_groups in (False, True), (True, True), (True, False):
        samples = []
        for sample in ungrouped.samples:
            keeps_group = has_groups and not (is_format_1 and BLOCK_SEPARATOR in sample.group)
            samples.append(replace(sample, group_id="", group=sample.group if keeps_group else ""))
        grouped = group_related_samples(Manifest(samples), frameless, repeated_views=not is_format_1).samples
        unsplit = Manifest([replace(a, group_id=b.group_id) for a, b in zip(grouped, ungrouped.samples, strict=True)])
        with suppress(InputError):
            earlier = split_groups(unsplit, keeps_small_sources=False) if is_format_1 else split_groups(unsplit)
            if earlier.data_hash == data_hash:
                return encode_split(earlier)
    return None


class _FramelessIndex(FingerprintIndex):
    def find_overlapping_frames(self, images: Sequence[Sample]) -> list[list[int]]:
        return []
