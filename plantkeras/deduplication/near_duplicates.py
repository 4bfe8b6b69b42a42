"""Finds near-duplicates: images that differ only by resizing, recompression, brightness, flips and 90° rotations.

A random projection forest over DCT hashes proposes candidate pairs, and each pair is then compared pixel by pixel.
"""

from collections.abc import Iterator, Sequence
from itertools import batched, product

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.deduplication.native_threads import limit_native_threads
from plantkeras.deduplication.sketches import Sketch
from plantkeras.images.codec import RGBImage, resize_image
from plantkeras.utils.arrays import Floats, Indices

_TREE_COUNT = 8
_BUCKET_SIZE = 512
_NEIGHBOR_COUNT = 3
_MIN_SIMILARITY = 0.87
"""Of signatures. This filter only saves time, so it is well below what duplicates reach."""
_MIN_CORRELATION = 0.92
"""Of subject crops. Nearly all duplicates exceed 0.95, and different leaves seldom reach 0.85."""
_MAX_GAIN = 1.35
_MAX_FRAME_NOISE = 6
_MAX_SUBJECT_NOISE = 16
_KERNEL = np.ones((3, 3), np.uint8)
_DCT_BASES = {side: cv2.dct(np.eye(side, dtype=np.float32), flags=cv2.DCT_ROWS) for side in (16, 32)}
_SYMMETRIES = [
    np.array([[x, 0, 0], [0, y, 0], [0, 0, 1]]) @ swap
    for swap, y, x in product([np.eye(3), np.eye(3)[[1, 0, 2]]], [1, -1], [1, -1])
]
"""The eight flips and rotations of a square, in the order of `_apply_symmetries`."""


@limit_native_threads()
def find_near_duplicates(sketches: Sequence[Sketch]) -> list[tuple[int, int]]:
    """Return sorted pairs of indices into `sketches`, enough to connect each set of duplicates, in n log n time."""
    if not sketches:
        return []
    signatures = np.concatenate([_compute_signatures(batch) for batch in batched(sketches, 256, strict=False)])
    rng, indices = np.random.default_rng(0), np.arange(len(sketches))
    candidates = {
        pair
        for _ in range(_TREE_COUNT if len(indices) > _BUCKET_SIZE else 1)
        for bucket in _partition(signatures, indices, rng)
        for pair in _find_neighbors(signatures, np.sort(bucket))
    }
    return [(a, b) for a, b in sorted(candidates) if _are_duplicates(sketches[a], sketches[b])]


def _compute_spectra(images: Sequence[RGBImage], size: int) -> Floats:
    """Return the lowest DCT coefficients, weighted by frequency: shape (images, size, size), norm 1 or 0 if blank."""
    side, frequencies = len(images[0]), np.arange(size, dtype=np.float32)
    lumas = cv2.cvtColor(np.concatenate(images), cv2.COLOR_RGB2GRAY).reshape(-1, side, side).astype(np.float32)
    basis = _DCT_BASES[side][:, :size]
    spectra = basis.T @ lumas @ basis * np.hypot(frequencies, frequencies[:, None])
    return np.asarray(spectra / np.linalg.norm(spectra, axis=(1, 2), keepdims=True).clip(1), np.float32)


def _compute_signatures(sketches: Sequence[Sketch]) -> Floats:
    """Return unit vectors, shape (sketches, 128), invariant to `_SYMMETRIES`, which negate or transpose a DCT."""
    views = [sketch.frame for sketch in sketches], [sketch.subject for sketch in sketches]
    magnitudes = np.abs(np.stack([_compute_spectra(images, 8) for images in views], axis=1))
    is_upper = np.less_equal.outer(range(8), range(8))
    ordered = np.where(is_upper, np.maximum(magnitudes, magnitudes.mT), np.minimum(magnitudes, magnitudes.mT))
    return np.asarray(ordered.reshape(len(sketches), -1) / 2**0.5, np.float32)


def _partition(signatures: Floats, indices: Indices, rng: np.random.Generator) -> Iterator[Indices]:
    """Yield the buckets of a random projection tree. Close signatures nearly always share one in some tree."""
    if len(indices) <= _BUCKET_SIZE:
        yield indices
        return
    first, second = signatures[rng.choice(indices, 2, replace=False)]
    for half in np.array_split(indices[np.argsort(signatures[indices] @ (first - second))], 2):
        yield from _partition(signatures, half, rng)


def _find_neighbors(signatures: Floats, bucket: Indices) -> Iterator[tuple[int, int]]:
    """Pair each index of `bucket` with its nearest earlier ones. Otherwise, large sets would form closed cliques."""
    similarities = np.tril(signatures[bucket] @ signatures[bucket].T, -1)
    rows = np.arange(len(bucket))
    for _ in range(_NEIGHBOR_COUNT):
        nearest = similarities.argmax(axis=1)
        is_close = similarities[rows, nearest] >= _MIN_SIMILARITY
        yield from zip(bucket[nearest[is_close]].tolist(), bucket[is_close].tolist(), strict=True)
        similarities[rows, nearest] = 0


def _are_duplicates(a: Sketch, b: Sketch) -> bool:
    """Check whether the frames and the subjects match under one of `_SYMMETRIES`, after equalizing brightness."""
    gain = (sum(cv2.mean(b.frame)) + 1) / (sum(cv2.mean(a.frame)) + 1)
    if not 1 / _MAX_GAIN < gain < _MAX_GAIN:
        return False
    frames = _apply_symmetries(np.asarray(cv2.convertScaleAbs(a.frame, alpha=gain), np.uint8))
    return any(
        _match_pixels(frame, b.frame, _MAX_FRAME_NOISE) and _match_subjects(a, b, symmetry, gain)
        for symmetry, frame in zip(_SYMMETRIES, frames, strict=True)
    )


def _apply_symmetries(pixels: RGBImage) -> Iterator[RGBImage]:
    for swapped in (pixels, np.asarray(cv2.transpose(pixels), np.uint8)):
        yield swapped
        yield from (np.asarray(cv2.flip(swapped, axes), np.uint8) for axes in (1, 0, -1))


def _match_subjects(a: Sketch, b: Sketch, symmetry: NDArray[np.float64], gain: float) -> bool:
    """Warp the subject crop of `b` onto that of `a`, through their image coordinates, and compare the two."""
    a_to_b = np.linalg.inv(b.window) @ symmetry @ a.window
    middle = (len(a.subject) - 1) / 2
    if np.abs(a_to_b[:2] @ (middle, middle, 1) - middle).max() > middle / 4:
        return False
    expected = np.asarray(cv2.convertScaleAbs(a.subject, alpha=gain), np.uint8)
    actual = expected.copy()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cv2.warpAffine(b.subject, a_to_b[:2], expected.shape[:2], actual, flags, cv2.BORDER_TRANSPARENT)
    if np.vdot(*_compute_spectra([actual, expected], 12)) < _MIN_CORRELATION:
        return False
    return _match_pixels(resize_image(actual, 16, 16), resize_image(expected, 16, 16), _MAX_SUBJECT_NOISE)


def _match_pixels(a: RGBImage, b: RGBImage, max_noise: float) -> bool:
    """Check that the mean absolute error is at most `max_noise`, and is not concentrated, as at a lesion."""
    mean_error = cv2.norm(a, b, cv2.NORM_L1) / a.size
    if mean_error > max_noise:
        return False
    # An edge in both images may have moved by a fraction of a pixel.
    edges_a, edges_b = (cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _KERNEL) for pixels in (a, b))
    return bool(np.all(cv2.absdiff(a, b) <= 5 + 6 * mean_error + 0.3 * np.minimum(edges_a, edges_b)))
