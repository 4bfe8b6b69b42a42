"""Reads a table that lists images, which needs no labels, with every cell as written."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.detection import LabelFormat, identify_format
from plantkeras.sources.tables.formats.rows import WORKBOOK_SUFFIXES, ImageTable, Row, read_sheets, require_row_width
from plantkeras.sources.tables.reader import choose_sheet, create_resolver
from plantkeras.sources.tables.row_images import RowImage, match_images
from plantkeras.sources.tables.schema_inference import find_image_list
from plantkeras.utils.text import quote_names

_MAX_QUOTED_NAMES = 100


class ImageList(NamedTuple):
    """A table, and the image of each of its rows."""

    table: ImageTable
    """Its header covers every cell that is not blank."""
    images: list[RowImage]


def read_image_list(path: Path, options: SourceOptions) -> ImageList:
    """Read the table at `path`. Raise `InputError` if it names no image, or a sheet, column or image is ambiguous."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give images, a directory or a table of images.")
    if identify_format(path) == LabelFormat.BINARY_TABLE:
        raise InputError(f"{path} is a {LabelFormat.BINARY_TABLE}.")
    resolver = create_resolver(options, make_absolute(path).parent)
    parse_sheet = partial(find_image_list, resolver=resolver, options=options)
    table = choose_sheet(path, read_sheets(path, options.sheet), parse_sheet)
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        for row in table.rows:
            require_row_width(table, row)
    images = match_images(table, resolver, path.stem)
    _require_unambiguous_images(table, images)
    return ImageList(_fit_header(table), images)


def _require_unambiguous_images(table: ImageTable, images: list[RowImage]) -> None:
    """Raise one `InputError` for all the rows of `table` whose `images` have several candidates."""
    ambiguous: dict[str, tuple[Row, RowImage]] = {}
    for row, image in zip(table.rows, images, strict=True):
        if len(image.candidates) > 1:
            ambiguous.setdefault(row.get_cell(table.path_column), (row, image))
    if ambiguous:
        row, image = next(iter(ambiguous.values()))
        raise InputError(
            f"{table.name}: several images fit {quote_names(ambiguous, _MAX_QUOTED_NAMES)}. That of row {row.number} "
            f"could be any of {quote_names(image.candidates, 3)}. Write more of each path, add a column with the name "
            "of each image's directory, or give one directory with --photos."
        )


def _fit_header(table: ImageTable) -> ImageTable:
    """Return `table` with a heading for each column that has a cell, and without trailing columns that have neither."""
    width = 1 + max(index for row in table.rows for index, cell in enumerate(row.cells) if cell.strip())
    header = table.header + [f"column {index + 1}" for index in range(len(table.header), width)]
    while len(header) > width and header[-1] == f"column {len(header)}":
        header.pop()
    return replace(table, header=header)
