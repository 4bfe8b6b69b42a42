"""The record of one measurement."""

from dataclasses import dataclass
from typing import Any

from plantkeras.predictions import format_leaf_name
from plantkeras.segmentation.masks import Box
from plantkeras.utils.text import format_count

MEASURED_FIELDS = ("percent_diseased", "leaf_pixels", "lesion_count")


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """The diseased area of the leaves in one image, or of one of them. The numbers are None if no leaf was found.

    Attributes:
        path: The image's path. None for an array or encoded bytes.
        page_index: The page of a TIFF file with several, from 0.
        percent_diseased: The lesions' area as a percentage of `leaf_pixels`, from 0 to 100.
        leaf_pixels: The leaf's area, lesions included, in pixels of the original image.
        lesion_count: The number of separate lesions.
        status: `ok`, `unfamiliar` if the segmenter abstains, or `error` if the image cannot be read.
        method: The segmenter's name.
        reason: The cause of a status other than `ok`.
        per_leaf: Whether each leaf was measured separately.
        leaf_index: The leaf's position in reading order, from 0.
        box: The leaf's x, y, width and height in the upright image.
        mask: The path of the image's label mask, if it was written.
        overlay: The path of the image's overlay, if it was written.
    """

    path: str | None = None
    page_index: int | None = None
    percent_diseased: float | None = None
    leaf_pixels: int | None = None
    lesion_count: int | None = None
    status: str
    method: str
    reason: str | None = None
    per_leaf: bool = False
    leaf_index: int | None = None
    box: Box | None = None
    mask: str | None = None
    overlay: str | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `measure --json` prints."""
        content = {name: getattr(self, name) for name in ("path", *MEASURED_FIELDS, "status", "method")}
        if self.page_index is not None:
            content["page_index"] = self.page_index
        if self.per_leaf:
            content |= {"leaf_index": self.leaf_index, "box": self.box and list(self.box)}
        return content | {name: value for name in ("reason", "mask", "overlay") if (value := getattr(self, name))}

    def __str__(self) -> str:
        name = format_leaf_name(self.path, self.leaf_index, self.page_index)
        if self.lesion_count is None:
            return f"{name}: {self.status} ({self.reason})"
        lesions, reason = format_count(self.lesion_count, "lesion"), f" ({self.reason})" if self.reason else ""
        return f"{name}: {self.percent_diseased:.1f}% diseased by {self.method}, {lesions}, {self.status}{reason}"
