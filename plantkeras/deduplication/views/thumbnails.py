"""The small JPEG of each image from which repeated views are detected."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.images.codec import RGBImage, resize_image

type Plane = NDArray[np.float32]

SIDE = 120
"""A thumbnail keeps its aspect ratio and has at most `SIDE`² pixels."""
MIN_SIDE = 32
_MAX_ZOOM = 4
MIN_SOURCE_AREA = (_MAX_ZOOM * SIDE) ** 2 // 2
"""Larger images are halved first, while at least this many pixels remain."""

_MAX_BYTES = 4200
_QUALITIES = (82, 55, 30)
_MASK_SIDE = 32
_MIN_FOREGROUND_CONTRAST = (45, 9, 9)
"""The difference from the background in Y, Cr or Cb above which a pixel is foreground."""
_GRAY_RANGE = np.array([(0, 122, 122), (255, 134, 134)], float)
_FILL_RANGE = np.array([(0, 126, 126), (3, 130, 130)], float)
_EXCESS_GREEN = np.array([[-1.04, 1.96, -1.04, -4]], np.float32)
"""Positive where 2G - R - B exceeds 4% of R + G + B, so that exposure does not matter."""
_NOISE_VARIANCE = 0.5


def encode_thumbnail(pixels: RGBImage) -> bytes:
    """Return the foreground of `pixels` as a JPEG without metadata, or no bytes if a side is under `MIN_SIDE`."""
    if min(pixels.shape[:2]) < MIN_SIDE:
        return b""
    pixels = _crop_foreground(halve_to_area(pixels, MIN_SOURCE_AREA))
    scale = SIDE / (pixels.shape[0] * pixels.shape[1]) ** 0.5
    height, width = (int(scale * side) for side in pixels.shape[:2])
    if min(height, width) < MIN_SIDE:
        return b""
    # Bilinear resampling to twice the size, then halving, approximates area averaging in a third of the time.
    doubled = np.asarray(cv2.resize(halve_to_area(pixels, 4 * SIDE**2), (2 * width, 2 * height)), np.uint8)
    bgr = cv2.cvtColor(resize_image(doubled, height, width), cv2.COLOR_RGB2BGR)
    for quality in _QUALITIES:
        encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        if len(encoded) <= _MAX_BYTES:
            break
    return encoded.tobytes()


def decode_thumbnail(thumbnail: bytes) -> tuple[Plane, NDArray[np.uint8]]:
    """Return the luma of a non-empty `thumbnail`, and a mask that is 1 at green and yellow, each (height, width)."""
    bgr = np.asarray(cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_COLOR_BGR))
    vegetation = cv2.threshold(cv2.transform(bgr, _EXCESS_GREEN), 0, 1, cv2.THRESH_BINARY)[1]
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY).astype(np.float32), np.asarray(vegetation, np.uint8)


def normalize_contrast(smoothed: Plane, window: int) -> Plane:
    """High-pass filter the luma `smoothed` and divide by the local RMS, so that veins weigh as much as an outline.

    `window` is the side of the local mean's box. The result's local variance is about 1 on texture, and 0 elsewhere.
    """
    detail = smoothed - cv2.blur(smoothed, (window, window))
    variance = cv2.blur(detail * detail, (window + 2, window + 2))
    return np.asarray(detail / np.sqrt(variance + _NOISE_VARIANCE), np.float32)


@lru_cache(64)
def draw_ellipse(shape: tuple[int, int], fraction: float) -> NDArray[np.uint8]:
    """Return a mask of `shape` that is 1 in the centered ellipse whose axes are `fraction` of the sides."""
    y, x = (np.linspace(-1, 1, side) for side in shape)
    return np.asarray(y[:, None] ** 2 + x**2 < fraction**2, np.uint8)


def halve_to_area(pixels: RGBImage, min_area: int) -> RGBImage:
    """Halve the sides of `pixels` while at least `min_area` pixels remain: OpenCV is fastest at that factor."""
    while (height := pixels.shape[0] // 2) * (width := pixels.shape[1] // 2) >= min_area:
        pixels = resize_image(pixels[: 2 * height, : 2 * width], height, width)
    return pixels


def _crop_foreground(pixels: RGBImage) -> RGBImage:
    """Crop a plain background to a square around everything on it, so that a small leaf keeps its detail."""
    sampled = cv2.resize(pixels, (2 * _MASK_SIDE, 2 * _MASK_SIDE), interpolation=cv2.INTER_LINEAR)
    colors = cv2.cvtColor(resize_image(np.asarray(sampled, np.uint8), _MASK_SIDE, _MASK_SIDE), cv2.COLOR_RGB2YCrCb)
    background = np.sort(colors[::3, ::3].reshape(-1, 3), axis=0)[len(colors[::3]) ** 2 // 2].astype(float)
    is_background = cv2.inRange(colors, background - _MIN_FOREGROUND_CONTRAST, background + _MIN_FOREGROUND_CONTRAST)
    # Neither the black corners that a rotation leaves nor gray pixels at the periphery, such as their edges, count.
    is_fill = cv2.dilate(cv2.inRange(colors, *_FILL_RANGE), np.ones((3, 3), np.uint8))
    is_peripheral_gray = (cv2.inRange(colors, *_GRAY_RANGE) > 0) > draw_ellipse((_MASK_SIDE, _MASK_SIDE), 0.85)
    foreground = (is_background == 0) & (is_fill == 0) & ~is_peripheral_gray
    left, top, box_width, box_height = np.divide(cv2.boundingRect(foreground.astype(np.uint8)), _MASK_SIDE)
    height, width = pixels.shape[:2]
    if not box_width:
        return pixels
    radius = max(0.65 * box_width * width, 0.65 * box_height * height, min(height, width) / _MAX_ZOOM / 2, MIN_SIDE)
    x, y = (left + box_width / 2) * width, (top + box_height / 2) * height
    return pixels[max(0, round(y - radius)) : round(y + radius), max(0, round(x - radius)) : round(x + radius)]
