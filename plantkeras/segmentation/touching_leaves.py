"""Separation of leaves that touch: a watershed of the distance transform, then region merging."""

from collections import defaultdict
from math import hypot, sqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.segmentation.masks import compute_depth, label_components
from plantkeras.utils.arrays import Indices, Mask

type Moments = NDArray[np.float64]
"""The sums of 1, x, y, x², xy and y² over a set of pixels. Those of a union are their sum."""
type Contact = Indices
"""The boundary between two regions, with shape (n, 3): x, y and the axis of each pair of adjacent pixels."""

MIN_CONTACT_RATIO = 0.6
"""Two regions are one leaf if their contact is at least this fraction of the extent of either, in its direction."""
LOBE_AREAS = 0.15, 0.5
"""Over this range of a region's area, as a fraction of its neighbor's, that minimum rises from 0: lobes are small."""


def split_touching_leaves(leaf_mask: Mask) -> NDArray[np.int32]:
    """Return a positive id for each pixel of `leaf_mask`, the same within one leaf, and 0 for the background.

    Leaves touch along a small part of their outlines, whereas a lobe joins its leaf over most of its width.
    """
    padded = np.pad(leaf_mask, 1)
    depth = np.asarray(cv2.GaussianBlur(compute_depth(padded), (0, 0), 1.5), np.float32) * padded
    basins = _find_basins(padded, depth)
    y, x = np.nonzero(basins)
    moments = _sum_moments(basins[y, x], x, y)
    contacts = _find_contacts(basins)
    region_ids = np.arange(len(moments), dtype=np.int32)

    def score_pair(pair: tuple[int, int]) -> float:
        return _compute_merge_score(contacts[pair], depth, moments[pair[0]], moments[pair[1]])

    scores = {pair: score_pair(pair) for pair in contacts}
    while scores and scores[best := max(scores, key=scores.__getitem__)] > 0:
        kept_id, merged_id = best
        region_ids[region_ids == merged_id] = kept_id
        moments[kept_id] += moments[merged_id]
        for pair in [pair for pair in contacts if merged_id in pair]:
            contact, neighbor_id = contacts.pop(pair), sum(pair) - merged_id
            del scores[pair]
            if neighbor_id != kept_id:
                new_pair = min(kept_id, neighbor_id), max(kept_id, neighbor_id)
                contacts[new_pair] = np.vstack([contacts[new_pair], contact]) if new_pair in contacts else contact
        scores |= {pair: score_pair(pair) for pair in contacts if kept_id in pair}
    return region_ids.take(basins[1:-1, 1:-1])


def _find_basins(padded: Mask, depth: NDArray[np.floating]) -> NDArray[np.int32]:
    """Label each pixel of `padded`, whose border is false, with the peak of `depth` that steepest ascent reaches."""
    depth = depth.ravel()
    stride = padded.shape[1]
    indices = np.flatnonzero(padded)
    parents, slopes = np.arange(padded.size), np.zeros(len(indices), np.float32)
    for row, column in (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1):
        neighbors = indices + row * stride + column
        slope = (depth[neighbors] - depth[indices]) / hypot(row, column)
        is_steeper = slope > slopes
        parents[indices[is_steeper]], slopes[is_steeper] = neighbors[is_steeper], slope[is_steeper]
    while not np.array_equal(grandparents := parents[parents[indices]], parents[indices]):  # Pointer jumping.
        parents[indices] = grandparents
    is_peak = (parents == np.arange(padded.size)).reshape(padded.shape) & padded
    return label_components(is_peak).take(parents).reshape(padded.shape)


def _find_contacts(basins: NDArray[np.int32]) -> dict[tuple[int, int], Contact]:
    """Return the contact of each pair of adjacent `basins`, by their ids in ascending order."""
    contacts = defaultdict(list)
    for axis, (first, second) in enumerate([(basins[:, :-1], basins[:, 1:]), (basins[:-1], basins[1:])]):
        for y, x in np.argwhere((first != second) & (first > 0) & (second > 0)).tolist():
            ids = first.item(y, x), second.item(y, x)
            contacts[min(ids), max(ids)].append((x, y, axis))
    return {pair: np.array(contacts[pair]) for pair in sorted(contacts)}


def _sum_moments(ids: NDArray[np.integer], x: NDArray[np.integer], y: NDArray[np.integer]) -> Moments:
    """Return the moments of the points (`x`, `y`) of each of `ids`, with shape (the highest id + 1, 6)."""
    return np.stack([np.bincount(ids, term) for term in (np.ones_like(x), x, y, x * x, x * y, y * y)], axis=1)


def _compute_covariance(moments: Moments) -> tuple[float, float, float]:
    """Return the variance of x, the covariance, and the variance of y."""
    _, x, y, xx, xy, yy = (moments / moments[0]).tolist()
    return xx - x * x, xy - x * y, yy - y * y


def _compute_merge_score(contact: Contact, depth: NDArray[np.floating], *regions: Moments) -> float:
    """Return the priority of merging two `regions`, highest for the widest neck, or 0 if they are separate leaves."""
    x, y, axes = contact.T
    xx, xy, yy = _compute_covariance(_sum_moments(np.zeros_like(x), x, y)[0])
    angle = np.arctan2(2 * xy, xx - yy) / 2
    weights = np.cos(angle) ** 2, np.sin(2 * angle), np.sin(angle) ** 2
    # An ellipse is four standard deviations long.
    extent = 4 * sqrt(max(0.1, min(np.dot(weights, _compute_covariance(region)) for region in regions)))
    ratio = hypot(*np.bincount(axes)) / extent  # The norm of the counts along the two axes is the contact's length.
    smaller_area, larger_area = sorted(region[0] for region in regions)
    if ratio >= MIN_CONTACT_RATIO:
        return 1 + float(depth[y, x].max())
    # A lobe is merged last, into the neighbor with the longest contact.
    return ratio if ratio >= np.interp(smaller_area / larger_area, LOBE_AREAS, (0, MIN_CONTACT_RATIO)) else 0
