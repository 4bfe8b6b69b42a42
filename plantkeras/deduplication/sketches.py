"""The low-resolution views of an image that the near-duplicate search and the shortcut probes use."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.deduplication.views.thumbnails import halve_to_area
from plantkeras.images.codec import RGBImage, resize_image

type Point = tuple[float, float]

WORKING_SIDE = 256
SUBJECT_SIDE = 32

_CROP_STANDARD_DEVIATIONS = 3.2
"""The width of the subject crop: it covers most of a leaf, and little of the background."""
_YCRCB_WEIGHTS = np.array([0.3, 1, 1], np.float32)
"""Luma weighs less than chroma, so that shadows and rulers are not detected as the subject."""


@dataclass(frozen=True, slots=True)
class Sketch:
    """About 4 kB of an image.

    Attributes:
        frame: The whole image, resized to shape (16, 16, 3).
        subject: A crop around the foreground, of shape (32, 32, 3). Small leaves on paper differ only here.
        window: The 3 by 3 matrix from the pixels of `subject` to image coordinates, which span -0.5 to 0.5.
        border: The outer pixels of the image resized to 32 by 32, of shape (124, 3).
    """

    frame: RGBImage
    subject: RGBImage
    window: NDArray[np.float64]
    border: RGBImage


def compute_sketch(pixels: RGBImage) -> Sketch:
    """Compute the sketch of `pixels`, an RGB image of shape (height, width, 3)."""
    square = resize_image(pixels, WORKING_SIDE, WORKING_SIDE)
    medium = halve_to_area(square, 64**2)
    small = resize_image(medium, 32, 32)
    border = extract_border(small)
    center, size = _locate_subject(medium, border)
    window = _build_window(center, size, SUBJECT_SIDE)
    return Sketch(resize_image(small, 16, 16), _crop_subject(square, center, size), window, border)


def extract_border(pixels: RGBImage) -> RGBImage:
    """Return the outer pixels of `pixels` resized to 32 by 32, with shape (124, 3)."""
    small = resize_image(pixels, 32, 32)
    return np.concatenate([small[0], small[-1], small[1:-1, 0], small[1:-1, -1]])


def _locate_subject(pixels: RGBImage, border: RGBImage) -> tuple[Point, Point]:
    """Return the foreground's center and size from its moments, which unlike a bounding box survive recompression."""
    background = np.sort(cv2.cvtColor(border[None], cv2.COLOR_RGB2YCrCb)[0], axis=0)[len(border) // 2]
    difference = cv2.absdiff(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb), background.astype(float))
    contrast = cv2.blur((difference.reshape(-1, 3) @ _YCRCB_WEIGHTS).reshape(pixels.shape[:2]), (3, 3))
    floor = 0.25 * contrast.max()
    moments = cv2.moments((contrast - floor).clip(0, floor) + 1e-4)
    mass, side = moments["m00"], len(pixels)
    x, y = ((moments[key] / mass + 0.5) / side - 0.5 for key in ("m10", "m01"))
    width, height = (_CROP_STANDARD_DEVIATIONS * (moments[key] / mass + 0.25) ** 0.5 / side for key in ("mu20", "mu02"))
    return (x, y), (width, height)


def _build_window(center: Point, size: Point, side: int) -> NDArray[np.float64]:
    """Return the matrix from the pixels of a crop, `side` by `side`, to image coordinates."""
    (x, y), (width, height), middle = center, size, (side - 1) / (2 * side)
    return np.array([[width / side, 0, x - middle * width], [0, height / side, y - middle * height], [0, 0, 1]])


def _crop_subject(square: RGBImage, center: Point, size: Point) -> RGBImage:
    side = 4 * SUBJECT_SIDE
    matrix = WORKING_SIDE * _build_window(center, size, side)[:2]
    matrix[:, 2] += (WORKING_SIDE - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(square, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return halve_to_area(np.asarray(crop, np.uint8), SUBJECT_SIDE**2)
