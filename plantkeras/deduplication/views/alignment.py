"""Verifies a candidate pair of views: one transform must align their keypoints, and then the pixels of the leaf."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.deduplication.views.keypoints import DESCRIPTOR_NORM, EVEN_COUNT, Keypoints
from plantkeras.deduplication.views.thumbnails import Plane, decode_thumbnail, draw_ellipse, normalize_contrast

type Transform = NDArray[np.float64]
"""A 3 by 3 matrix from the pixels of one thumbnail to those of another."""
type OverlapMask = NDArray[np.uint8]

_MIN_SIMILARITY = 0.7
_MIN_INLIERS = 6
_MAX_SCALE = 2.5
_MIN_OVERLAP = 0.4
_MIN_CORRELATION = 0.55
"""Simulated views reach 0.8, and real repeat shots 0.55 to 0.9."""
_CONCLUSIVE_CORRELATION = 0.85
_MIN_RIDGE_CORRELATION = 0.3
"""Real repeat shots exceed it. Different leaves whose veins happen to align stay near 0.1."""
_REFINEMENT_RANGE = (0.2, 0.8)
"""The correlations between which refining the transform can change the result."""
_MIN_REGION_AREA = 100
"""In thumbnail pixels: the smallest area of vegetation that is compared on its own."""
_MISMATCH_AREA_RANGE = (50, 120)
"""The smallest mismatch that counts: where the rest matches almost exactly, and where it matches loosely."""
_MAX_NOISE = 4
"""In gray levels. Compression noise and clipped highlights reach 2, and different leaves exceed 10."""
_MAX_PARALLAX = 4
_MIN_SHIFTED_CORRELATION = 0.7
_MAX_FILL_LUMA = 10
_KERNEL = np.ones((5, 5), np.uint8)


class _View(NamedTuple):
    luma: Plane
    vegetation: OverlapMask
    valid: OverlapMask
    """Excludes the edge of the frame, and the black corners that a rotation leaves."""


class _AlignedPair(NamedTuple):
    """Two views in the frame of the one with the lower resolution. `actual` and `expected` are their detail."""

    lumas: tuple[Plane, Plane]
    actual: Plane
    expected: Plane
    overlap: OverlapMask
    leaf: OverlapMask
    leaf_correlation: float
    is_camera_fixed: bool


def estimate_transform(source: Keypoints, target: Keypoints) -> Transform | None:
    """Return the similarity transform, maybe reflected, from `source` to `target`. None if too few matches agree."""
    source_vectors, target_vectors = (keypoints["descriptor"].astype(np.float32) for keypoints in (source, target))
    even = source_vectors[:, :EVEN_COUNT] @ target_vectors[:, :EVEN_COUNT].T
    odd = source_vectors[:, EVEN_COUNT:] @ target_vectors[:, EVEN_COUNT:].T
    source_points, target_points, sign = max(
        ((*_find_inliers(source, target, even + sign * odd, is_reflected=sign < 0), sign) for sign in (1, -1)),
        key=lambda inliers: len(inliers[0]),
    )
    if len(source_points) < _MIN_INLIERS:
        return None
    matrix, is_inlier = cv2.estimateAffinePartial2D(source_points, target_points, maxIters=50, refineIters=3)
    if is_inlier is None or is_inlier.sum() < _MIN_INLIERS - 1:
        return None
    transform = np.vstack([matrix * (1, sign, 1), (0, 0, 1)])
    return transform if _MAX_SCALE**-2 < abs(np.linalg.det(transform)) < _MAX_SCALE**2 else None


def verify_pixels(
    source_thumbnail: bytes, target_thumbnail: bytes, transform: Transform, min_overlap: float = _MIN_OVERLAP
) -> bool:
    """Check that two thumbnails that `transform` aligns show the same leaf, and not only the same background.

    Their vegetation must correlate, and no object may differ. `min_overlap` is a fraction of the smaller view, and of
    the smaller area of vegetation.
    """
    pair = _align_views(source_thumbnail, target_thumbnail, transform, min_overlap)
    if pair is None or pair.leaf_correlation < _MIN_CORRELATION:
        return False
    if pair.leaf_correlation < _CONCLUSIVE_CORRELATION and _correlate_along_ridges(pair) < _MIN_RIDGE_CORRELATION:
        return False
    return not _has_different_object(pair)


def shares_only_background(source_thumbnail: bytes, target_thumbnail: bytes, transform: Transform) -> bool:
    """Check whether two aligned thumbnails match except for one object. The arguments are those of `verify_pixels`."""
    pair = _align_views(source_thumbnail, target_thumbnail, transform, _MIN_OVERLAP)
    if pair is None or _correlate(pair.actual, pair.expected, pair.overlap) < _MIN_CORRELATION:
        return False
    return _has_different_object(pair)


def _align_views(
    source_thumbnail: bytes, target_thumbnail: bytes, transform: Transform, min_overlap: float
) -> _AlignedPair | None:
    """Warp one view onto the other, refining `transform` if necessary. Return None if they overlap too little."""
    source, target = _decode_view(source_thumbnail), _decode_view(target_thumbnail)
    area_ratio = abs(np.linalg.det(transform))
    if area_ratio > 1:  # Compare at the lower resolution.
        source, target, transform, area_ratio = target, source, np.linalg.inv(transform), 1 / area_ratio
    overlap = _warp(source.valid, transform, target) & target.valid
    vegetation = (_warp(source.vegetation, transform, target) | target.vegetation) & overlap
    for shared, source_mask, target_mask in (
        (overlap, source.valid, target.valid),
        (vegetation, source.vegetation, target.vegetation),
    ):
        smaller_area = min(area_ratio * cv2.countNonZero(source_mask), cv2.countNonZero(target_mask))
        if smaller_area >= _MIN_REGION_AREA and cv2.countNonZero(shared) < min_overlap * smaller_area:
            return None
    # Erosion removes the outline, which different leaves of one species share.
    leaf = np.asarray(cv2.erode(vegetation, _KERNEL), np.uint8)
    if cv2.countNonZero(leaf) < _MIN_REGION_AREA:
        leaf = overlap

    expected = _extract_detail(target.luma)
    warped = _warp(source.luma, transform, target, cv2.BORDER_REPLICATE)
    actual = _extract_detail(warped)
    correlation = _correlate(actual, expected, leaf)
    if _REFINEMENT_RANGE[0] < correlation < _REFINEMENT_RANGE[1]:
        refined_transform = _estimate_correction(actual, expected, overlap) @ transform
        refined = _warp(source.luma, refined_transform, target, cv2.BORDER_REPLICATE)
        refined_detail = _extract_detail(refined)
        if (refined_correlation := _correlate(refined_detail, expected, leaf)) > correlation:
            warped, actual, correlation = refined, refined_detail, refined_correlation
    is_camera_fixed = bool((abs(transform[:2] - np.eye(2, 3)) < (0.01, 0.01, 1)).all())
    return _AlignedPair((warped, target.luma), actual, expected, overlap, leaf, correlation, is_camera_fixed)


def _has_different_object(pair: _AlignedPair) -> bool:
    """Look for a mismatched region that neither noise nor a small displacement explains."""
    return any(
        _measure_residual(*pair.lumas, region) >= _MAX_NOISE
        and not _matches_when_shifted(pair.actual, pair.expected, region)
        for region in _find_mismatches(pair.actual, pair.expected, pair.overlap, is_camera_fixed=pair.is_camera_fixed)
    )


def _find_inliers(
    source: Keypoints, target: Keypoints, similarities: Plane, *, is_reflected: bool
) -> tuple[Plane, Plane]:
    """Return the (x, y) in each image of the largest set of matches that roughly agree on a transform."""
    nearest = similarities.argmax(axis=1)
    is_match = similarities[np.arange(len(nearest)), nearest] >= _MIN_SIMILARITY * DESCRIPTOR_NORM**2
    source_points, source_axes = source["position"][is_match], source["axis"][is_match]
    target_points, target_axes = target["position"][nearest[is_match]], target["axis"][nearest[is_match]]
    if is_reflected:
        source_points, source_axes = source_points.conj(), source_axes.conj()
    if len(source_points):
        # A keypoint has a position, a scale and an angle, so each match is one hypothesis: a row of `agrees`.
        factors = target_axes / source_axes
        offsets = (source_points - source_points[:, None]) * factors[:, None]
        agrees = abs(target_points - target_points[:, None] - offsets) < 2 + 0.25 * abs(offsets)
        agrees &= abs(factors - factors[:, None]) < 0.45 * abs(factors)
        is_inlier = agrees[agrees.sum(axis=1).argmax()]
        source_points, target_points = source_points[is_inlier], target_points[is_inlier]
    return source_points.view(np.float32).reshape(-1, 2), target_points.view(np.float32).reshape(-1, 2)


def _decode_view(thumbnail: bytes) -> _View:
    luma, vegetation = decode_thumbnail(thumbnail)
    content = (luma > _MAX_FILL_LUMA).view(np.uint8) | draw_ellipse(luma.shape, 0.9)
    return _View(luma, vegetation, np.asarray(cv2.erode(content, _KERNEL, borderValue=0), np.uint8))


def _warp[T: (np.uint8, np.float32)](
    plane: NDArray[T], transform: Transform, target: _View, border: int = cv2.BORDER_CONSTANT
) -> NDArray[T]:
    size = target.luma.shape[::-1]
    if transform[2, :2].any():
        return np.asarray(cv2.warpPerspective(plane, transform, size, borderMode=border), plane.dtype)
    return np.asarray(cv2.warpAffine(plane, transform[:2], size, borderMode=border), plane.dtype)


def _extract_detail(luma: Plane) -> Plane:
    return normalize_contrast(np.asarray(cv2.GaussianBlur(luma, (5, 5), 1), np.float32), 5)


def _correlate(actual: Plane, expected: Plane, mask: OverlapMask) -> float:
    """Return the concordance of two zero-mean planes inside `mask`: 1 if equal, and 0 if unrelated or blank."""
    energy = sum(cv2.norm(plane, cv2.NORM_L2SQR, mask) for plane in (actual, expected))
    return (energy - cv2.norm(actual, expected, cv2.NORM_L2SQR, mask)) / (energy + _MIN_REGION_AREA / 2)


def _correlate_along_ridges(pair: _AlignedPair) -> float:
    """Correlate the derivatives along the dominant local orientation, to which a vein or an edge adds nothing."""
    # Gradients as x + iy, of shape (2, height, width). Squaring doubles the angle, so opposite gradients add up.
    gradients = np.stack([cv2.Sobel(p, -1, 1, 0) + 1j * cv2.Sobel(p, -1, 0, 1) for p in (pair.actual, pair.expected)])
    squared = (gradients**2).sum(axis=0)
    angles = np.arctan2(cv2.blur(squared.imag, (7, 7)), cv2.blur(squared.real, (7, 7))) / 2
    actual, expected = gradients.imag * np.cos(angles) - gradients.real * np.sin(angles)
    return _correlate(actual, expected, pair.leaf)


def _estimate_correction(actual: Plane, expected: Plane, overlap: OverlapMask) -> Transform:
    """Fit a homography to the optical flow, for the perspective and shear that a similarity cannot model."""
    step = max(6, int((cv2.countNonZero(overlap) / 30) ** 0.5))
    points = (np.argwhere(overlap[step // 2 :: step, step // 2 :: step])[:, ::-1] * step + step // 2).astype(np.float32)
    if len(points) < 8:
        return np.eye(3)
    first, second = (cv2.convertScaleAbs(plane, alpha=35, beta=128) for plane in (actual, expected))
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.05)
    moved, _, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points.copy(), winSize=(16, 16), maxLevel=1, criteria=criteria
    )
    correction, _ = cv2.findHomography(points, moved, cv2.RANSAC, 1, maxIters=30)
    return np.eye(3) if correction is None else np.asarray(correction, np.float64)


def _find_mismatches(
    actual: Plane, expected: Plane, overlap: OverlapMask, *, is_camera_fixed: bool
) -> Iterator[OverlapMask]:
    """Yield each connected region that matches far worse than the rest of `overlap`."""
    errors = cv2.blur((actual - expected) ** 2 * overlap, (9, 9))
    errors = errors / (cv2.blur((actual**2 + expected**2) * overlap, (9, 9)) + 0.4)  # About 1 where unrelated.
    typical_error = cv2.mean(np.sqrt(abs(errors)), overlap)[0] ** 2
    threshold = min(0.25 + 3 * typical_error, 0.65)
    min_area = np.interp(typical_error, (0.05, 0.15), _MISMATCH_AREA_RANGE)
    is_mismatch = (errors > threshold).view(np.uint8) & overlap
    if cv2.countNonZero(is_mismatch) < min_area:
        return
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_mismatch)
    boundary = overlap - cv2.erode(overlap, _KERNEL, borderValue=0)
    for label in np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] >= min_area) + 1:
        region = np.asarray(labels == label, np.uint8)
        # After a camera movement, parallax and an augmentation's padding change the periphery.
        if not is_camera_fixed and (region & boundary).any():
            region &= draw_ellipse(region.shape, 0.6)
        if cv2.countNonZero(region) >= min_area:
            yield region


def _measure_residual(first_luma: Plane, second_luma: Plane, region: OverlapMask) -> float:
    """Return the standard deviation of the smoothed difference in `region`, after equalizing exposure."""
    gain = (second_luma.mean() + 1) / (first_luma.mean() + 1)
    return float(cv2.GaussianBlur(gain * first_luma - second_luma, (5, 5), 1)[region > 0].std())


def _matches_when_shifted(actual: Plane, expected: Plane, region: OverlapMask) -> bool:
    """Check whether `region` is one object that parallax or wind displaced by up to `_MAX_PARALLAX` pixels."""
    left, top, width, height = cv2.boundingRect(region)
    box = np.s_[top : top + height, left : left + width]
    padded = np.pad(actual, _MAX_PARALLAX)
    window = padded[top : top + height + 2 * _MAX_PARALLAX, left : left + width + 2 * _MAX_PARALLAX]
    products = cv2.matchTemplate(window, expected[box] * region[box], cv2.TM_CCORR)
    energy = sum(cv2.norm(plane, cv2.NORM_L2SQR, region) for plane in (actual, expected)) / 2
    return bool(products.max() >= _MIN_SHIFTED_CORRELATION * energy)
