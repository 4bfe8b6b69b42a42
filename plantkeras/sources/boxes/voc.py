"""Parses the boxes of a Pascal VOC XML file."""

from pathlib import Path

from plantkeras.sources.boxes.annotation import BoxAnnotation
from plantkeras.sources.boxes.geometry import RawBox
from plantkeras.sources.tables.formats.annotation_exports import parse_xml


def parse_voc(path: Path) -> list[BoxAnnotation]:
    """Return the `bndbox` and `name` of each `object` in the file at `path`, which annotates one image."""
    root, annotations = parse_xml(path), []
    size = root.findtext("size/height"), root.findtext("size/width")
    for number, element in enumerate(root.iterfind("object"), 1):
        corners = [element.findtext(f"bndbox/{name}", "").strip() for name in ("xmin", "ymin", "xmax", "ymax")]
        box, label = RawBox(corners, "corners", declared_size=size), element.findtext("name", "")
        annotations.append(BoxAnnotation(path, f"object {number}", root.findtext("filename", ""), label, box))
    return annotations
