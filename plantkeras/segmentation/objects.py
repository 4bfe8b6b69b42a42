"""Separation of leaves from the other objects on a sheet: specks, rulers, labels, coins and the table around it."""

from math import pi

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.segmentation.masks import find_box, find_outlines
from plantkeras.utils.arrays import Mask

MIN_AREA_FRACTION = 0.001
"""The minimum area of a leaf, as a fraction of the image."""
MIN_RELATIVE_AREA = 0.03
"""The minimum area of a leaf, as a fraction of the largest."""
MIN_GREEN_FRACTION = 0.03
MIN_SOLIDITY = 0.25
MAX_FILL, MAX_GREEN_FILL = 0.9, 0.96
"""The limits on an object's area as a fraction of its enclosing rectangle. A cut cereal leaf is almost rectangular."""
MAX_BORDER_CONTACT = 0.15


def select_leaves(regions: NDArray[np.integer], green_mask: Mask) -> list[int]:
    """Return the ids of the regions that are leaves.

    Args:
        regions: A positive id for each pixel of an object, and 0 elsewhere, with shape (height, width).
        green_mask: The green pixels, with the same shape.
    """
    areas = np.bincount(regions[regions > 0])
    large_ids = np.flatnonzero(areas >= MIN_AREA_FRACTION * regions.size).tolist()
    leaf_ids = [region_id for region_id in large_ids if _is_leaf(regions == region_id, green_mask)]
    return [region_id for region_id in leaf_ids if areas[region_id] >= MIN_RELATIVE_AREA * areas[leaf_ids].max()]


def compute_border_fraction(mask: Mask) -> float:
    """Return the fraction of the image's outermost pixels that `mask` covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def _is_leaf(mask: Mask, green_mask: Mask) -> bool:
    """Return whether the object `mask` has a leaf's shape. An object without green must meet stricter limits."""
    slices = find_box(mask).slices
    pixel_count = np.count_nonzero(mask[slices])
    outline = max(find_outlines(mask), key=cv2.contourArea)
    area = cv2.contourArea(outline)
    _, (width, height), _ = cv2.minAreaRect(outline)
    border_fraction = compute_border_fraction(mask)
    if np.count_nonzero(mask[slices] & green_mask[slices]) >= MIN_GREEN_FRACTION * pixel_count:
        return border_fraction > 0 or area < MAX_GREEN_FILL * width * height
    border_contact = border_fraction * 2 * sum(mask.shape)
    hull_area = cv2.contourArea(cv2.convexHull(outline))
    return bool(
        hull_area < MAX_FILL * min(width * height, pi * cv2.minEnclosingCircle(outline)[1] ** 2)
        and pixel_count > MIN_SOLIDITY * hull_area
        and border_contact < MAX_BORDER_CONTACT * cv2.arcLength(outline, closed=True)
    )
