"""The rows of a survey: each stands for an image that is given directly, or for a table row's image, box or page."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from plantkeras.datasets.manifest import Sample
from plantkeras.errors import InputError
from plantkeras.images.inputs import ImageInput, ImagePart, get_image_path, is_table, list_pages
from plantkeras.sources.boxes.geometry import attach_boxes
from plantkeras.sources.boxes.table_columns import BoxColumns, find_box_columns, read_boxes
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.cells import is_missing_image
from plantkeras.sources.tables.formats.rows import ImageTable, Row
from plantkeras.sources.tables.image_list import read_image_list
from plantkeras.surveys.tables import make_unique_names
from plantkeras.utils.console import log_info
from plantkeras.utils.text import make_match_key, strip_zero_decimal

NO_IMAGE = "the row names no image file"
_FIRST_PAGE_NUMBERS = {"pageindex": 0, "page": 1, "pageno": 1, "pagenumber": 1}


@dataclass(frozen=True, eq=False)
class InputRow:
    """One image and its cells.

    Attributes:
        image: None if the row's path is blank or names a directory.
        cells: The text by column key. Empty for an image that is not from a table.
        has_path_cell: Whether the image's column is named `path`.
        problem: Why `image` must not be read, or "".
    """

    image: ImageInput | None
    cells: dict[str, str] = field(default_factory=dict)
    has_path_cell: bool = False
    problem: str = ""


def read_input_rows(inputs: Iterable[ImageInput], options: SourceOptions) -> tuple[dict[str, str], list[InputRow]]:
    """Return the headings by column key, and the rows, of the images and tables in `inputs`.

    A key is its heading, numbered if that repeats within a table. Columns of several tables are joined by key.
    """
    headings, rows = dict[str, str](), list[InputRow]()
    for each in inputs:
        if not is_table(each):
            rows += map(InputRow, list_pages(each))
            continue
        table, images = read_image_list(Path(get_image_path(each) or "").expanduser(), options)
        samples = [Sample(path=x.path, label="", excluded=x.problem, origin="the row's image") for x in images]
        keys = make_unique_names(table.header)
        headings |= zip(keys, table.header, strict=True)
        has_path_cell = make_match_key(keys[table.path_column]) == "path"
        for row, sample in zip(table.rows, _attach_row_boxes(table, samples, options.boxes), strict=True):
            cells = {key: row.get_cell(index) for index, key in enumerate(keys)}
            rows += (InputRow(image, cells, has_path_cell, why) for image, why in _select_parts(table, row, sample))
    return headings, rows


def _attach_row_boxes(table: ImageTable, samples: list[Sample], box_mode: str | None) -> list[Sample]:
    """Return the `samples` of `table` with their boxes, unless `box_mode` is "ignore" or no row has one."""
    if box_mode == "ignore":
        return samples
    has_box_column = table.has_canonical_cells and "box" in table.header
    columns = BoxColumns([table.header.index("box")], "xywh", []) if has_box_column else find_box_columns(table)
    if not columns or all(table.get_values(column) == {""} for column in columns.values):
        return samples
    if box_mode is None and table.keys[columns.values[0]] in ("x", "left"):
        raise InputError(
            f"{table.name}: {table.quote_columns(columns.values)} could be a box in the image, or describe "
            "a plant or a plot. Give --boxes crop or --boxes ignore."
        )
    log_info(f"{table.name}: each row is cropped to its box in {table.quote_columns(columns.values)}. See --boxes.")
    samples, messages = attach_boxes(samples, read_boxes(table, columns))
    for message in messages:
        log_info(message)
    return samples


def _select_parts(table: ImageTable, row: Row, sample: Sample) -> list[tuple[ImageInput | None, str]]:
    """Return the `image` and `problem` of each `InputRow` for `row`: several only for the pages of a TIFF file."""
    if sample.excluded:
        is_named = not (sample.path.is_dir() or is_missing_image(row.get_cell(table.path_column)))
        return [(sample.path, sample.excluded) if is_named else (None, NO_IMAGE)]
    if sample.box:
        return [(ImagePart(sample.path, box=sample.box), "")]
    pages = list_pages(sample.path)
    columns = table.rank_columns(list(_FIRST_PAGE_NUMBERS)) if len(pages) > 1 else []
    if not columns or not (cell := strip_zero_decimal(row.get_cell(columns[0]).strip())):
        return [(page, "") for page in pages]
    first = _FIRST_PAGE_NUMBERS[table.keys[columns[0]]]
    if page := {str(number): page for number, page in enumerate(pages, first)}.get(cell.lstrip("0") or "0"):
        return [(page, "")]
    return [(sample.path, f'the page "{cell}" is not from {first} to {first + len(pages) - 1}')]
