"""The `foliage` augmentation: segments and recolors the leaf in a lab image, and composites it onto foliage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from plantkeras.images.codec import RGBImage
from plantkeras.segmentation.leaf_cutout import compute_leaf_mask

type FloatImage = NDArray[np.float32]

LEAF_GREENS = np.array([(155, 180, 85), (105, 160, 85), (70, 135, 110), (70, 105, 60), (150, 185, 135)], np.float32)
"""RGB leaf colors, from a young leaf in sunlight to an old one that reflects the sky."""
SCENE_COLORS = np.array([(35, 50, 30), (105, 145, 75), (175, 200, 125), (160, 140, 120), (240, 245, 240)], np.float32)
"""The RGB colors of shade, foliage, grass, soil and sky."""
SCENE_COLOR_PROBABILITIES = (0.15, 0.35, 0.25, 0.1, 0.15)
RGB_TO_OPPONENT = np.array([(1, 1, 1), (1, -1, 0), (1, 1, -2)], np.float32) / np.sqrt([[3], [2], [6]])
"""The matrix from RGB to opponent color space: brightness, red-green and yellow-blue."""
PLAIN_FRACTION = 0.25
LESION_TRANSFER_PROBABILITY = 0.8
LESION_COLOR_PROBABILITY = 0.5
"""How often lesions keep their own color. Otherwise it shifts with the leaf's, which turns brown into orange."""
LESION_REDNESS_RANGE = (6, 20)
"""A pixel counts as lesion in proportion to where its red-green residual lies in this range."""
MAX_LEAF_FRACTION = 0.95
"""An image whose mask covers a larger fraction than this has no plain background to replace."""


@dataclass(frozen=True)
class Leaf:
    """A segmented leaf, with its texture separated from its base color."""

    residuals: FloatImage
    """Each pixel minus the leaf's median color, in opponent color space, with shape (height, width, 3)."""
    mask: FloatImage
    base_color: FloatImage
    """The median color of the leaf that the lesions come from, in opponent color space."""

    @classmethod
    def from_image(cls, image: RGBImage) -> Leaf | None:
        """Segment the leaf in `image`. Return None if there is no leaf or no plain background."""
        mask = compute_leaf_mask(image)
        if mask is None or mask.mean() > MAX_LEAF_FRACTION:
            return None
        inner = cv2.erode(mask.view(np.uint8), np.ones((5, 5), np.uint8))  # Edge pixels have the background's color.
        mask = inner > 0 if inner.any() else mask
        colors = cv2.transform(image.astype(np.float32), RGB_TO_OPPONENT)
        base_color = np.median(colors[mask][::7], axis=0)
        return cls(colors - base_color, mask.astype(np.float32), base_color)

    @cached_property
    def lesion_map(self) -> FloatImage:
        """Each pixel's redness relative to its neighborhood, high in necrotic tissue. Shape (height, width)."""
        redness = self.residuals[..., 1] * self.mask
        inner = _blur_image(self.mask, 3) > 0.97
        return (_blur_image(redness, 1.5) - _blur_image(redness, 12)) * inner

    @property
    def color_variation(self) -> float:
        return float(self.residuals[self.mask > 0].std(axis=0) @ (0.1, 1, 0))

    def transfer_lesions(self, other: Leaf, rng: Generator) -> Leaf | None:
        """Return this leaf with the strongest lesions of `other`, simulating early disease on another leaf shape.

        Return None if `other` has no lesion, or if this leaf covers too little of it.
        """
        lesion_map = other.lesion_map * (_blur_image(self.mask, 3) > 0.97)
        if np.count_nonzero(lesion_map) < 0.6 * np.count_nonzero(other.lesion_map) or lesion_map.max() <= 0:
            return None
        strongest = (lesion_map > rng.uniform(0.35, 0.85) * lesion_map.max()).astype(np.float32)
        alpha = (5 * _blur_image(strongest, rng.uniform(2, 6))).clip(0, 1) * other.mask
        residuals = self.residuals + alpha[..., np.newaxis] * (other.residuals - self.residuals)
        return Leaf(residuals, self.mask, other.base_color)

    def recolor(self, green: NDArray, rng: Generator, chroma_gain: float = 1) -> FloatImage:
        """Return RGB pixels with the base color `green`, and a random contrast and hue of the texture."""
        color_matrix = np.diag([rng.uniform(0.5, 1.05), 1, 1])
        color_matrix[1:, 1:] = chroma_gain * _make_rotation(rng.uniform(-40, 15))  # Lab light is bluer than sunlight.
        pixels = cv2.transform(self.residuals, np.column_stack([RGB_TO_OPPONENT.T @ color_matrix, green]))
        return np.asarray(pixels, np.float32)

    def restore_lesion_colors(self, pixels: FloatImage, rng: Generator) -> FloatImage:
        """Return the result of `recolor` with the lesions in their own color, under a brighter and warmer light."""
        gains = rng.uniform(1, 1.4) * np.diag([rng.uniform(1, 1.2), 1, rng.uniform(0.55, 0.95)])
        original = cv2.transform(self.residuals + self.base_color, gains @ RGB_TO_OPPONENT.T)
        alpha = np.interp(self.residuals[..., 1], LESION_REDNESS_RANGE, (0, 1)).astype(np.float32)
        return np.asarray(cv2.blendLinear(original, pixels, alpha, 1 - alpha), np.float32)


class BackgroundCompositor:
    """A transform that replaces the plain background of a single view with foliage.

    Args:
        references: Training images. Only the most uniform leaves are used, so that the background adds no symptoms.
    """

    def __init__(self, references: Sequence[RGBImage]) -> None:
        leaves = sorted(filter(None, map(Leaf.from_image, references)), key=lambda leaf: leaf.color_variation)
        self._plain_leaves = leaves[: 1 + int(PLAIN_FRACTION * len(leaves))]

    def __call__(self, views: list[RGBImage], rng: Generator) -> list[RGBImage]:
        leaf = Leaf.from_image(views[0])
        if leaf is None or not self._plain_leaves:
            return views
        if rng.random() < LESION_TRANSFER_PROBABILITY:
            leaf = self._choose_leaf(rng).transfer_lesions(leaf, rng) or leaf
        shape, green = views[0].shape[:2], _choose_green(rng)
        scene = self._render_background(shape, green, rng)
        center, scale = rng.uniform(0.44, 0.56, 2), rng.uniform(0.7, 1.2)
        pixels = leaf.recolor(green, rng, chroma_gain=rng.uniform(1, 2))
        if rng.random() < LESION_COLOR_PROBABILITY:
            pixels = leaf.restore_lesion_colors(pixels, rng)
        _paste_leaf(scene, pixels, leaf.mask, center, scale, rng)
        cells = rng.integers(2, 7)
        scene *= _upsample_grid(np.exp(rng.normal(0, rng.uniform(0.03, 0.25), (cells, cells))), shape)[..., np.newaxis]
        return [_blur_image(scene, rng.uniform(0.1, 0.7)).clip(0, 255).astype(np.uint8)]

    def _choose_leaf(self, rng: Generator) -> Leaf:
        return self._plain_leaves[rng.integers(len(self._plain_leaves))]

    def _render_background(self, shape: tuple[int, ...], green: FloatImage, rng: Generator) -> FloatImage:
        """Render color patches, then heavily blurred distant leaves, then near leaves, in shape (*`shape`, 3)."""
        cells = rng.integers(3, 9)
        scene = _upsample_grid(rng.choice(SCENE_COLORS, (cells, cells), p=SCENE_COLOR_PROBABILITIES), shape)
        for max_count, scale, sigma in (12, 0.45, rng.uniform(2, 6)), (7, 0.7, rng.uniform(0.3, 2.5)):
            for _ in range(rng.integers(max_count)):
                color = (green + _choose_green(rng)) / 2 * rng.uniform(0.5, 1.3)
                leaf, center = self._choose_leaf(rng), rng.uniform(0, 1, 2)
                _paste_leaf(scene, leaf.recolor(color, rng), leaf.mask, center, scale * rng.uniform(0.6, 1.3), rng)
            scene = _blur_image(scene, sigma)
        return scene


def _paste_leaf(
    scene: FloatImage, pixels: FloatImage, mask: FloatImage, center: NDArray, scale: float, rng: Generator
) -> None:
    """Blend the `pixels` under `mask` into `scene` in place, with a random rotation and tilt."""
    size = scene.shape[1::-1]
    angle, tilt, tilt_angle = rng.uniform(0, 360), rng.uniform(0.6, 1), rng.uniform(0, 360)
    linear = scale * _make_rotation(angle) @ np.diag([1, tilt]) @ _make_rotation(tilt_angle)
    affine = np.column_stack([linear, size * center - linear @ size / 2])
    warped, alpha = (cv2.warpAffine(layer, affine, size) for layer in (pixels, mask))
    cv2.blendLinear(warped, scene, alpha, 1 - alpha, scene)


def _choose_green(rng: Generator) -> FloatImage:
    return rng.dirichlet(np.full(len(LEAF_GREENS), 0.4)).astype(np.float32) @ LEAF_GREENS


def _make_rotation(degrees: float) -> NDArray:
    return cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


def _blur_image(image: FloatImage, sigma: float) -> FloatImage:
    """Apply a Gaussian blur to `image`. `sigma` is in pixels at an image area of 224 × 224."""
    side = math.sqrt(image.shape[0] * image.shape[1])
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma * side / 224), np.float32)


def _upsample_grid(cells: NDArray, shape: tuple[int, ...]) -> FloatImage:
    return np.asarray(cv2.resize(cells.astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)
