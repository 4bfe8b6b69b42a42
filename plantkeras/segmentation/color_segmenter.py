"""The segmenter that needs no model: it finds leaves and lesions by color, on a plain background."""

import numpy as np

from plantkeras.images.codec import RGBImage
from plantkeras.segmentation.foreground import find_foreground
from plantkeras.segmentation.lesions import find_lesions
from plantkeras.segmentation.masks import LEAF, LESION, LabelMask, find_box, limit_pixel_count, resize_mask

LESION_PIXEL_COUNT = 2_000_000
"""Lesions are segmented within the leaves' bounding box, downscaled to at most this size."""


class ColorSegmenter:
    """A `Segmenter` that uses color alone."""

    method = "colour"
    aspect_ratio: float | None = None

    def segment_image(self, pixels: RGBImage) -> LabelMask:
        """Return the label mask of `pixels`, or raise `SegmentationError` for no leaf or a busy background."""
        foreground = find_foreground(pixels)
        leaf_mask = resize_mask(foreground.leaf_mask, pixels.shape)
        slices = find_box(leaf_mask, margin=2).slices
        crop = foreground.background.balance_white(limit_pixel_count(pixels[slices], LESION_PIXEL_COUNT))
        lesion_mask = find_lesions(crop, resize_mask(leaf_mask[slices], crop.shape))
        labels = leaf_mask * np.uint8(LEAF)
        labels[slices][resize_mask(lesion_mask, labels[slices].shape) & leaf_mask[slices]] = LESION
        return labels
