"""The `segmented` input of a model, by Otsu thresholding in Lab. Stored models need its output to stay identical."""

import cv2
import numpy as np

from plantkeras.segmentation.masks import create_disk, fill_holes, find_outlines
from plantkeras.utils.arrays import Mask, RGBImage

NEUTRAL = 128
"""The value of gray on the a and b axes of 8-bit Lab."""
MIN_LEAF_SCORE = 4
"""A pixel's leaf score is its b minus its a."""
FOLIAGE_LEAF_SCORE = 12
MIN_CONTRAST = 8
MIN_GREENNESS = 5
BLACK_LEVEL = 8
"""The highest background value in a segmented image. JPEG compression lifts black slightly above 0."""
MIN_AREA_FRACTION = 0.005
"""The minimum area of the largest component, as a fraction of the image."""
MIN_COMPONENT_FRACTION = 0.1
"""The minimum area of any other component, as a fraction of the largest."""


def compute_leaf_mask(pixels: RGBImage) -> Mask | None:
    """Return the (height, width) mask of the leaf, or None if no green or yellow region differs from the background."""
    scale = min(pixels.shape[:2]) / 256
    lab = cv2.cvtColor(cv2.GaussianBlur(pixels, (0, 0), scale), cv2.COLOR_RGB2Lab)
    _, a, b = cv2.split(lab)
    # Leaf colors have a high b (yellow) and a low a (green), at any lightness.
    leaf_score = cv2.addWeighted(b, 1, a, -1, NEUTRAL)
    _, leaf = cv2.threshold(leaf_score, 0, 1, cv2.THRESH_OTSU)
    outside_mask = leaf if leaf.all() else cv2.bitwise_xor(leaf, np.ones_like(leaf))

    inside, outside = (cv2.mean(leaf_score, region)[0] - NEUTRAL for region in (leaf, outside_mask))
    green_inside, green_outside = (NEUTRAL - cv2.mean(a, region)[0] >= MIN_GREENNESS for region in (leaf, outside_mask))
    if green_outside and outside >= FOLIAGE_LEAF_SCORE:
        return np.ones(pixels.shape[:2], bool)  # The leaf fills the image, or the background is foliage.
    if inside - outside < MIN_CONTRAST or not (green_inside or inside >= MIN_LEAF_SCORE):
        return None
    leaf_mask = np.asarray(leaf).view(np.bool_)
    if (largest_area := max(map(cv2.contourArea, find_outlines(leaf_mask)))) < MIN_AREA_FRACTION * leaf_mask.size:
        return None
    with_lesions = fill_holes(leaf_mask, MIN_COMPONENT_FRACTION * largest_area)
    # `dilate_mask` would approximate a large disk.
    return cv2.dilate(with_lesions.view(np.uint8), create_disk(round(scale))).astype(bool)


def cut_out(pixels: RGBImage) -> RGBImage | None:
    """Set the background of a leaf to black, as in PlantVillage's segmented images.

    Args:
        pixels: uint8 RGB of shape (height, width, 3).

    Returns:
        A new array of the same shape, or None if no leaf is found.
    """
    mask = compute_leaf_mask(pixels)
    return None if mask is None else np.asarray(cv2.copyTo(pixels, mask.view(np.uint8)), np.uint8)


def compute_foreground_mask(segmented: RGBImage) -> Mask:
    """Return a boolean (height, width) mask of the pixels of `segmented` that are not black."""
    return np.equal(cv2.inRange(segmented, (0, 0, 0), (BLACK_LEVEL,) * 3), 0)
