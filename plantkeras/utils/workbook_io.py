"""Workbook cells that keep their type from input to output, and a writer that never creates a formula."""

import io
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from plantkeras.utils.number_formats import format_value
from plantkeras.utils.text import make_printable

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS, MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
_MAX_COLUMN_PIXELS = 400


class TypedCell(str):
    """The text of a workbook's number, date or boolean in full precision, with its `value` and its `number_format`."""

    __slots__ = ("number_format", "value")
    value: Any
    number_format: str


def read_typed_cell(cell: Any) -> str:
    """Return the text of the openpyxl `cell`, as a `TypedCell` unless it is empty or holds a string."""
    if cell.value is None or isinstance(cell.value, str):
        return (cell.value or "").replace("_x000D_", "")  # openpyxl leaves a carriage return escaped.
    typed = TypedCell(format_value(cell.value, cell.number_format))
    typed.value, typed.number_format = cell.value, cell.number_format
    return typed


def round_cell(cell: str) -> str:
    """Return the text of `cell` without the decimals, the day or the year that its number format hides."""
    return format_value(cell.value, cell.number_format, is_rounded=True) if isinstance(cell, TypedCell) else cell


def write_workbook(path: Path, sheets: Mapping[str, Iterable[Sequence[object]]]) -> None:
    """Write an xlsx file to `path`.

    Args:
        path: The output file.
        sheets: The rows of each worksheet by title, header first, within the three `MAX_` limits. A cell is None, a
            number, a `TypedCell` or a string, which is stored as text whatever it contains.
    """
    from openpyxl.styles.numbers import BUILTIN_FORMATS_REVERSE
    from xlsxwriter import Workbook

    workbook = Workbook(content := io.BytesIO(), {"in_memory": True, "nan_inf_to_errors": True, "use_zip64": True})

    @cache
    def get_format(number_format: str) -> Any:
        # By its index, a built-in date format follows the reader's locale.
        return workbook.add_format({"num_format": BUILTIN_FORMATS_REVERSE.get(number_format) or number_format})

    for title, rows in sheets.items():
        sheet = workbook.add_worksheet(title)
        sheet.freeze_panes(1, 0)
        for row_index, cells in enumerate(rows):
            for column_index, cell in enumerate(cells):
                if isinstance(cell, TypedCell):
                    sheet.write(row_index, column_index, cell.value, get_format(cell.number_format))
                elif not isinstance(cell, str):
                    sheet.write(row_index, column_index, cell)
                elif cell:  # With the text format "@", a spreadsheet keeps the cell as text when it is edited.
                    sheet.write_string(row_index, column_index, make_printable(cell), get_format("@"))
        sheet.autofit(_MAX_COLUMN_PIXELS)
    workbook.close()
    path.write_bytes(content.getbuffer())  # XlsxWriter would wrap an OSError in an exception of its own.
