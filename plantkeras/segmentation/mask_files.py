"""The files of `measure --out`: an indexed label mask and an overlay for each image."""

import io
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from plantkeras.segmentation.masks import LESION, LabelMask, limit_pixel_count, resize_mask
from plantkeras.segmentation.record import Measurement
from plantkeras.utils.arrays import RGBImage
from plantkeras.utils.files import write_atomically

MASK_PALETTE = (0, 0, 0, 0, 176, 0, 255, 0, 0)
"""Black, green and red, so that a mask is both indexed and colored."""
OVERLAY_PIXEL_COUNT = 4_000_000
LEAF_COLOR, LESION_COLOR, BOX_COLOR, TEXT_COLOR = (0, 255, 255), (255, 0, 255), (0, 0, 0), (255, 255, 255)


def encode_mask(labels: LabelMask) -> bytes:
    """Return `labels` as a PNG with a palette."""
    image, content = Image.fromarray(labels), io.BytesIO()
    image.putpalette(MASK_PALETTE)
    image.save(content, "PNG")
    return content.getvalue()


def write_mask(path: Path, labels: LabelMask) -> None:
    """Write `encode_mask(labels)` to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as partial:
        partial.write_bytes(encode_mask(labels))


def draw_outlines(pixels: RGBImage, labels: LabelMask) -> RGBImage:
    """Return a copy of `pixels` with the outlines of the leaves and lesions in `labels`, which may have any size."""
    overlay, thickness = pixels.copy(), _get_line_thickness(pixels)
    for mask, color in (labels > 0, LEAF_COLOR), (labels == LESION, LESION_COLOR):
        resized = resize_mask(mask, overlay.shape).view(np.uint8)
        contours, _ = cv2.findContours(resized, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(overlay, contours, -1, color, thickness)
    return overlay


def _get_line_thickness(pixels: RGBImage) -> int:
    return max(1, round(max(pixels.shape) / 900))


def write_overlay(path: Path, pixels: RGBImage, labels: LabelMask, measurements: Sequence[Measurement]) -> None:
    """Write `pixels` to `path` as a JPEG, with the outlines of `labels` and the numbered boxes of `measurements`."""
    overlay = draw_outlines(limit_pixel_count(pixels, OVERLAY_PIXEL_COUNT), labels)
    thickness = _get_line_thickness(overlay)
    for measurement in measurements:
        if measurement.box:
            box, text = measurement.box.rescale(pixels.shape, overlay.shape), str(measurement.leaf_index)
            font = cv2.FONT_HERSHEY_SIMPLEX, 0.7 * thickness
            (width, height), baseline = cv2.getTextSize(text, *font, thickness)
            cv2.rectangle(overlay, box, TEXT_COLOR, 3 * thickness)
            cv2.rectangle(overlay, box, BOX_COLOR, thickness)
            cv2.rectangle(overlay, (box.x, box.y, width + 2 * baseline, height + 2 * baseline), BOX_COLOR, cv2.FILLED)
            cv2.putText(overlay, text, (box.x + baseline, box.y + height + baseline), *font, TEXT_COLOR, thickness)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as partial:
        Image.fromarray(overlay).save(partial, "JPEG", quality=90, subsampling=0)
