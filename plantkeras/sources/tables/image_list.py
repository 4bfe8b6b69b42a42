"""Reads a table that lists images, which needs no labels, with every cell as written."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.file_formats import WORKBOOK_SUFFIXES, Row, Table, read_sheets, require_row_width
from plantkeras.sources.tables.format_detection import LabelFormat, identify_format
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.sources.tables.reader import choose_sheet, create_resolver
from plantkeras.sources.tables.schema_inference import find_image_list, infer_path_column
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.text import quote_names


class ImageList(NamedTuple):
    """A table, and the image of each of its rows."""

    table: Table
    """Its header covers every cell that is not blank."""
    path_column: int
    paths: list[Path | None]
    """A missing image is included. None for a row whose path is blank or names a directory."""


def read_image_list(path: Path, options: SourceOptions) -> ImageList:
    """Read the table at `path`.

    Raises:
        InputError: If no column names an image, or the sheet, the column or a row's image is ambiguous.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give images, a directory or a table of images.")
    if identify_format(path) == LabelFormat.BINARY_TABLE:
        raise InputError(f"{path} is a {LabelFormat.BINARY_TABLE}.")
    resolver = create_resolver(options, make_absolute(path).parent)

    def parse_sheet(name: str, rows: list[Row]) -> tuple[Table, int]:
        table = find_image_list(name, rows, resolver, options)
        return table, infer_path_column(table, resolver, options)

    table, column = choose_sheet(path, read_sheets(path, options.sheet), parse_sheet)
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        for row in table.rows:
            require_row_width(table, row)
    return ImageList(_fit_header(table), column, [_resolve_row(table, row, column, resolver) for row in table.rows])


def _fit_header(table: Table) -> Table:
    """Return `table` with a heading for each column that has a cell, and without trailing columns that have neither."""
    width = 1 + max(index for row in table.rows for index, cell in enumerate(row.cells) if cell.strip())
    header = table.header + [f"column {index + 1}" for index in range(len(table.header), width)]
    while len(header) > width and header[-1] == f"column {len(header)}":
        header.pop()
    return replace(table, header=header)


def _resolve_row(table: Table, row: Row, column: int, resolver: ImagePathResolver) -> Path | None:
    if not (name := unescape_cell(row.get_cell(column))).strip():
        return None
    found = resolver.resolve(name, hints=row.cells)
    if len(found) > 1:
        raise InputError(
            f'{table.name}, row {row.number}: "{name}" could be any of {quote_names(found, 3)}. '
            "Write more of its path, or use --photos."
        )
    path = found[0] if found else resolver.join_path(name)
    return None if path.is_dir() else path
