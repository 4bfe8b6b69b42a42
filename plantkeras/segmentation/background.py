"""The model of a plain background: a smooth color surface, and the deviation of each pixel from it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from plantkeras.segmentation.masks import Box
from plantkeras.utils.arrays import Floats, Mask, RGBImage

GRID_SIDE = 32
"""The surface is fitted to this many samples along each axis."""
DARK_OFFSET = 150
"""Added to R + G + B in every ratio, so that the noise of dark pixels does not count as color."""
TINT_PENALTY = 20
"""The ridge penalty on changes of hue across the surface, relative to that on changes of intensity."""
BORDER_WEIGHT = 6
PLANT_COLOR_WEIGHT = 0.05
CHROMATICITY_TOLERANCE = 0.025
MAX_BLACK_INTENSITY = 100
MAX_CAST, MAX_NEUTRAL_CAST = 0.12, 0.45
"""White balance corrects a log channel ratio of up to the first, and nothing from the second: that is colored paper."""


@dataclass(frozen=True)
class Background:
    """A plain background under uneven lighting.

    Attributes:
        surface: Its RGB color over the whole image, with shape (`GRID_SIDE`, `GRID_SIDE`, 3).
        color: Its median RGB color, with shape (3,).
    """

    surface: Floats
    color: Floats

    @classmethod
    def fit(cls, pixels: RGBImage) -> Self:
        """Fit a quadratic surface to the dominant color of `pixels`, favoring the border and non-plant colors."""
        grid = cv2.resize(pixels, (4 * GRID_SIDE,) * 2, interpolation=cv2.INTER_NEAREST)
        samples = cv2.resize(grid, (GRID_SIDE,) * 2, interpolation=cv2.INTER_AREA).reshape(-1, 3).astype(np.float32)
        y, x = np.mgrid[-1 : 1 : GRID_SIDE * 1j, -1 : 1 : GRID_SIDE * 1j].reshape(2, -1)
        weights = np.where(np.maximum(abs(x), abs(y)) > 0.9, BORDER_WEIGHT, 1.0)
        weights[has_plant_color(samples.T, min_saturation=0.12) | is_green(samples.T)] *= PLANT_COLOR_WEIGHT

        # The mode of the chromaticity, which vignetting does not change.
        intensity = samples.sum(1, keepdims=True)
        chromaticity = (samples + DARK_OFFSET / 3) / (intensity + DARK_OFFSET)
        points = np.hstack([chromaticity[:, ::2], 0.05 * np.log(intensity + DARK_OFFSET)])
        candidates = points[::7]
        squared_distances = (candidates**2).sum(1)[:, None] + (points**2).sum(1) - 2 * candidates @ points.T
        is_near = squared_distances < CHROMATICITY_TOLERANCE**2
        is_inlier = is_near[np.argmax((is_near * weights).sum(1))]
        color = np.median(samples[is_inlier], axis=0)

        is_candidate = compute_deviation(samples.T, color)[0] < CHROMATICITY_TOLERANCE
        terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)
        for _ in range(4):
            log_intensity = _fit_surface(terms, np.log(intensity + DARK_OFFSET), is_inlier, penalty=1)
            tint = _fit_surface(terms, (samples + 1) / (intensity + 3), is_inlier, penalty=TINT_PENALTY)
            surface = ((np.exp(log_intensity) - DARK_OFFSET + 3) * tint - 1).clip(0, 255).astype(np.float32)
            greenness, warmth, brightness = compute_deviation(samples.T, surface.T)
            is_close = (np.hypot(greenness, warmth) < CHROMATICITY_TOLERANCE) & (abs(brightness - 1) < 0.2)
            is_close &= is_candidate
            is_inlier = is_close if is_close.any() else is_inlier
        return cls(surface.reshape(GRID_SIDE, GRID_SIDE, 3), color)

    @property
    def is_black(self) -> bool:
        """Whether the background is too dark to show a shadow or a color cast."""
        return bool(self.color.sum() < MAX_BLACK_INTENSITY)

    def resize_surface(self, shape: tuple[int, ...]) -> Floats:
        """Return `surface` for an image of `shape`, as RGB channels of shape (3, height, width)."""
        return np.array([cv2.resize(plane, (shape[1], shape[0])) for plane in cv2.split(self.surface)], np.float32)

    def render_surface(self, box: Box, image_shape: tuple[int, ...]) -> RGBImage:
        """Return the background within `box` of an image of `image_shape`, as uint8 RGB."""
        scale_y, scale_x = GRID_SIDE / image_shape[0], GRID_SIDE / image_shape[1]
        transform = np.array([[scale_x, 0, box.x * scale_x - 0.5], [0, scale_y, box.y * scale_y - 0.5]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        surface = cv2.convertScaleAbs(self.surface)
        return np.asarray(cv2.warpAffine(surface, transform, box[2:], None, flags, cv2.BORDER_REPLICATE), np.uint8)

    def balance_white(self, pixels: RGBImage) -> RGBImage:
        """Return `pixels` without the color cast of a nearly neutral background. Any other leaves them unchanged."""
        cast = np.log((self.color + 1) / (self.color[1] + 1))
        strength = np.interp(abs(cast).max(), (0.6 * MAX_NEUTRAL_CAST, MAX_NEUTRAL_CAST), (1, 0))
        gains = np.exp(-(0 if self.is_black else strength) * cast.clip(-MAX_CAST, MAX_CAST))
        return np.asarray(cv2.transform(pixels, np.diag(gains)), np.uint8)


def has_plant_color(channels: Floats, min_saturation: float) -> Mask:
    """Return where the RGB `channels` are green, yellow, brown or red, by `min_saturation` of R + G + B."""
    red, green, blue = channels
    return np.maximum(red, green) - blue > min_saturation * (red + green + blue + DARK_OFFSET)


def is_green(channels: Floats, margin: float = 0.018) -> Mask:
    """Return where green exceeds red, and is at least as high as blue, by `margin` as a fraction of R + G + B."""
    red, green, blue = channels
    return (green - red > margin * (red + green + blue + DARK_OFFSET)) & (green >= blue)


def _fit_surface(terms: Floats, values: Floats, is_inlier: Mask, penalty: float) -> Floats:
    """Return the ridge regression of `values` on `terms`, fitted to the inliers. The first term is the intercept."""
    inlier_terms = terms[is_inlier]
    ridge = penalty * np.diag(np.arange(terms.shape[1]) > 0)
    return terms @ np.linalg.solve(inlier_terms.T @ inlier_terms + ridge, inlier_terms.T @ values[is_inlier])


def compute_deviation(channels: Floats, background: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the greenness, warmth and brightness of the RGB `channels` relative to those of `background`.

    Greenness is the excess of green over the mean of red and blue, and warmth that of red over blue, as fractions of
    R + G + B. Brightness is that sum as a multiple of the background's. A shadow changes only the brightness.
    """
    red, green, blue = channels
    background_red, background_green, background_blue = background
    intensity, background_intensity = red + green + blue, background_red + background_green + background_blue
    # A black background has no chromaticity, so the lower bound makes it almost neutral.
    shading = intensity / np.maximum(background_intensity, MAX_BLACK_INTENSITY / 2)
    offset_intensity = intensity + DARK_OFFSET
    greenness = 1.5 * green - 0.5 * intensity - shading * (1.5 * background_green - 0.5 * background_intensity)
    warmth = red - blue - shading * (background_red - background_blue)
    brightness = offset_intensity / (background_intensity + DARK_OFFSET)
    return greenness / offset_intensity, warmth / offset_intensity, brightness
