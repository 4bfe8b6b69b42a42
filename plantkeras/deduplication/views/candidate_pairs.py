"""Proposes pairs of images that may be views of one scene, in n log n time.

Each keypoint votes for the image that holds its approximate nearest neighbor.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from plantkeras.deduplication.views.keypoints import DESCRIPTOR_NORM, EVEN_COUNT, KEYPOINT_COUNT, Keypoints
from plantkeras.utils.arrays import Indices
from plantkeras.utils.parallel import map_in_threads

type Counts = NDArray[np.uint16]
type Descriptors = NDArray[np.int8]

CANDIDATE_COUNT = 3

_TREE_COUNT = 4
_BUCKET_SIZE = 512
_CHUNK_SIZE = 4096
_MIN_SIMILARITY = 0.8
_REPEAT_SIMILARITY = 0.9
_MIN_VOTES = 3
_MAX_POSE_ERROR = 0.35


def propose_candidates(keypoints: Keypoints) -> Indices:
    """Rank, for each image, the earlier images with which it shares the most geometrically consistent keypoints.

    `keypoints` has the shape (images, `KEYPOINT_COUNT`), and the result (images, `CANDIDATE_COUNT`), padded with -1.
    Considering only earlier images connects large sets of views, which would otherwise form closed cliques.
    """
    descriptors = keypoints["descriptor"].reshape(keypoints.size, -1).copy()
    # The sign of a cubic form of the odd elements selects one of a descriptor's two reflections.
    for start in range(0, len(descriptors), _CHUNK_SIZE):
        odd = descriptors[start : start + _CHUNK_SIZE, EVEN_COUNT:]
        odd[(odd.astype(np.float32) ** 3).sum(axis=1) < 0] *= -1
    indices = np.flatnonzero(keypoints["axis"]).astype(np.int32)
    results = map_in_threads(partial(_search_tree, descriptors, indices), range(_TREE_COUNT))
    tree_neighbors, tree_frequencies = zip(*results, strict=True)
    neighbors = np.stack(tree_neighbors, axis=1).reshape(*keypoints.shape, _TREE_COUNT)
    frequencies = np.max(tree_frequencies, axis=0)
    chunks = np.array_split(np.arange(len(keypoints)), 1 + len(keypoints) // 256)
    return np.concatenate(list(map_in_threads(partial(_rank_images, keypoints, neighbors, frequencies), chunks)))


def _search_tree(descriptors: Descriptors, indices: Indices, seed: int) -> tuple[Indices, Counts]:
    """Return each keypoint's nearest neighbor in an earlier image (or -1), and how many keypoints resemble it."""
    neighbors, frequencies = np.full(len(descriptors), -1, np.int32), np.ones(len(descriptors), np.uint16)
    mask = np.tri(_BUCKET_SIZE, k=-1, dtype=np.float32)
    for bucket in _partition(descriptors, indices, np.random.default_rng(seed)):
        vectors = descriptors.take(bucket, axis=0).astype(np.float32)
        similarities = vectors @ vectors.T.copy()
        frequencies[bucket] = (similarities > _REPEAT_SIMILARITY * DESCRIPTOR_NORM**2).sum(axis=0, dtype=np.uint16)
        similarities *= mask[: len(bucket), : len(bucket)]
        nearest = similarities.argmax(axis=1)
        is_match = similarities[np.arange(len(bucket)), nearest] >= _MIN_SIMILARITY * DESCRIPTOR_NORM**2
        is_match &= bucket[nearest] // KEYPOINT_COUNT != bucket // KEYPOINT_COUNT
        neighbors[bucket[is_match]] = bucket[nearest[is_match]]
    return neighbors, frequencies


def _partition(descriptors: Descriptors, indices: Indices, rng: np.random.Generator) -> Iterator[Indices]:
    """Yield the sorted buckets of a hierarchical clustering with random centers."""
    if len(indices) <= _BUCKET_SIZE:
        if len(indices):
            yield indices
        return
    center_count = min(64, 2 * len(indices) // _BUCKET_SIZE + 1)
    centers = descriptors[rng.choice(indices, center_count, replace=False)].T.astype(np.float32)
    chunks = (descriptors.take(indices[i : i + _CHUNK_SIZE], axis=0) for i in range(0, len(indices), _CHUNK_SIZE))
    labels = np.concatenate([(chunk.astype(np.float32) @ centers).argmax(axis=1).astype(np.uint8) for chunk in chunks])
    sizes = np.bincount(labels)
    if sizes.max() > 0.95 * len(indices):  # Equal descriptors cannot be clustered.
        clusters = np.array_split(indices, 2)
    else:
        clusters = np.split(indices[np.argsort(labels, kind="stable")], sizes.cumsum()[:-1])
    for cluster in clusters:
        yield from _partition(descriptors, cluster, rng)


def _rank_images(keypoints: Keypoints, neighbors: Indices, frequencies: Counts, images: NDArray[np.intp]) -> Indices:
    """Return the rows of `propose_candidates` for `images`."""
    # One entry for each distinct match, sorted by image and then by neighbor.
    matches = neighbors[images].astype(np.int64) * KEYPOINT_COUNT + np.arange(KEYPOINT_COUNT)[:, None]
    matches = np.sort(matches.reshape(len(images), -1), axis=1)
    rows, columns = np.nonzero((matches >= 0) & (np.diff(matches, axis=1, prepend=-1) != 0))
    targets, sources = np.divmod(matches[rows, columns], KEYPOINT_COUNT)
    pairs = rows * len(keypoints) + targets // KEYPOINT_COUNT
    sources += images[rows] * KEYPOINT_COUNT
    positions, axes = keypoints["position"].reshape(-1), keypoints["axis"].reshape(-1)

    # A match gets a vote if it agrees with one of the next matches of its pair on a similarity transform.
    has_vote = np.zeros(len(pairs), bool)
    for step in range(1, 5):
        first = np.flatnonzero(pairs[step:] == pairs[:-step])
        a0, a1, b0, b1 = sources[first], sources[first + step], targets[first], targets[first + step]
        offset_a, offset_b = positions[a1] - positions[a0], positions[b1] - positions[b0]
        local_a = np.stack([offset_a / axes[a0], offset_a / axes[a1]])
        local_b = np.stack([offset_b / axes[b0], offset_b / axes[b1]])
        errors = np.minimum(abs(local_a - local_b).max(axis=0), abs(local_a - local_b.conj()).max(axis=0))
        consistent = first[(errors < _MAX_POSE_ERROR * abs(local_a).max(axis=0)) & (abs(offset_a) > 4)]
        has_vote[consistent] = has_vote[consistent + step] = True

    pairs, pair_indices, votes = np.unique(pairs[has_vote], return_inverse=True, return_counts=True)
    # A keypoint that recurs in many images, as on a ruler or a bench, says little about the leaf.
    scores = np.bincount(pair_indices, frequencies[sources[has_vote]].clip(2) ** -2.0)[votes >= _MIN_VOTES]
    rows, others = np.divmod(pairs[votes >= _MIN_VOTES], len(keypoints))
    order = np.lexsort((-scores, rows))
    rows, others = rows[order], others[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    candidates = np.full((len(images), CANDIDATE_COUNT), -1, np.int32)
    is_kept = ranks < CANDIDATE_COUNT
    candidates[rows[is_kept], ranks[is_kept]] = others[is_kept]
    return candidates
