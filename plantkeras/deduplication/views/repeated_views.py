"""Finds views of one scene by their pixels: bursts, crops, rotations, reflections and changes of exposure."""

from collections.abc import Sequence
from itertools import batched, compress

import numpy as np

from plantkeras.deduplication.index_sets import find_components
from plantkeras.deduplication.native_threads import limit_native_threads
from plantkeras.deduplication.views.alignment import estimate_transform, shares_only_background, verify_pixels
from plantkeras.deduplication.views.candidate_pairs import propose_candidates
from plantkeras.deduplication.views.keypoints import detect_keypoints
from plantkeras.utils.parallel import map_in_threads

_BATCH_SIZE = 16


@limit_native_threads()
def find_repeated_views(thumbnails: Sequence[bytes]) -> list[list[int]]:
    """Return the sorted indices of each set of `thumbnails` that show one scene, in n log n time.

    The sets are transitive, so all frames of a panning video form one. They can depend on the order of `thumbnails`.
    """
    if len(thumbnails) < 2:
        return []
    keypoints = np.concatenate(list(map_in_threads(detect_keypoints, batched(thumbnails, _BATCH_SIZE, strict=False))))

    def verify_pair(pair: tuple[int, int]) -> bool:
        source, target = pair
        transform = estimate_transform(keypoints[source], keypoints[target])
        return transform is not None and verify_pixels(thumbnails[source], thumbnails[target], transform)

    view_sets = list[list[int]]()
    # One round for each rank, so that a pair that is already connected is not verified.
    for targets in propose_candidates(keypoints).T.tolist():
        roots = {index: members[0] for members in view_sets for index in members}
        pairs = [(a, b) for a, b in enumerate(targets) if b >= 0 and roots.get(a, a) != roots.get(b, b)]
        view_sets = find_components(len(thumbnails), [*view_sets, *compress(pairs, map_in_threads(verify_pair, pairs))])
    return view_sets


def show_different_leaves(thumbnails: Sequence[bytes]) -> bool:
    """Check whether `thumbnails`, two outputs of `encode_thumbnail`, show different objects on one background."""
    transform = estimate_transform(*detect_keypoints(thumbnails))
    return transform is not None and shares_only_background(thumbnails[0], thumbnails[1], transform)
