"""Parses the annotation files of COCO, Pascal VOC and YOLO exports."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from plantkeras.datasets.manifest import SPLITS
from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.sources.boxes.geometry import RawBox, parse_numbers
from plantkeras.sources.tables.formats.annotation_exports import parse_json, parse_xml
from plantkeras.sources.tables.formats.rows import decode_text

_LISTED_BOX = re.compile(r"\s(-?\d+),(-?\d+),(-?\d+),(-?\d+),(\d+)(?!\S)")
_MIN_POLYGON_VALUES = 6


class BoxAnnotation(NamedTuple):
    """One labeled box, before its image is located."""

    file: Path
    position: str
    """Where the box is in `file`, such as "line 3"."""
    image_name: str
    """The name that `file` gives, if any. A file that annotates one image is first matched by its own stem."""
    label: str
    box: RawBox
    is_crowd: bool = False
    """Whether `box` encloses many objects, as COCO's `iscrowd` marks it."""


def parse_coco(path: Path) -> Iterator[BoxAnnotation]:
    """Yield the `bbox` and category name of each annotation in the file at `path`."""
    document = parse_json(path.read_bytes(), path)
    try:
        images = {str(image["id"]): image for image in document["images"]}
        for image in document["images"]:
            if (other := images[str(image["id"])]["file_name"]) != (name := image["file_name"]):
                raise InputError(f'{path}: "{name}" and "{other}" both have the id {image["id"]}. Renumber one.')
        names = {str(category["id"]): str(category["name"] or "") for category in document.get("categories", ())}
        for number, entry in enumerate(document.get("annotations", ()), 1):
            position, category = f"annotation {entry.get('id', number)}", str(entry["category_id"])
            if (image := images.get(image_id := str(entry["image_id"]))) is None:
                raise InputError(f'{path}, {position}: image_id {image_id} is not in "images". Export it again.')
            box = RawBox(list(entry.get("bbox") or ()), "xywh", declared_size=(image.get("height"), image.get("width")))
            label = names.get(category, "") if names else category
            yield BoxAnnotation(path, position, str(image["file_name"]), label, box, entry.get("iscrowd") in (1, "1"))
    except KeyError as error:
        raise InputError(f"{path} is not a valid COCO file: an object lacks the key {error}.") from error
    except (AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a valid COCO file ({error}). Export it again.") from error


def parse_voc(path: Path) -> Iterator[BoxAnnotation]:
    """Yield the `bndbox` and `name` of each `object` in the file at `path`, which annotates one image."""
    root = parse_xml(path)
    size = root.findtext("size/height"), root.findtext("size/width")
    for number, element in enumerate(root.iterfind("object"), 1):
        corners = [element.findtext(f"bndbox/{name}", "").strip() for name in ("xmin", "ymin", "xmax", "ymax")]
        box, label = RawBox(corners, "corners", declared_size=size), element.findtext("name", "")
        yield BoxAnnotation(path, f"object {number}", root.findtext("filename", ""), label, box)


def parse_yolo(path: Path, *, has_keypoints: bool) -> Iterator[BoxAnnotation]:
    """Yield the boxes in the label file at `path`.

    A line is `class x_center y_center width height` with an optional confidence, or `class` and the points of a
    polygon, all normalized. In a file for several images, it is `image left,top,right,bottom,class ...` in pixels.
    With `has_keypoints`, further values follow a box, and no line is a polygon.
    """
    for number, line in enumerate(decode_text(path).splitlines() if path.stat().st_size else (), 1):
        if matches := list(_LISTED_BOX.finditer(line)):
            name = line[: matches[0].start()]
            for match in matches:
                yield BoxAnnotation(path, f"line {number}", name, match[5], RawBox(match.groups()[:4], "corners"))
        elif cells := line.split():
            label, values = _normalize_class_id(cells[0]), cells[1:]
            box = RawBox(values[:4] if has_keypoints or len(values) == 5 else values, "center", is_normalized=True)
            if len(points := parse_numbers(box.values)) >= _MIN_POLYGON_VALUES and len(points) % 2 == 0:
                x, y = points[::2], points[1::2]
                box = RawBox((min(x), min(y), max(x), max(y)), "corners", is_normalized=True)
            yield BoxAnnotation(path, f"line {number}", "", label, box)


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
