"""Parses YOLO label files, and the splits in a YOLO dataset's YAML file."""

import re
from pathlib import Path
from typing import Any

import yaml

from plantkeras.datasets.manifest import SPLITS
from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.sources.boxes.annotation import BoxAnnotation
from plantkeras.sources.boxes.geometry import RawBox, parse_numbers
from plantkeras.sources.tables.formats.rows import decode_text

_LISTED_BOX = re.compile(r"\s(-?\d+),(-?\d+),(-?\d+),(-?\d+),(\d+)(?!\S)")
_MIN_POLYGON_VALUES = 6


def parse_yolo(path: Path, *, has_keypoints: bool = False) -> list[BoxAnnotation]:
    """Return the boxes in the label file at `path`.

    A line is `class x_center y_center width height` with an optional confidence, or `class` and the points of a
    polygon, all normalized. In a file for several images, it is `image left,top,right,bottom,class ...` in pixels.

    Args:
        path: A text file.
        has_keypoints: Whether further values follow a box, so that no line is a polygon.
    """
    annotations = []
    for number, line in enumerate(decode_text(path).splitlines() if path.stat().st_size else (), 1):
        if matches := list(_LISTED_BOX.finditer(line)):
            name = line[: matches[0].start()]
            for match in matches:
                box = RawBox(match.groups()[:4], "corners")
                annotations.append(BoxAnnotation(path, f"line {number}", name, match[5], box))
        elif cells := line.split():
            label, values = _normalize_class_id(cells[0]), cells[1:]
            box = RawBox(values[:4] if has_keypoints or len(values) == 5 else values, "center", is_normalized=True)
            if len(points := parse_numbers(box.values)) >= _MIN_POLYGON_VALUES and len(points) % 2 == 0:
                x, y = points[::2], points[1::2]
                box = RawBox((min(x), min(y), max(x), max(y)), "corners", is_normalized=True)
            annotations.append(BoxAnnotation(path, f"line {number}", "", label, box))
    return annotations


def _normalize_class_id(cell: str) -> str:
    """Return `cell` as an integer if it is a whole number in float notation, such as `1.0` or `1.000e+00`."""
    numbers = parse_numbers([cell])
    return str(int(numbers[0])) if numbers and numbers[0].is_integer() else cell


def read_yolo_config(path: Path) -> dict[str, Any]:
    """Return the mapping in the dataset's YAML file at `path`, whose scalars are all strings."""
    try:
        return dict(yaml.load(decode_text(path), yaml.BaseLoader))
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a valid YAML mapping ({error}). Export it again.") from error


def find_split_directories(path: Path, config: dict[str, Any]) -> dict[Path, str]:
    """Return the split of each image directory that `config`, from the YAML file at `path`, names."""
    directories: dict[Path, str] = {}
    root = path.parent.joinpath(*_list_strings(config.get("path")))
    for split in SPLITS:
        for entry in _list_strings(config.get(split)):
            # Roboflow writes ../train/images for a directory beside the file.
            candidates = root / entry, path.parent / entry.removeprefix("../")
            for directory in filter(Path.is_dir, candidates):
                directories.setdefault(make_absolute(directory), split)
    return directories


def _list_strings(value: object) -> list[str]:
    """Return the non-empty strings in `value`, which is one scalar or a list."""
    return [each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str)]
