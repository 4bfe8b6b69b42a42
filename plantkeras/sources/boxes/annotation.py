"""The record that the COCO, Pascal VOC and YOLO parsers yield."""

from pathlib import Path
from typing import NamedTuple

from plantkeras.sources.boxes.geometry import RawBox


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
