"""The label mask, the interface of the segmenters that produce one, and operations on binary masks."""

from math import ceil, sqrt
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.utils.arrays import Mask, RGBImage

type LabelMask = NDArray[np.uint8]
"""`BACKGROUND`, `LEAF` or `LESION` for each pixel, with shape (height, width)."""

BACKGROUND, LEAF, LESION = 0, 1, 2
_MAX_KERNEL_RADIUS = 7
"""Above this, a distance transform is faster than a kernel, whose cost grows with its area."""


class Box(NamedTuple):
    """A rectangle of pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index of the box in an image."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def rescale(self, shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Box:
        """Return the smallest box that covers this one after its image is resized from `shape` to `new_shape`."""
        left, top = self.x * new_shape[1] // shape[1], self.y * new_shape[0] // shape[0]
        right = ceil((self.x + self.width) * new_shape[1] / shape[1])
        bottom = ceil((self.y + self.height) * new_shape[0] / shape[0])
        return Box(left, top, right - left, bottom - top)


class SegmentationError(Exception):
    """A segmenter abstains on one image. `reason` omits the path, and `labels` is the unreliable result, if any."""

    def __init__(self, reason: str, labels: LabelMask | None = None) -> None:
        super().__init__(reason)
        self.labels = labels


class Segmenter(Protocol):
    """A thread-safe source of label masks."""

    method: str
    """The name that each measurement reports."""
    aspect_ratio: float | None
    """If set, each leaf of a sheet is framed for the segmenter with this width over height."""

    def segment_image(self, pixels: RGBImage) -> LabelMask:
        """Return the label mask of `pixels`, with the same height and width, and at least one leaf pixel.

        Raises:
            SegmentationError: If the segmenter abstains.
        """


def limit_pixel_count(pixels: RGBImage, max_pixel_count: int) -> RGBImage:
    """Return `pixels` downscaled to about `max_pixel_count` pixels, or unchanged if it has no more."""
    height, width = pixels.shape[:2]
    scale = sqrt(max_pixel_count / (height * width))
    if scale >= 1:
        return pixels
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)


def resize_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """Resize `mask` to the height and width of `shape`, with a bilinearly interpolated outline."""
    if mask.shape == shape[:2]:
        return mask
    return np.greater(cv2.resize(mask.view(np.uint8) * np.uint8(255), (shape[1], shape[0])), 127)


def resize_labels(labels: LabelMask, shape: tuple[int, ...]) -> LabelMask:
    """Resize the label mask `labels` as `resize_mask` does."""
    leaf, lesion = (resize_mask(labels >= value, shape).view(np.uint8) for value in (LEAF, LESION))
    return leaf + lesion


def compute_depth(mask: Mask) -> NDArray[np.float32]:
    """Return the distance from each pixel of `mask` to the nearest false one. The image's border does not count."""
    return np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5), np.float32)


def create_disk(radius: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2), np.uint8)


def erode_mask(mask: Mask, radius: int) -> Mask:
    """Erode `mask` with a disk of `radius` pixels."""
    if radius > _MAX_KERNEL_RADIUS:
        return compute_depth(mask) > radius
    return np.asarray(cv2.erode(mask.view(np.uint8), create_disk(radius))).view(np.bool_)


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Dilate `mask` with a disk of `radius` pixels."""
    return ~erode_mask(~mask, radius)


def open_mask(mask: Mask, radius: int) -> Mask:
    """Remove the parts of `mask` that are narrower than a disk of `radius` pixels."""
    return dilate_mask(erode_mask(mask, radius), radius)


def find_box(mask: Mask, margin: int = 0) -> Box:
    """Return the bounding box of `mask`, enlarged by `margin` pixels as far as the image extends."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    left, top = max(0, x - margin), max(0, y - margin)
    return Box(left, top, min(mask.shape[1], x + width + margin) - left, min(mask.shape[0], y + height + margin) - top)


def find_outlines(mask: Mask) -> list[NDArray[np.int32]]:
    """Return the outer contour of each connected component of `mask`, as (x, y) points of shape (n, 1, 2)."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [np.asarray(contour, np.int32) for contour in contours]


def fill_holes(mask: Mask, min_area: float = 0) -> Mask:
    """Return each component of `mask` whose outline has at least `min_area`, with every region that it encloses."""
    outlines = [outline for outline in find_outlines(mask) if cv2.contourArea(outline) >= min_area]
    return np.asarray(cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines, -1, 1, cv2.FILLED)).view(np.bool_)


def label_components(mask: Mask) -> NDArray[np.int32]:
    """Return an id from 1 for each 8-connected component of `mask`, and 0 elsewhere."""
    return np.asarray(cv2.connectedComponents(mask.view(np.uint8))[1], np.int32)
