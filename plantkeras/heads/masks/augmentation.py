"""Augmentation of an image together with its mask."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.images.codec import RGBImage

MAX_ROTATION_DEGREES, MAX_LOG_ZOOM = 20, 0.25
BRIGHTNESS_STD, COLOR_STD = 0.15, 0.04
"""Of the logarithms of the gain and the gamma, and of each channel's own gain."""
PASTE_PROBABILITY, BLANK_PROBABILITY = 0.5, 0.04


class MaskedImage(NamedTuple):
    """An image, and the `coverage` of each pixel by leaf and by lesion, from 0 to 255: shape (height, width, 2)."""

    pixels: RGBImage
    coverage: NDArray[np.uint8]


def draw_augmented_image(images: Sequence[MaskedImage], index: int, rng: np.random.Generator) -> MaskedImage:
    """Return `images[index]` with a random pose and exposure, and sometimes with another's lesions, or no leaf."""
    image = _warp_randomly(images[index], rng)
    if (choice := rng.random()) < BLANK_PROBABILITY:
        image = _create_blank_image(image, rng)
    elif choice < BLANK_PROBABILITY + PASTE_PROBABILITY:
        image = _paste_lesions(_warp_randomly(images[int(rng.integers(len(images)))], rng), image)
    gains = np.exp(rng.normal(0, BRIGHTNESS_STD) + rng.normal(0, COLOR_STD, 3))
    levels = 255 * gains * np.linspace(0, 1, 256)[:, np.newaxis] ** np.exp(rng.normal(0, BRIGHTNESS_STD))
    table = levels.round().clip(0, 255).astype(np.uint8)[np.newaxis]
    return image._replace(pixels=np.asarray(cv2.LUT(image.pixels, table), np.uint8))


def _warp_randomly(image: MaskedImage, rng: np.random.Generator) -> MaskedImage:
    height, width = image.pixels.shape[:2]
    center = np.array([width - 1, height - 1]) / 2
    angle, zoom = rng.uniform(-1, 1) * MAX_ROTATION_DEGREES, np.exp(rng.uniform(-1, 1) * MAX_LOG_ZOOM)
    angle += 90 * rng.integers(2) * (height == width)
    linear = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * rng.choice([-1, 1], 2)
    transform = np.column_stack([linear, center - linear @ center])

    def warp_array(array: NDArray[np.uint8], interpolation: int) -> NDArray[np.uint8]:
        warped = cv2.warpAffine(array, transform, (width, height), None, interpolation, cv2.BORDER_REFLECT_101)
        return np.asarray(warped, np.uint8)

    # Bilinear interpolation would blur the images, which `predict` does not.
    return MaskedImage(warp_array(image.pixels, cv2.INTER_CUBIC), warp_array(image.coverage, cv2.INTER_LINEAR))


def _create_blank_image(image: MaskedImage, rng: np.random.Generator) -> MaskedImage:
    """Return a plain image without a leaf: gray, or of a color from the background of `image`."""
    background = image.pixels[image.coverage[..., 0] == 0]
    color = rng.choice(background) if background.size and rng.random() < 0.5 else rng.integers(256)
    return MaskedImage(np.full_like(image.pixels, color), np.zeros_like(image.coverage))


def _paste_lesions(source: MaskedImage, target: MaskedImage) -> MaskedImage:
    """Copy-paste augmentation (Ghiasi et al. 2021) of the lesions of `source`, with a margin, where both have leaf."""
    lesions = cv2.GaussianBlur(cv2.dilate(source.coverage[..., 1], np.ones((7, 7), np.uint8)), (0, 0), 1.5)
    opacity = lesions.astype(np.float32) / 255**2 * np.minimum(source.coverage[..., 0], target.coverage[..., 0])
    blends = (cv2.blendLinear(*pair, opacity, 1 - opacity) for pair in zip(source, target, strict=True))
    return MaskedImage(*(np.asarray(blend, np.uint8) for blend in blends))
