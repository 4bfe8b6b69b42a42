"""Finds views of one scene by their pixels: bursts, crops, rotations, reflections and changes of exposure."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from plantkeras.deduplication.alignment import Transform, estimate_transform, shares_only_background, verify_pixels
from plantkeras.deduplication.candidate_pairs import propose_candidates
from plantkeras.deduplication.keypoints import detect_keypoints
from plantkeras.deduplication.native_threads import limit_native_threads
from plantkeras.deduplication.thumbnails import SIDE
from plantkeras.utils.parallel import map_in_threads

_BATCH_SIZE = 16
_MAX_EXTENT = 1.5 * SIDE
"""How far apart the centers of two views in a set may be. It ends the chain that a panning video would form."""


@limit_native_threads()
def find_repeated_views(thumbnails: Sequence[bytes]) -> list[list[int]]:
    """Link the images that show the same scene, in n log n time.

    Args:
        thumbnails: The output of `encode_thumbnail` for each image. The result can depend on their order.

    Returns:
        The sorted indices of each set of two or more views.
    """
    if len(thumbnails) < 2:
        return []
    keypoints = np.concatenate(list(map_in_threads(detect_keypoints, batched(thumbnails, _BATCH_SIZE, strict=False))))

    def align_pair(pair: tuple[int, int]) -> Transform | None:
        source, target = pair
        transform = estimate_transform(keypoints[source], keypoints[target])
        is_verified = transform is not None and verify_pixels(thumbnails[source], thumbnails[target], transform)
        return transform if is_verified else None

    view_sets = _ViewSets(keypoints["position"].mean(axis=1))
    # One round for each rank, so that a pair that is already connected is not verified.
    for targets in propose_candidates(keypoints).T.tolist():
        pairs = [pair for pair in enumerate(targets) if pair[1] >= 0 and not view_sets.are_connected(*pair)]
        for pair, transform in zip(pairs, map_in_threads(align_pair, pairs), strict=True):
            if transform is not None:
                view_sets.merge(*pair, transform)
    return view_sets.list_sets()


def show_different_leaves(thumbnails: Sequence[bytes]) -> bool:
    """Check whether `thumbnails`, two outputs of `encode_thumbnail`, show different objects on one background."""
    transform = estimate_transform(*detect_keypoints(thumbnails))
    return transform is not None and shares_only_background(thumbnails[0], thumbnails[1], transform)


class _ViewSets:
    """Disjoint sets of views, with each view's transform to a coordinate frame that its set shares."""

    def __init__(self, centers: np.typing.NDArray[np.complex64]) -> None:
        self._members = [[index] for index in range(len(centers))]
        self._poses = np.tile(np.eye(3), (len(centers), 1, 1))
        self._centers = np.column_stack([centers.real, centers.imag, np.ones(len(centers))])

    def are_connected(self, first: int, second: int) -> bool:
        return self._members[first] is self._members[second]

    def list_sets(self) -> list[list[int]]:
        return [sorted(members) for index, members in enumerate(self._members) if members[0] == index and members[1:]]

    def merge(self, source: int, target: int, transform: Transform) -> None:
        """Merge the sets of two views, unless the result would exceed `_MAX_EXTENT`."""
        if self.are_connected(source, target):
            return
        if len(self._members[source]) > len(self._members[target]):
            source, target, transform = target, source, np.linalg.inv(transform)
        moved, kept = self._members[source], self._members[target]
        moved_poses = self._poses[target] @ transform @ np.linalg.inv(self._poses[source]) @ self._poses[moved]
        poses = np.concatenate([moved_poses, self._poses[kept]])
        centers = np.einsum("nij,nj->ni", poses[:, :2], self._centers[moved + kept])
        if np.ptp(centers, axis=0).max() > _MAX_EXTENT * np.sqrt(abs(np.linalg.det(poses)).max()):
            return
        self._poses[moved] = moved_poses
        kept += moved
        for index in moved:
            self._members[index] = kept
