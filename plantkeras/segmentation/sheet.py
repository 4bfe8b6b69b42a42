"""Detection of each leaf on a scan or a sheet of paper, and its extraction as an image of one leaf."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.segmentation.foreground import NO_LEAF, find_foreground
from plantkeras.segmentation.masks import (
    Box,
    LabelMask,
    SegmentationError,
    compute_depth,
    dilate_mask,
    find_box,
    find_outlines,
    resize_mask,
)
from plantkeras.segmentation.objects import select_leaves
from plantkeras.segmentation.touching_leaves import split_touching_leaves
from plantkeras.utils.arrays import Mask, RGBImage

CROP_MARGIN, FRAME_MARGIN = 0.15, 0.25
"""The margins of a plain crop and of the crop that a frame is taken from, as fractions of the leaf's longer side."""
LEAF_FILL = 0.87
"""The fraction of the width or height of a segmenter's frame that its leaf spans."""
MAX_STRETCH = 1.5
"""The most by which the aspect ratio of a classifier's image may differ from the model's, as a factor."""
VIGNETTING = 0.3
"""The fraction of its brightness that the paper loses across a classifier's image, with its own shading included.

A photograph of one leaf has this falloff, and a small part of a sheet has almost none. Uniform paper shifts the
pooled embedding enough to change one label in ten.
"""


@dataclass(frozen=True)
class Leaf:
    """One leaf of a sheet.

    Attributes:
        box: Its bounding box in the image.
        outline_box: The same box in the masks of the `Foreground`.
        mask: Its pixels within `outline_box`.
    """

    box: Box
    outline_box: Box
    mask: Mask


class Frame(NamedTuple):
    """The `pixels` of one leaf: the `box` of a sheet, after any rigid 2 × 3 `transform`."""

    pixels: RGBImage
    box: Box
    transform: NDArray[np.float64] | None = None

    def map_to_box(self, labels: LabelMask) -> LabelMask:
        """Return `labels`, the label mask of `pixels`, in the coordinates of `box`."""
        if self.transform is None:
            return labels
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(labels, self.transform, self.box[2:], flags=flags), np.uint8)


class Sheet:
    """An image of leaves on a plain background.

    Attributes:
        leaves: The leaves in reading order: by row from the top, and from left to right within a row.

    Raises:
        SegmentationError: If there is no leaf, or the background is not plain.
    """

    def __init__(self, pixels: RGBImage) -> None:
        self._pixels = pixels
        self._foreground = find_foreground(pixels)
        regions, leaves = split_touching_leaves(self._foreground.leaf_mask), []
        for region_id in select_leaves(regions, self._foreground.green_mask):
            box = find_box(mask := regions == region_id)
            leaves.append(Leaf(box.rescale(regions.shape, pixels.shape), box, mask[box.slices].copy()))
        if not leaves:
            raise SegmentationError(NO_LEAF)
        self.leaves = _sort_in_reading_order(leaves)

    def _crop_leaf(self, leaf: Leaf, margin: float) -> tuple[RGBImage, Box]:
        """Return `leaf` at full resolution, with every other object painted like the background, and the crop's box.

        `margin` is a fraction of the leaf's longer side, and ends at the image's border.
        """
        foreground, shape = self._foreground, self._foreground.leaf_mask.shape
        own_mask = np.zeros(shape, bool)
        own_mask[leaf.outline_box.slices] = leaf.mask
        outline_box = find_box(own_mask, round(margin * max(leaf.mask.shape)))
        box, slices = outline_box.rescale(shape, self._pixels.shape), outline_box.slices
        own_mask, other_mask = own_mask[slices], foreground.leaf_mask[slices] & ~own_mask[slices]

        # The leaf keeps its own edge, and the paper its texture.
        is_paper = compute_depth(foreground.clear_mask[slices]) > 3
        is_kept = own_mask | ((is_paper | dilate_mask(own_mask, 2)) & ~dilate_mask(other_mask, 3))
        size = box.width, box.height
        opacity = cv2.resize(cv2.blur(is_kept.astype(np.float32), (3, 3)), size)
        paper = foreground.background.render_surface(box, self._pixels.shape)
        return np.asarray(cv2.blendLinear(self._pixels[box.slices], paper, opacity, 1 - opacity), np.uint8), box

    def frame_leaf(self, leaf: Leaf, aspect_ratio: float) -> RGBImage:
        """Return `leaf` alone at full resolution, for a classifier: tightly cropped, white-balanced and vignetted.

        `aspect_ratio` is the model's width over its height. Above 1, the leaf is rotated to horizontal.
        """
        crop, box = self._crop_leaf(leaf, FRAME_MARGIN)
        transform, size = _fit_frame(leaf, box, aspect_ratio, fill=1, max_stretch=MAX_STRETCH)
        framed = cv2.warpAffine(crop, transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        mask_transform = np.column_stack([transform[:, :2], transform @ (leaf.box.x - box.x, leaf.box.y - box.y, 1)])
        mask = resize_mask(leaf.mask, (leaf.box.height, leaf.box.width)).astype(np.float32)
        leaf_opacity = cv2.blur(cv2.warpAffine(mask, mask_transform, size), (3, 3))

        background = self._foreground.background
        intensity = background.render_surface(leaf.box, self._pixels.shape).sum(2)
        added_falloff = max(0.0, VIGNETTING - int(np.ptp(intensity)) / max(int(intensity.max()), 1))
        x, y = (np.linspace(-1, 1, side, dtype=np.float32) for side in size)
        gain = 1 - added_falloff * (1 - leaf_opacity) * (y[:, np.newaxis] ** 2 + x**2) / 2
        return np.rint(background.balance_white(np.asarray(framed, np.uint8)) * gain[..., np.newaxis]).astype(np.uint8)

    def create_frame(self, leaf: Leaf, aspect_ratio: float | None) -> Frame:
        """Return `leaf` alone at full resolution, for a segmenter: centered with a margin, in its own colors.

        With an `aspect_ratio` as in `frame_leaf`, the frame has exactly that shape. Without, it is a plain crop.
        """
        if aspect_ratio is None:
            return Frame(*self._crop_leaf(leaf, CROP_MARGIN))
        crop, box = self._crop_leaf(leaf, FRAME_MARGIN)
        transform, size = _fit_frame(leaf, box, aspect_ratio, fill=LEAF_FILL, max_stretch=1)
        paper_color = self._foreground.background.render_surface(leaf.box, self._pixels.shape).mean((0, 1)).tolist()
        framed = cv2.warpAffine(crop, transform, size, flags=cv2.INTER_CUBIC, borderValue=paper_color)
        return Frame(np.asarray(framed, np.uint8), box, transform)


def _fit_frame(
    leaf: Leaf, box: Box, aspect_ratio: float, *, fill: float, max_stretch: float
) -> tuple[NDArray[np.float64], list[int]]:
    """Return the rigid 2 × 3 transform from `box` to a frame that is centered on `leaf`, and its width and height.

    The leaf spans the fraction `fill` of one side. The other side shrinks toward the leaf from `aspect_ratio`,
    by at most the factor `max_stretch`.
    """
    points = np.concatenate(find_outlines(resize_mask(leaf.mask, (leaf.box.height, leaf.box.width))))[:, 0]
    points += leaf.box.x - box.x, leaf.box.y - box.y
    moments = cv2.moments(leaf.mask.view(np.uint8))
    angle = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2 if aspect_ratio > 1 else 0
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])

    rotated = points @ rotation.T
    leaf_size, proportions = np.ptp(rotated, axis=0) + 1, np.array([aspect_ratio, 1])
    size = np.ceil(np.maximum(leaf_size, (leaf_size / proportions).max() * proportions / max_stretch) / fill)
    offset = np.round(size / 2 - (rotated.min(0) + rotated.max(0)) / 2)
    return np.column_stack([rotation, offset]), size.astype(int).tolist()


def _sort_in_reading_order(leaves: list[Leaf]) -> list[Leaf]:
    """Sort `leaves` by row, then by x. A row holds the leaves whose centers are above the bottom of its first."""
    rows: list[list[Leaf]] = []
    for leaf in sorted(leaves, key=lambda leaf: 2 * leaf.box.y + leaf.box.height):
        if not rows or leaf.box.y + leaf.box.height / 2 > rows[-1][0].box.y + rows[-1][0].box.height:
            rows.append([])
        rows[-1].append(leaf)
    return [leaf for row in rows for leaf in sorted(row, key=lambda leaf: 2 * leaf.box.x + leaf.box.width)]
