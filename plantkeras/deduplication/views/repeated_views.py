"""Finds views of one scene by their pixels: bursts, crops, rotations, reflections and changes of exposure."""

from collections.abc import Callable, Sequence
from itertools import batched

import numpy as np

from plantkeras.deduplication.native_threads import limit_native_threads
from plantkeras.deduplication.views.alignment import (
    Transform,
    estimate_transform,
    shares_only_background,
    verify_pixels,
)
from plantkeras.deduplication.views.candidate_pairs import propose_candidates
from plantkeras.deduplication.views.keypoints import Keypoints, detect_keypoints
from plantkeras.utils.parallel import map_in_threads

_BATCH_SIZE = 16


class ViewSets:
    """Disjoint sets of views. They are transitive, so all frames of a panning video form one set."""

    def __init__(self, keypoints: Keypoints) -> None:
        self.members = [[index] for index in range(len(keypoints))]

    def are_connected(self, first: int, second: int) -> bool:
        return self.members[first] is self.members[second]

    def list_sets(self) -> list[list[int]]:
        return [sorted(members) for index, members in enumerate(self.members) if members[0] == index and members[1:]]

    def merge(self, source: int, target: int, transform: Transform) -> None:
        """Merge the sets of the views `source` and `target`, which `transform` aligns and which are not connected."""
        moved, kept = sorted((self.members[source], self.members[target]), key=len)
        kept += moved
        for index in moved:
            self.members[index] = kept


@limit_native_threads()
def find_repeated_views(
    thumbnails: Sequence[bytes], create_sets: Callable[[Keypoints], ViewSets] = ViewSets
) -> list[list[int]]:
    """Link the images that show the same scene, in n log n time.

    Args:
        thumbnails: The output of `encode_thumbnail` for each image. The result can depend on their order.
        create_sets: Creates the singleton sets from the keypoints of all images.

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

    view_sets = create_sets(keypoints)
    # One round for each rank, so that a pair that is already connected is not verified.
    for targets in propose_candidates(keypoints).T.tolist():
        pairs = [pair for pair in enumerate(targets) if pair[1] >= 0 and not view_sets.are_connected(*pair)]
        for pair, transform in zip(pairs, map_in_threads(align_pair, pairs), strict=True):
            if transform is not None and not view_sets.are_connected(*pair):
                view_sets.merge(*pair, transform)
    return view_sets.list_sets()


def show_different_leaves(thumbnails: Sequence[bytes]) -> bool:
    """Check whether `thumbnails`, two outputs of `encode_thumbnail`, show different objects on one background."""
    transform = estimate_transform(*detect_keypoints(thumbnails))
    return transform is not None and shares_only_background(thumbnails[0], thumbnails[1], transform)
