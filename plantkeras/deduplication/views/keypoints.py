"""Determinant-of-Hessian keypoints with circular-harmonic descriptors, invariant to rotation and reflection.

SIFT takes several times as long, and neither its descriptor nor ORB's matches a mirror image.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.deduplication.views.thumbnails import Plane, decode_thumbnail, normalize_contrast

KEYPOINT_COUNT = 80

_LEVEL_SCALES = 0.8 ** np.arange(1, 5)
_SIGMA = 1.5
_MARGIN = 6
_CENTER_PRIOR = 6
_MIN_RESPONSE = 0.02
_BACKGROUND_WEIGHT = 0.3
_RING_RADII = (2.5, 5, 7.5, 10.5)
_RING_HARMONICS = (2, 3, 4, 5)
"""The highest angular frequency that is kept from each ring."""
_ANGLE_COUNT = 16

_ANGLES = 2 * np.pi * np.arange(_ANGLE_COUNT) / _ANGLE_COUNT
_OFFSETS = np.outer(_RING_RADII, np.exp(1j * _ANGLES)).ravel().astype(np.complex64)
_RINGS, _FREQUENCIES = np.array([(r, k) for r, last in enumerate(_RING_HARMONICS) for k in range(last + 1)]).T
_BASIS = (
    np.equal.outer(np.arange(len(_RING_RADII)).repeat(_ANGLE_COUNT), _RINGS)
    * np.exp(1j * np.outer(np.tile(_ANGLES, len(_RING_RADII)), _FREQUENCIES))
    * np.sqrt(np.take(_RING_RADII, _RINGS) / np.where(_FREQUENCIES, 1, 2))
).astype(np.complex64)
"""(ring pixels, coefficients): the Fourier transform around each ring, weighted by the ring's area."""

EVEN_COUNT = len(_FREQUENCIES)
"""A reflection keeps the first `EVEN_COUNT` elements of a descriptor, and negates the others."""
DESCRIPTOR_SIZE = EVEN_COUNT + np.count_nonzero(_FREQUENCIES)
DESCRIPTOR_NORM = 127
KEYPOINT = np.dtype([("position", np.complex64), ("axis", np.complex64), ("descriptor", np.int8, DESCRIPTOR_SIZE)])
"""`position` is x + iy in thumbnail pixels. `axis` has the keypoint's scale as modulus and its angle as argument."""

type Keypoints = NDArray[np.void]


def detect_keypoints(thumbnails: Sequence[bytes]) -> Keypoints:
    """Detect and describe the strongest keypoints of each of `thumbnails`, preferring those on vegetation.

    The result has the type `KEYPOINT` and the shape (thumbnails, `KEYPOINT_COUNT`). Unused records are zero.
    """
    keypoints = np.zeros((len(thumbnails), KEYPOINT_COUNT), KEYPOINT)
    patches = np.zeros((*keypoints.shape, len(_OFFSETS)), np.float32)
    decoded = {index: decode_thumbnail(thumbnail) for index, thumbnail in enumerate(thumbnails) if thumbnail}
    for index, (luma, vegetation) in decoded.items():
        _extract_patches(luma, vegetation, keypoints[index], patches[index])
    # Describing the whole batch at once replaces many small NumPy calls, which would hold the GIL.
    directions, descriptors = _describe_patches(patches.reshape(keypoints.size, -1))
    keypoints["descriptor"] = descriptors.reshape(*keypoints.shape, -1)
    keypoints["axis"] *= directions.reshape(keypoints.shape)
    return keypoints


def _extract_patches(luma: Plane, vegetation: NDArray[np.uint8], keypoints: Keypoints, patches: Plane) -> None:
    """Write the position and scale of each keypoint to `keypoints`, and the pixels on its rings to `patches`."""
    (heights, ys, y_priors), (widths, xs, x_priors) = map(_tabulate_axis, luma.shape)
    smoothed = np.asarray(cv2.GaussianBlur(_build_pyramid(luma, widths, heights), (7, 7), _SIGMA), np.float32)
    rows, columns, strengths = _find_extrema(smoothed)

    level_tops = np.cumsum([0, *heights])
    levels = level_tops.searchsorted(rows, side="right") - 1
    y_indices, x_indices = (levels, rows - level_tops[levels]), (levels, columns)
    y, x = ys[y_indices], xs[x_indices]
    weights = cv2.blur(255 * vegetation, (7, 7))[y.astype(int), x.astype(int)] / 255 + _BACKGROUND_WEIGHT
    weights *= y_priors[y_indices] * x_priors[x_indices]
    if count := min(KEYPOINT_COUNT, np.count_nonzero(weights)):
        selected = np.argsort(-strengths * weights**3, kind="stable")[:count]
        grid = (columns[selected] + 1j * rows[selected]).astype(np.complex64)[:, None] + _OFFSETS
        patches[:count] = cv2.remap(normalize_contrast(smoothed, 7), grid.real, grid.imag, cv2.INTER_LINEAR)
        keypoints["position"][:count] = x[selected] + 1j * y[selected] - (0.5 + 0.5j)
        keypoints["axis"][:count] = 1 / _LEVEL_SCALES[levels[selected]]


@cache
def _tabulate_axis(length: int) -> tuple[list[int], NDArray[np.float64], NDArray[np.float64]]:
    """Describe one axis of the pyramid of a thumbnail that is `length` pixels long on that axis.

    Returns:
        The length of each level, and two arrays of shape (levels, pixels): the thumbnail coordinate of each pixel,
        and its prior weight. Both are 0 in the margin and the padding.
    """
    sizes = np.rint(length * _LEVEL_SCALES).astype(int)[:, None]
    pixels = np.arange(sizes.max())
    is_inside, coordinates = (pixels >= _MARGIN) & (pixels < sizes - _MARGIN), (pixels + 0.5) * length / sizes
    # The center of the frame most often holds the leaf, and survives a crop.
    # Coarse levels have fewer extrema, yet a crop needs them to match the original.
    priors = np.exp(-_CENTER_PRIOR * (coordinates / length - 0.5) ** 2) / _LEVEL_SCALES[:, None] ** 0.35
    return sizes.ravel().tolist(), coordinates * is_inside, priors * is_inside


def _build_pyramid(luma: Plane, widths: list[int], heights: list[int]) -> Plane:
    """Stack the levels vertically, padded to the first width, so that each filter runs once."""
    levels = []
    for width, height in zip(widths, heights, strict=True):
        luma = np.asarray(cv2.resize(luma, (width, height)), np.float32)
        levels.append(cv2.copyMakeBorder(luma, 0, 0, 0, widths[0] - width, cv2.BORDER_REPLICATE))
    return np.concatenate(levels)


def _find_extrema(smoothed: Plane) -> tuple[NDArray[np.intp], NDArray[np.intp], Plane]:
    """Return the rows, columns and values of the local maxima of the absolute Hessian determinant."""
    xx, yy, xy = (cv2.Sobel(smoothed, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    # Subtracting a fraction of the squared trace suppresses edges, along which a keypoint is poorly localized.
    response = np.asarray(np.abs(xx * yy - xy * xy) - 0.08 * (xx + yy) ** 2, np.float32)
    is_peak = (response >= cv2.dilate(response, np.ones((5, 5), np.uint8))) & (response > _MIN_RESPONSE)
    rows, columns = np.divmod(np.flatnonzero(is_peak), response.shape[1])
    return rows, columns, response[rows, columns]


def _describe_patches(patches: Plane) -> tuple[NDArray[np.complex64], NDArray[np.float32]]:
    """Return each keypoint's unit direction and descriptor, from `patches` of shape (keypoints, ring pixels)."""
    coefficients = patches @ _BASIS
    angles = np.angle(coefficients[:, _FREQUENCIES == 1].sum(axis=1))
    phases = angles[:, None] * _FREQUENCIES.astype(np.float32)
    coefficients *= np.cos(phases) - 1j * np.sin(phases)
    descriptors = np.concatenate([coefficients.real, coefficients.imag[:, _FREQUENCIES > 0]], axis=1)
    norms = np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-6
    return np.exp(1j * angles), np.rint(DESCRIPTOR_NORM * descriptors / norms)
