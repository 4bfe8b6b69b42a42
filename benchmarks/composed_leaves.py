"""Test images with a known answer, composed from real leaves: recolored leaves, and sheets of several leaves."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.images.codec import RGBImage, decode_image
from plantkeras.segmentation.masks import LEAF, LESION, LabelMask, erode_mask, find_box
from plantkeras.utils.arrays import Mask

WHITE, BLUE = (240, 240, 236), (40, 90, 200)
LESION_COLORS = ((214, 190, 50), (205, 200, 70), (190, 190, 70), (225, 205, 90), (196, 160, 100), (120, 75, 40))
"""Four yellows, tan and brown."""
STATIONERY_COLORS = ((250, 250, 250), (150, 152, 155), (200, 160, 100), (245, 220, 70))
TOUCHING_OVERLAP = 0.003
"""The overlap of two leaves that touch, as a fraction of the area of the second."""


def read_masked_leaves(directory: Path) -> Iterator[tuple[Path, RGBImage, LabelMask]]:
    """Yield each image of `directory`/images with its black, green and red mask from `directory`/masks."""
    for path in sorted((directory / "images").iterdir()):
        colors = decode_image((directory / "masks" / f"{path.stem}.png").read_bytes())
        labels = np.select([colors[..., 0] > 127, colors[..., 1] > 64], [LESION, LEAF]).astype(np.uint8)
        yield path, decode_image(path.read_bytes()), labels


def recolor_leaf(
    pixels: RGBImage, labels: LabelMask, fraction: float, rng: np.random.Generator
) -> tuple[RGBImage, LabelMask]:
    """Give about `fraction` of a leaf one of `LESION_COLORS`, in soft patches that keep its texture."""
    height, width = labels.shape
    cell_count = rng.integers(4, 20)
    noise = cv2.resize(rng.random((cell_count, cell_count), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    is_recolored = (labels == LEAF) & (noise < np.quantile(noise[labels == LEAF], fraction))
    opacity = (cv2.GaussianBlur(is_recolored.astype(np.float32), (0, 0), 1.5) * (labels > 0))[..., None]
    intensity = pixels.sum(2, dtype=np.float32)
    shading = (intensity / np.median(intensity[labels == LEAF])).clip(0.4, 1.6)[..., None] ** 0.4
    recolored = pixels + (shading * rng.choice(LESION_COLORS) - pixels) * opacity
    return recolored.clip(0, 255).astype(np.uint8), np.where(is_recolored, np.uint8(LESION), labels)


def replace_background(pixels: RGBImage, leaf_mask: Mask, color: Sequence[int], rng: np.random.Generator) -> RGBImage:
    """Put the leaves of `leaf_mask` on paper of `color`, with a shadow, uneven light and a color cast."""
    height, width = leaf_mask.shape
    opacity = cv2.blur(erode_mask(leaf_mask, 1).astype(np.float32), (3, 3))[..., None]
    shadow = cv2.blur(np.roll(opacity, rng.integers(-8, 9, 2), (0, 1)), (9, 9))[..., None]
    paper = np.array(color, np.float32) * (1 - np.float32(rng.uniform(0, 0.45)) * shadow)
    light = cv2.resize(rng.uniform(0.85, 1.03, (2, 2)).astype(np.float32), (width, height))[..., None]
    cast = np.float32(1 + rng.uniform(-0.08, 0.08) * np.array([1, 0, -1]) + rng.uniform(-0.02, 0.02, 3))
    image = ((paper + (pixels - paper) * opacity) * light * cast).clip(0, 255).astype(np.uint8)
    return decode_image(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes())


def compose_sheet(
    leaves: Sequence[tuple[RGBImage, Mask]], color: Sequence[int], rng: np.random.Generator
) -> tuple[RGBImage, NDArray[np.uint8]]:
    """Put `leaves` at random angles on paper of `color`, with a ruler, a label and specks.

    Each leaf after the first has a probability of one half of being moved until it overlaps another by a few pixels.

    Returns:
        The image, and for each pixel the position of its leaf in `leaves` plus 1, or 0.
    """
    side = max(max(mask.shape) for _, mask in leaves)
    height = round(max(2 * side, np.sqrt(6 * sum(np.count_nonzero(mask) for _, mask in leaves))))
    width = round(1.4 * height)
    pixels, leaf_ids = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
    margin = side // 5
    for leaf_id, (leaf_pixels, leaf_mask) in enumerate(leaves, 1):
        rotated, mask = _rotate_leaf(leaf_pixels, leaf_mask, rng.uniform(0, 360))
        occupied = leaf_ids > 0
        points = np.argwhere(mask)
        limits = np.array([height, width]) - mask.shape - margin
        positions = rng.uniform(margin, limits, (1000, 2))
        position = next(each for each in positions if not _count_overlap(occupied, mask, each))
        if leaf_id > 1 and rng.random() < 0.5:
            direction = np.argwhere(leaf_ids == rng.integers(1, leaf_id)).mean(0) - points.mean(0) - position
            for _ in range(width):
                if _count_overlap(occupied, mask, position) > TOUCHING_OVERLAP * len(points):
                    break
                position = (position + 3 * direction / np.hypot(*direction)).clip(margin, limits)
        rows, columns = (points + position.astype(int)).T
        pixels[rows, columns], leaf_ids[rows, columns] = rotated[mask], leaf_id
    object_mask = (leaf_ids > 0) | _draw_clutter(pixels, margin, rng)
    return replace_background(pixels, object_mask, color, rng), leaf_ids


def _rotate_leaf(pixels: RGBImage, mask: Mask, angle: float) -> tuple[RGBImage, Mask]:
    """Return `pixels` and `mask` rotated by `angle` degrees, and cropped to the mask."""
    side = round(np.hypot(*mask.shape))
    center = np.array(mask.shape[::-1]) / 2
    transform = cv2.getRotationMatrix2D(center.tolist(), angle, 1)
    transform[:, 2] += side / 2 - center
    rotated_mask = np.greater(cv2.warpAffine(mask.astype(np.float32), transform, (side, side)), 0.5)
    slices = find_box(rotated_mask).slices
    rotated = cv2.warpAffine(pixels, transform, (side, side), flags=cv2.INTER_CUBIC)
    return np.asarray(rotated[slices], np.uint8), rotated_mask[slices]


def _count_overlap(occupied: Mask, mask: Mask, position: NDArray[np.floating]) -> int:
    top, left = position.astype(int)
    return int(np.count_nonzero(occupied[top : top + mask.shape[0], left : left + mask.shape[1]] & mask))


def _draw_clutter(pixels: RGBImage, margin: int, rng: np.random.Generator) -> Mask:
    """Draw a ruler and a label within `margin` of the border of `pixels`, and specks anywhere. Return their mask."""
    height, width = pixels.shape[:2]
    clutter, unit = np.zeros_like(pixels), margin // 5
    ruler_color, label_color = rng.choice(STATIONERY_COLORS, 2).tolist()
    cv2.rectangle(clutter, (margin, unit), (width // 2, 4 * unit), ruler_color, cv2.FILLED)
    for x in range(margin + unit, width // 2, unit):
        cv2.line(clutter, (x, unit), (x, 2 * unit), (20, 20, 20), 2)
    cv2.rectangle(clutter, (margin, height - 4 * unit), (4 * margin, height - unit), label_color, cv2.FILLED)
    cv2.putText(
        clutter, "Plot 12", (margin + unit, height - 2 * unit), cv2.FONT_HERSHEY_SIMPLEX, unit / 20, (20, 20, 90), 2
    )
    for center in rng.integers((width, height), size=(20, 2)).tolist():
        cv2.circle(clutter, center, int(rng.integers(1, unit // 4 + 2)), (90, 80, 30), cv2.FILLED)
    mask = clutter.any(2) & ~pixels.any(2)
    pixels[mask] = clutter[mask]
    return mask
