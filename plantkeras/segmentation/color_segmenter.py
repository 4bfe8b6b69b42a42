"""The segmenter that needs no model, for a plain background.

Tissue is diseased where it is yellower, browner or redder than the greenest tissue.
"""

from math import sqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.segmentation import masks
from plantkeras.segmentation.foreground import find_foreground
from plantkeras.segmentation.leaf_cutout import NEUTRAL
from plantkeras.segmentation.masks import compute_depth, dilate_mask, open_mask, resize_mask
from plantkeras.utils.arrays import Mask, RGBImage

LESION_PIXEL_COUNT = 2_000_000
"""Lesions are segmented within the leaves' bounding box, downscaled to at most this size."""
REFERENCE_PERCENTILE = 96
"""The percentile of hue that stands for healthy tissue. The median would fail on a leaf that is mostly diseased."""
REFERENCE_SAMPLE_COUNT = 10_000
MIN_REFERENCE_CHROMA = 10
HUE_MARGIN = 17
MIN_HUE, MAX_HUE = 100, 114
"""The range of the threshold, in degrees of Lab hue. Orange is 70, yellow 95 and green 125."""
CHLOROSIS_LIGHTNESS = (20, 55)
CHLOROSIS_HUE = 10
"""Chlorosis also lightens tissue. The threshold rises by this, over that range of 8-bit L above the reference."""
YELLOW_REFERENCE_HUES, GREEN_LIGHTNESS = (108, 114), 110
"""A reference below these hues is itself chlorotic, so the lightness of typical green tissue replaces its own."""
MIN_SCORE, SEED_SCORE = 1.5, 4
"""The thresholds of the hysteresis, as distances in Lab from the threshold hue."""
RIM_RADIUS, SPECK_RADIUS, VEIN_RADIUS, PETIOLE_RADIUS, MIN_VEIN_LENGTH = 0.025, 0.006, 0.06, 0.12, 0.5
"""Lengths as fractions of half the leaf's width."""
MAX_VEIN_A = 4
"""A streak with a higher Lab a is too red for a vein."""


class ColorSegmenter:
    """A `Segmenter` that uses color alone."""

    method = "colour"
    aspect_ratio: float | None = None

    def segment_image(self, pixels: RGBImage) -> masks.LabelMask:
        """Return the label mask of `pixels`, or raise `SegmentationError` for no leaf or a busy background."""
        foreground = find_foreground(pixels)
        leaf_mask = resize_mask(foreground.leaf_mask, pixels.shape)
        slices = masks.find_box(leaf_mask, margin=2).slices
        crop = foreground.background.balance_white(masks.limit_pixel_count(pixels[slices], LESION_PIXEL_COUNT))
        lesion_mask = _find_lesions(crop, resize_mask(leaf_mask[slices], crop.shape))
        labels = leaf_mask * np.uint8(masks.LEAF)
        labels[slices][resize_mask(lesion_mask, labels[slices].shape) & leaf_mask[slices]] = masks.LESION
        return labels


def _find_lesions(pixels: RGBImage, leaf_mask: Mask) -> Mask:
    """Return the chlorotic and necrotic part of `leaf_mask`, given the white-balanced `pixels` of the same size."""
    depth = compute_depth(leaf_mask)
    half_width = min(float(depth.max()), min(depth.shape) / 2)
    rim_radius, speck_radius, vein_radius, petiole_radius = (
        max(1, round(fraction * half_width)) for fraction in (RIM_RADIUS, SPECK_RADIUS, VEIN_RADIUS, PETIOLE_RADIUS)
    )
    # The pixels of the rim are mixed with the background, so they take the label of the tissue beside them.
    interior = depth > rim_radius
    if not interior.any():
        return interior
    lab = np.asarray(cv2.cvtColor(cv2.GaussianBlur(pixels, (3, 3), 0), cv2.COLOR_RGB2Lab), np.uint8)
    lightness, a, b = cv2.split(lab)
    angles = np.radians(_compute_hue_thresholds(lab, interior), dtype=np.float32)
    score = (a - np.float32(NEUTRAL)) * cv2.LUT(lightness, np.sin(angles))
    score -= (b - np.float32(NEUTRAL)) * cv2.LUT(lightness, np.cos(angles))

    candidates = (score > MIN_SCORE) & interior & dilate_mask(depth > petiole_radius, petiole_radius)
    veins = _find_veins(candidates, vein_radius, MIN_VEIN_LENGTH * half_width)
    candidates &= ~veins | np.greater(a, NEUTRAL + MAX_VEIN_A)
    components = masks.label_components(candidates := open_mask(candidates, speck_radius))
    lesions = np.isin(components, components[candidates & (score > SEED_SCORE)])
    return lesions | (dilate_mask(lesions, rim_radius + 1) & leaf_mask & ~interior)


def _compute_hue_thresholds(lab: NDArray[np.uint8], interior: Mask) -> NDArray[np.float64]:
    """Return, for each of the 256 values of lightness, the hue in degrees below which tissue is diseased."""
    stride = max(1, round(sqrt(np.count_nonzero(interior) / REFERENCE_SAMPLE_COUNT)))
    samples = cv2.blur(lab, (stride + 2,) * 2)[::stride, ::stride][interior[::stride, ::stride]]
    lightness, a, b = (samples - np.array([0, NEUTRAL, NEUTRAL], np.float32)).T
    hues = np.where((b > 0) & (np.hypot(a, b) > MIN_REFERENCE_CHROMA), np.degrees(np.arctan2(b, a)), 0)
    reference_hue = np.percentile(hues, REFERENCE_PERCENTILE)
    reference_lightness = np.median(lightness[hues >= reference_hue - 2])
    max_lightness = np.interp(reference_hue, YELLOW_REFERENCE_HUES, (GREEN_LIGHTNESS, 255))
    excess_lightness = np.arange(256) - min(reference_lightness, max_lightness)
    threshold = np.clip(reference_hue - HUE_MARGIN, MIN_HUE, MAX_HUE)
    return np.minimum(threshold + np.interp(excess_lightness, CHLOROSIS_LIGHTNESS, (0, CHLOROSIS_HUE)), MAX_HUE)


def _find_veins(candidates: Mask, radius: int, min_length: float) -> Mask:
    """Return the parts of `candidates` that are narrower than a disk of `radius` and longer than `min_length`."""
    narrow_parts = candidates & ~open_mask(candidates, radius)
    _, components, statistics, _ = cv2.connectedComponentsWithStats(narrow_parts.view(np.uint8))
    is_long = np.hypot(statistics[:, cv2.CC_STAT_WIDTH], statistics[:, cv2.CC_STAT_HEIGHT]) > min_length
    return narrow_parts & is_long.take(np.asarray(components, np.int32))
