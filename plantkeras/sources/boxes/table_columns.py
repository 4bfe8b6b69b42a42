"""Finds and reads the box columns of a table with one row per box."""

import re
from dataclasses import replace
from typing import NamedTuple

from plantkeras.errors import InputError
from plantkeras.sources.boxes.geometry import BoxLayout, RawBox, parse_numbers
from plantkeras.sources.tables.formats.rows import Row, Table
from plantkeras.utils.text import is_mostly

_WIDTH, _HEIGHT = "w width", "h height"
# The alternative headings of each of the four columns, which may follow `box` or `bbox`.
_LAYOUTS: tuple[tuple[BoxLayout, tuple[str, ...]], ...] = (
    ("corners", ("xmin minx left xtl", "ymin miny top ytl", "xmax maxx right xbr", "ymax maxy bottom ybr")),
    ("corners", ("x1", "y1", "x2", "y2")),
    ("corners", ("x0", "y0", "x1", "y1")),
    ("center", ("xcenter centerx xcentre centrex cx xc", "ycenter centery ycentre centrey cy yc", _WIDTH, _HEIGHT)),
    ("xywh", ("x xmin left x0 x1", "y ymin top y0 y1", _WIDTH, _HEIGHT)),
)
_MAX_NORMALIZED_VALUE = 1.5


class BoxColumns(NamedTuple):
    """The indices of a table's box columns, and how to interpret them."""

    values: list[int]
    """Four columns, or one whose cells hold four numbers."""
    layout: BoxLayout
    image_size: list[int]
    """The columns of the image's height and width, if there are both."""


def find_box_columns(table: Table) -> BoxColumns | None:
    """Return the box columns of `table`, if their headings are the usual ones."""
    for layout, headings in _LAYOUTS:
        if values := _match_headings(table, headings, ("bbox", "box", "")):
            return BoxColumns(values, layout, _find_size_columns(table, values))
    for column in table.match_columns({"bbox", "box", "boundingbox"}):
        boxes = [parse_numbers(_read_values(row, [column])) for row in table.rows]
        if not is_mostly(len(box) == 4 for box in boxes):
            continue
        if all(box[2] > box[0] and box[3] > box[1] for box in boxes if len(box) == 4):
            raise InputError(
                f'{table.name}: "{table.header[column]}" could hold two corners, or a corner and a size. Split it into '
                "the columns xmin,ymin,xmax,ymax or x,y,width,height, or give --boxes ignore."
            )
        return BoxColumns([column], "xywh", _find_size_columns(table, [column]))
    return None


def read_boxes(table: Table, columns: BoxColumns) -> list[RawBox]:
    """Return the box of each row of `table`. They are normalized if most have no value much above 1."""
    boxes = [_read_values(row, columns.values) for row in table.rows]
    maxima = [max(numbers) for numbers in map(parse_numbers, boxes) if numbers]
    is_normalized = bool(maxima) and is_mostly(maximum <= _MAX_NORMALIZED_VALUE for maximum in maxima)
    sizes = ([row.get_cell(column) for column in columns.image_size] for row in table.rows)
    return [RawBox(values, columns.layout, is_normalized, size) for values, size in zip(boxes, sizes, strict=True)]


def _read_values(row: Row, columns: list[int]) -> list[str]:
    cells = [row.get_cell(column).strip() for column in columns]
    return cells if len(cells) > 1 else re.findall(r"[^\s,;\[\]()]+", cells[0])


def _find_size_columns(table: Table, box_columns: list[int]) -> list[int]:
    header = ["" if column in box_columns else heading for column, heading in enumerate(table.header)]
    return _match_headings(replace(table, header=header), (_HEIGHT, _WIDTH), ("image", "img", ""))


def _match_headings(table: Table, headings: tuple[str, ...], prefixes: tuple[str, ...]) -> list[int]:
    """Return a column for each of `headings`, under the first of `prefixes` that they all have, or []."""
    for prefix in prefixes:
        if all(matches := [table.rank_columns([prefix + name for name in names.split()]) for names in headings]):
            return [columns[0] for columns in matches]
    return []
