"""Converts boxes, as annotation files write them, to pixels of the upright image, and checks their bounds."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import Literal, NamedTuple

from plantkeras.datasets.manifest import PixelBox, Sample
from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import read_image_bytes, read_image_size
from plantkeras.utils.parallel import map_in_threads
from plantkeras.utils.text import format_count

type BoxLayout = Literal["corners", "xywh", "center"]
"""The four values of a box: two corners, the top left corner and the size, or the center and the size."""
type Size = tuple[float, float]
"""A height and a width."""

_TOLERANCE_PIXELS, _TOLERANCE_FRACTION = 2, 0.01
"""A box may cross the image's edge by the larger of these, as rounding and 1-based coordinates make it do."""


class RawBox(NamedTuple):
    """A box as its annotation file gives it."""

    values: Sequence[object]
    layout: BoxLayout
    is_normalized: bool = False
    """Whether `values` are fractions of the image's width and height."""
    declared_size: Sequence[object] = ()
    """The height and width that the file gives for the image, if it does."""


def parse_numbers(values: Sequence[object]) -> list[float]:
    """Return `values` as finite numbers, which may have a decimal comma, or [] if any is not one."""
    with suppress(ValueError):
        numbers = [float(unicodedata.normalize("NFKC", str(value)).replace(",", ".")) for value in values]
        return numbers if all(map(isfinite, numbers)) else []
    return []


def attach_boxes(samples: Sequence[Sample], boxes: Sequence[RawBox]) -> tuple[list[Sample], list[str]]:
    """Give each of `samples`, which need an `origin`, its one of `boxes` in pixels. Only image headers are decoded.

    Returns:
        The samples, of which those with an invalid box are excluded, and a note if any image has been resized.
    """
    paths = list(dict.fromkeys(sample.path for sample in samples if not sample.excluded))
    sizes = dict(zip(paths, map_in_threads(_read_size, paths), strict=True))
    resized = []

    def attach_box(sample: Sample, box: RawBox) -> Sample:
        if sample.excluded:
            return sample
        if isinstance(size := sizes[sample.path], ImageDecodeError):
            return replace(sample, excluded=f"{sample.origin}: {size}")
        try:
            pixel_box = _convert_box(box, size)
        except ValueError as error:
            text = " ".join(map(str, box.values)).strip()[:80]
            return replace(sample, excluded=f'{sample.origin}: the box "{text}" {error}. Correct it or remove it')
        if _get_coordinate_size(box, size) not in (size, (1, 1)):
            resized.append(sample.path)
        return replace(sample, box=pixel_box)

    samples = list(map(attach_box, samples, boxes, strict=True))
    if not resized:
        return samples, []
    count = format_count(len(set(resized)), "image")
    return samples, [f"Scaled the boxes of {count} annotated at another resolution, such as {resized[0].name}."]


def _read_size(path: Path) -> tuple[int, int] | ImageDecodeError:
    try:
        return read_image_size(read_image_bytes(path))
    except ImageDecodeError as error:
        return error


def _get_coordinate_size(box: RawBox, size: Size) -> Size:
    """Return the height and width of the image of `size` in the units of `box`."""
    declared = parse_numbers(box.declared_size)
    if box.is_normalized:
        return 1, 1
    return (declared[0], declared[1]) if declared and min(declared) > 0 else size


def _convert_box(box: RawBox, size: tuple[int, int]) -> PixelBox:
    """Return `box` clipped to an image of `size`. Raise `ValueError` with the reason if it is invalid."""
    if len(numbers := parse_numbers(box.values)) != 4:
        raise ValueError("is not four numbers")
    (height, width), (units_y, units_x) = size, _get_coordinate_size(box, size)
    image = f"{width} × {height} pixels"
    if not box.is_normalized and abs(units_y * width / units_x - height) > _get_tolerance(height):
        raise ValueError(f"is for an image of {units_x:g} × {units_y:g}, but the upright image has {image}")
    edges = []
    for first, second, side, units in (*numbers[::2], width, units_x), (*numbers[1::2], height, units_y):
        start = first - second / 2 if box.layout == "center" else first
        start, stop = (each * side / units for each in (start, second if box.layout == "corners" else start + second))
        if min(start, stop) < -_get_tolerance(side) or max(start, stop) > side + _get_tolerance(side):
            raise ValueError(f"is outside its image of {image}")
        edges.append((max(0, round(start)), min(int(side), round(stop))))
    (left, right), (top, bottom) = edges
    if right <= left or bottom <= top:
        raise ValueError(f"covers no pixel of its image of {image}")
    return left, top, right - left, bottom - top


def _get_tolerance(side: float) -> float:
    return max(_TOLERANCE_PIXELS, _TOLERANCE_FRACTION * side)
