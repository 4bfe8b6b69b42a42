"""Leaf segmentation on a plain background of any color but green."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.segmentation.background import Background, compute_deviation, has_plant_color, is_green
from plantkeras.segmentation.masks import (
    SegmentationError,
    compute_depth,
    erode_mask,
    fill_holes,
    label_components,
    limit_pixel_count,
    resize_mask,
)
from plantkeras.segmentation.objects import compute_border_fraction, select_leaves
from plantkeras.utils.arrays import Mask, RGBImage

NO_LEAF = "no leaf was found"
BUSY_BACKGROUND = "the background is not plain; put the leaf on white or blue paper, with a margin"

SEED_PIXEL_COUNT, OUTLINE_PIXEL_COUNT = 100_000, 1_000_000
"""Colors are classified at the first size, and outlines are traced at the second."""
MIN_SIDE = 16
FOLIAGE_GREENNESS = 0.03
LEAF_GREENNESS, LEAF_REDNESS, LEAF_WARMTH, DARK_LEAF_WARMTH = 0.033, 0.04, 0.14, 0.07
"""A pixel that exceeds one of these deviations is leaf. A shadow on white paper can be almost as warm."""
BACKGROUND_GREENNESS, BACKGROUND_WARMTH, BACKGROUND_BRIGHTNESS = 0.02, 0.04, 0.15
MAX_NECROSIS_BRIGHTNESS, MIN_NECROSIS_INTENSITY = 0.45, 60
MAX_BORDER_FRACTION = 0.5
BORDER_FRACTIONS, MIN_CLEAR_FRACTIONS = (0.05, 0.25), (0.65, 0.9)
"""The more of the border is leaf, as in a field image, the more of the background must be clear."""
MIN_NEARBY_CLEAR_FRACTION = 0.85
NEARBY_DISTANCES = 0.02, 0.1
"""The surroundings of the leaves, as fractions of the image's shorter side."""


@dataclass(frozen=True)
class Foreground:
    """The leaves of one image. The masks have the image's aspect ratio, and at most `OUTLINE_PIXEL_COUNT` pixels.

    Attributes:
        leaf_mask: The leaves with their lesions, without the holes that show the background.
        green_mask: The green pixels.
        clear_mask: The pixels that show the background, without a shadow or an object.
        background: The model of the background.
    """

    leaf_mask: Mask
    green_mask: Mask
    clear_mask: Mask
    background: Background


def find_foreground(pixels: RGBImage) -> Foreground:
    """Return the leaves in `pixels`. Raise `SegmentationError` if there is none, or the background is not plain."""
    pixels = limit_pixel_count(pixels, OUTLINE_PIXEL_COUNT)
    thumbnail = limit_pixel_count(pixels, SEED_PIXEL_COUNT)
    if min(thumbnail.shape[:2]) < MIN_SIDE:
        raise SegmentationError(f"{NO_LEAF}; the image is too small or too narrow")
    background = Background.fit(thumbnail)
    if is_green(background.color, margin=FOLIAGE_GREENNESS):
        raise SegmentationError(BUSY_BACKGROUND)
    channels = np.array(cv2.split(cv2.GaussianBlur(thumbnail, (3, 3), 0)), np.float32)
    leaf_seeds, background_seeds, clear_mask = _classify_colors(channels, background)
    regions = label_components(_grow_seeds(pixels, leaf_seeds, background_seeds))
    green_mask = resize_mask(is_green(channels), pixels.shape)
    if not (leaf_ids := select_leaves(regions, green_mask)):
        raise SegmentationError(NO_LEAF)
    leaf_mask = np.isin(regions, leaf_ids, kind="sort")
    if not _is_background_plain(resize_mask(leaf_mask, thumbnail.shape), clear_mask):
        raise SegmentationError(BUSY_BACKGROUND)
    return Foreground(leaf_mask, green_mask, resize_mask(clear_mask, pixels.shape), background)


def _classify_colors(channels: NDArray[np.float32], background: Background) -> tuple[Mask, Mask, Mask]:
    """Return the pixels of `channels` that are certainly leaf, certainly background, and background without shadow."""
    greenness, warmth, brightness = compute_deviation(channels, background.resize_surface(channels.shape[1:]))
    is_background_hue = (abs(greenness) < BACKGROUND_GREENNESS) & (warmth < BACKGROUND_WARMTH)
    clear_mask = is_background_hue & (warmth > -BACKGROUND_WARMTH) & (abs(brightness - 1) < BACKGROUND_BRIGHTNESS)
    # Necrosis is darker than a shadow on paper, except for the black shadow of direct sunlight.
    is_dark = (brightness < MAX_NECROSIS_BRIGHTNESS) & (channels.sum(0) > MIN_NECROSIS_INTENSITY)
    is_warm = (warmth > LEAF_WARMTH) | (is_dark & (warmth > DARK_LEAF_WARMTH))
    is_plant = has_plant_color(channels, min_saturation=0.03) | is_green(channels)
    leaf_seeds = is_plant & ((greenness > LEAF_GREENNESS) | (greenness < -LEAF_REDNESS) | is_warm)
    if background.is_black:
        return leaf_seeds, clear_mask, clear_mask
    # Highlights and gray lesions have the hue of white paper, but leaf encloses them.
    return leaf_seeds, clear_mask | (is_background_hue & ~is_dark & ~fill_holes(leaf_seeds)), clear_mask


def _grow_seeds(pixels: RGBImage, leaf_seeds: Mask, background_seeds: Mask) -> Mask:
    """Return the pixels that a watershed assigns to `leaf_seeds`. A soft shadow has no edge, so it is background."""
    is_leaf, is_background = (resize_mask(erode_mask(x, 1), pixels.shape) for x in (leaf_seeds, background_seeds))
    markers = np.where(is_leaf, np.uint8(2), is_background.view(np.uint8))
    # OpenCV overwrites the outermost markers, and sets those between two regions to -1.
    padded_pixels, padded_markers = (cv2.copyMakeBorder(x, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for x in (pixels, markers))
    return np.equal(cv2.watershed(padded_pixels, padded_markers.astype(np.int32))[1:-1, 1:-1], 2)


def _is_background_plain(leaf_mask: Mask, clear_mask: Mask) -> bool:
    """Return whether the background is clear, either overall or, as on a sheet on a table, around the leaves."""
    distances = compute_depth(~leaf_mask) / min(leaf_mask.shape)
    is_outside = distances > NEARBY_DISTANCES[0]
    is_nearby = is_outside & (distances < NEARBY_DISTANCES[1])
    border_fraction = compute_border_fraction(leaf_mask)
    if border_fraction > MAX_BORDER_FRACTION or not is_nearby.any():
        return False
    min_clear_fraction = np.interp(border_fraction, BORDER_FRACTIONS, MIN_CLEAR_FRACTIONS)
    return bool(
        clear_mask[is_outside].mean() > min_clear_fraction
        or clear_mask[is_nearby].mean() > max(min_clear_fraction, MIN_NEARBY_CLEAR_FRACTION)
    )
