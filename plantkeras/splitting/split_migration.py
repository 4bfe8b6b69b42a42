"""Recovers the split of an unfinished run that an earlier release started, under other grouping or splitting rules."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from plantkeras.datasets.group_ids import normalize_group_id
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.deduplication.views.alignment import Transform
from plantkeras.deduplication.views.keypoints import Keypoints
from plantkeras.deduplication.views.repeated_views import ViewSets
from plantkeras.deduplication.views.thumbnails import SIDE
from plantkeras.errors import InputError
from plantkeras.sources.group_ids import SERIAL_NUMBER
from plantkeras.sources.plantvillage.leaf_map import BLOCK_SEPARATOR
from plantkeras.splitting.training_data import exclude_leaked_samples
from plantkeras.splitting.training_split import Splitter, TrainingSplit

_MAX_EXTENT = 1.5 * SIDE


def recover_earlier_split(
    ungrouped: Manifest,
    fingerprints: FingerprintIndex,
    splitter: Splitter,
    current: TrainingSplit,
    is_stored: Callable[[str], bool],
) -> TrainingSplit | None:
    """Find the split that a run stored only as a hash, and exclude the held-out images that leak in it.

    Args:
        ungrouped: The scanned samples with their given groups.
        fingerprints: Their fingerprints.
        splitter: Has the run's settings.
        current: The result of `splitter` under the current grouping rules.
        is_stored: Whether a data hash is the run's.

    Returns:
        The split, whose training images and `data_hash` are those of the run. None if the data differ.
    """
    bounded = _BoundedFingerprintIndex(fingerprints)
    splitters = [splitter, replace(splitter, keeps_small_sources=False)] if splitter.keeps_small_sources else [splitter]
    for unsplit in _iterate_earlier_groupings(ungrouped, bounded):
        for each, manifest in product(splitters, (unsplit, _clear_serial_ids(unsplit))):
            with suppress(InputError):
                if is_stored((earlier := each.split_samples(manifest, bounded)).data_hash):
                    return _exclude_leaks(earlier, current, fingerprints)
    return None


def _iterate_earlier_groupings(ungrouped: Manifest, bounded: FingerprintIndex) -> Iterator[Manifest]:
    """Yield `ungrouped` as each earlier release grouped it, the latest first. None linked samples by `group_id`."""
    for repeated_views, keeps_given_groups in (True, True), (False, True), (False, False):
        samples = []
        for sample in ungrouped.samples:
            keeps_group = keeps_given_groups and (repeated_views or BLOCK_SEPARATOR not in sample.group)
            samples.append(replace(sample, group_id="", group=sample.group if keeps_group else ""))
        grouped = group_related_samples(replace(ungrouped, samples=samples), bounded, repeated_views=repeated_views)
        pairs = zip(grouped.samples, ungrouped.samples, strict=True)
        yield replace(grouped, samples=[replace(sample, group_id=original.group_id) for sample, original in pairs])


def _clear_serial_ids(manifest: Manifest) -> Manifest:
    """Return `manifest` without the serial numbers in `group_id`, which `init_from` did not always match."""
    samples = [
        replace(sample, group_id="") if SERIAL_NUMBER.fullmatch(normalize_group_id(sample.group_id)) else sample
        for sample in manifest.samples
    ]
    return replace(manifest, samples=samples)


def _exclude_leaks(earlier: TrainingSplit, current: TrainingSplit, fingerprints: FingerprintIndex) -> TrainingSplit:
    """Give the samples of `earlier` their groups in `current`, and exclude the held-out ones of trained groups."""
    counterparts = {(sample.path, sample.box): sample for sample in current.unsplit.samples}

    def regroup_samples(samples: Sequence[Sample]) -> list[Sample]:
        pairs = ((sample, counterparts[sample.path, sample.box]) for sample in samples)
        return [each if each.excluded else replace(each, group=new.group, group_id=new.group_id) for each, new in pairs]

    manifest = replace(earlier.manifest, samples=regroup_samples(earlier.manifest.samples))
    manifest = exclude_leaked_samples(group_related_samples(manifest, fingerprints), current.prior_splits)
    masked = regroup_samples(earlier.masked)
    trained_groups = current.prior_splits.keys() | {sample.group for sample in masked if sample.split == "train"}
    masked = [sample for sample in masked if sample.split == "train" or sample.group not in trained_groups]
    return replace(current, manifest=manifest, masked=masked, data_hash=earlier.data_hash)


class _BoundedViewSets(ViewSets):
    """Sets whose views' centers span at most `_MAX_EXTENT`, which cuts a panning video into several."""

    def __init__(self, keypoints: Keypoints) -> None:
        super().__init__(keypoints)
        centers = keypoints["position"].mean(axis=1)
        self._centers = np.column_stack([centers.real, centers.imag, np.ones(len(centers))])
        self._poses = np.tile(np.eye(3), (len(centers), 1, 1))

    def merge(self, source: int, target: int, transform: Transform) -> None:
        if len(self.members[source]) > len(self.members[target]):
            source, target, transform = target, source, np.linalg.inv(transform)
        moved, kept = self.members[source], self.members[target]
        moved_poses = self._poses[target] @ transform @ np.linalg.inv(self._poses[source]) @ self._poses[moved]
        poses = np.concatenate([moved_poses, self._poses[kept]])
        centers = np.einsum("nij,nj->ni", poses[:, :2], self._centers[moved + kept])
        if np.ptp(centers, axis=0).max() <= _MAX_EXTENT * np.sqrt(abs(np.linalg.det(poses)).max()):
            self._poses[moved] = moved_poses
            super().merge(source, target, transform)


class _BoundedFingerprintIndex(FingerprintIndex):
    view_sets_type = _BoundedViewSets

    def find_overlapping_frames(self, images: Sequence[Sample]) -> list[list[int]]:
        return []
