"""Decodes a user's mask file to a label mask: indexed or colored, with any palette, antialiasing or JPEG noise."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import apply_orientation, open_image, read_image_size, read_orientation
from plantkeras.segmentation.masks import BACKGROUND, LEAF, LESION, LabelMask, erode_mask

EXPECTED_VALUES = "Use the values 0 (background), 1 (leaf) and 2 (lesion), or the colors black, green and red"
MAX_REGION_ERROR, MAX_PIXEL_ERROR = 60, 150
"""The largest RGB distance from a mixture of the three colors: in a 3 × 3 region, and in one pixel of an edge."""
_VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0]
"""Annotation tools give this palette to indexed masks. It draws index 1 in red, so its colors are ignored."""
_MIN_PRIMARY_LEVEL = 48
_BIN_SHIFT = 3
_BIN_SHAPE = (256 >> _BIN_SHIFT,) * 3
_BIN_COLORS = np.indices(_BIN_SHAPE).reshape(3, -1).T * 255 / (_BIN_SHAPE[0] - 1)


def decode_mask(mask_data: bytes, image_data: bytes) -> LabelMask:
    """Return the label mask in the file `mask_data`, upright like the decoded image `image_data`.

    Raises:
        ImageDecodeError: If the mask is corrupt, has an unknown value or color, or differs from the image in size.
    """
    with open_image(mask_data) as mask:
        labels = apply_orientation(_convert_to_labels(mask), read_orientation(mask))
    height, width = read_image_size(image_data)
    if labels.shape == (height, width):
        return labels
    with open_image(image_data) as image:
        if labels.shape == (image.height, image.width):  # The annotation tool ignored the image's EXIF rotation.
            return apply_orientation(labels, read_orientation(image))
    raise ImageDecodeError(
        f"it is {labels.shape[1]} × {labels.shape[0]} pixels, but its image is {width} × {height}. "
        "Resize it with nearest-neighbor interpolation"
    )


def _convert_to_labels(mask: Image.Image) -> LabelMask:
    is_grayscale = mask.mode not in ("P", "1") and len(mask.getbands()) == 1
    if is_grayscale or (mask.mode == "P" and (mask.getpalette() or [])[: len(_VOC_PALETTE)] == _VOC_PALETTE):
        values = np.asarray(mask)
        if (is_unknown := (values != BACKGROUND) & (values != LEAF) & (values != LESION)).any():
            raise _create_value_error(values, is_unknown)
        return values.astype(np.uint8)
    colors = Image.alpha_composite(Image.new("RGBA", mask.size, "black"), mask.convert("RGBA"))
    pixels = np.asarray(colors)[..., :3]
    if pixels.max() <= LESION:
        return np.asarray(pixels.max(axis=-1), np.uint8)
    try:
        return _classify_colors(pixels)
    except ImageDecodeError:
        if mask.mode == "P" and np.asarray(mask).max() <= LESION:
            return np.array(mask)
        raise


def _classify_colors(pixels: NDArray[np.uint8]) -> LabelMask:
    """Unmix each pixel into black and the mask's own green and red, and return the index of the largest share."""
    red, green, blue = (pixels[..., channel].astype(np.uint16) >> _BIN_SHIFT for channel in range(3))
    bins = (red * _BIN_SHAPE[0] + green) * _BIN_SHAPE[0] + blue
    counts = np.bincount(bins.ravel(), minlength=len(_BIN_COLORS))
    primaries = np.array([_find_primary(counts, channel=1, min_ratio=2), _find_primary(counts, channel=0, min_ratio=3)])
    shares = np.clip(_BIN_COLORS @ np.linalg.pinv(primaries), 0, None)  # (bins, 2): leaf, then lesion.
    errors = np.linalg.norm(shares / np.maximum(1, shares.sum(1, keepdims=True)) @ primaries - _BIN_COLORS, axis=1)
    if (errors[counts > 0] > MAX_REGION_ERROR).any():
        is_unknown = erode_mask((errors > MAX_REGION_ERROR)[bins], 1) | (errors > MAX_PIXEL_ERROR)[bins]
        if is_unknown.any():
            raise _create_value_error(pixels, is_unknown)
    labels = np.column_stack([1 - shares.sum(1), shares]).argmax(1).astype(np.uint8)[bins]
    if not labels.any():  # Every color is near black, as are indices above `LESION` in an RGB file.
        raise _create_value_error(pixels, pixels.max(axis=-1) > LESION)
    return np.asarray(labels)


def _find_primary(counts: NDArray[np.intp], channel: int, min_ratio: float) -> NDArray[np.float64]:
    """Return the most frequent bright color whose `channel` is at least `min_ratio` times the other two."""
    level, other_level = _BIN_COLORS[:, channel], np.delete(_BIN_COLORS, channel, axis=1).max(axis=1)
    is_candidate = (level >= _MIN_PRIMARY_LEVEL) & (level >= min_ratio * other_level)
    if not counts[is_candidate].any():
        return 255 * np.eye(3)[channel]
    return np.asarray(_BIN_COLORS[np.argmax(counts * is_candidate * level)])


def _create_value_error(values: NDArray[np.generic], is_unknown: NDArray[np.bool_]) -> ImageDecodeError:
    y, x = np.unravel_index(is_unknown.argmax(), is_unknown.shape)
    value = f"color {tuple(values[y, x].tolist())}" if values.ndim == 3 else f"value {values[y, x]}"
    return ImageDecodeError(f"it has the unknown {value} at x={x}, y={y}. {EXPECTED_VALUES}")
