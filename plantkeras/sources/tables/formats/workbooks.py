"""The xlsx parser, which returns each cell as the text that a spreadsheet shows."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.sources.directories.zip_archive import open_zip
from plantkeras.utils.text import format_count, make_match_key, quote_names
from plantkeras.utils.workbook_io import MAX_SHEET_COLUMNS, read_typed_cell

_MAX_LISTED_CELLS = 30
_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_ROW, _CELL, _VALUE, _FORMULA, _MERGE = (_NAMESPACE + tag for tag in ("row", "c", "v", "f", "mergeCell"))


class _SheetScan(NamedTuple):
    """What openpyxl's read-only mode omits or fails on, from the XML of one worksheet. Cells are named as in `B2`."""

    merged_ranges: list[str]
    non_finite_cells: list[str]
    formulas: list[tuple[str, str]]
    """The name and the saved value of each cell with a formula."""


def read_workbook[T](
    path: Path, sheet: str | None, max_cells: int, collect_rows: Callable[[Iterator[list[str]]], T]
) -> dict[str, T]:
    """Return `collect_rows(rows)` by title, for the worksheet `sheet` of `path`, or else for all visible ones.

    `max_cells` is the limit for each worksheet, which is checked before any is loaded.
    """
    import openpyxl

    # openpyxl warns of each style and extension that it does not keep.
    with open_zip(path) as archive, warnings.catch_warnings(action="ignore"):
        try:
            members = archive.namelist()
            sheet_members = (name for name in members if re.search(r"sheet[^/]*\.xml$|worksheets/[^/]+$", name))
            scans = {name: _scan_sheet(archive, name, max_cells) for name in sheet_members}
            settings = (archive.read(name) for name in members if name.endswith("workbook.xml"))
            is_recalculated = any(b'fullCalcOnLoad="1"' in xml for xml in settings)
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
                results = {}
                for each in _select_sheets(workbook, sheet):
                    scan = scans.get(each._worksheet_path, _SheetScan([], [], []))
                    _require_cell_values(scan, f'{path.name}, sheet "{each.title}"', is_recalculated)
                    results[each.title] = collect_rows(_iterate_rows(each, scan.merged_ranges))
                return results
        except InputError:
            raise
        except (LookupError, SyntaxError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path} is not a readable workbook ({error}). Save it again as xlsx.") from error


def _select_sheets(workbook: Any, title: str | None) -> list[Any]:
    if not title:
        return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if sheets := [sheet for sheet in workbook.worksheets if make_match_key(sheet.title) == make_match_key(title)]:
        return sheets
    raise make_unknown_name_error("sheet", title, workbook.sheetnames)


def _scan_sheet(archive: ZipFile, member: str, max_cells: int) -> _SheetScan:
    """Scan the worksheet `member`, and enforce the size limits. openpyxl would hold a row of any length in memory."""
    scan, cell_count, row_start = _SheetScan([], [], []), 0, 0
    with archive.open(member) as file:
        for _, element in iterparse(file):
            if element.tag == _CELL:
                cell_count += 1
                if cell_count > max_cells or cell_count - row_start > MAX_SHEET_COLUMNS:
                    part, limit = ("sheet", max_cells) if cell_count > max_cells else ("row", MAX_SHEET_COLUMNS)
                    raise InputError(f"{archive.filename} has a {part} over the limit of {limit:,} cells. Shorten it.")
                name, value = element.get("r", "?"), element.findtext(_VALUE, "")
                is_number = element.get("t", "n") == "n"  # A calculated empty string has the type "str".
                if is_number and value.lstrip("+-").lower() in ("nan", "inf", "infinity"):
                    scan.non_finite_cells.append(name)
                if (value or is_number) and element.find(_FORMULA) is not None:
                    scan.formulas.append((name, value))
            elif element.tag == _ROW:
                row_start = cell_count
                element.clear()
            elif element.tag == _MERGE:
                scan.merged_ranges.append(element.attrib["ref"])
    return scan


def _require_cell_values(scan: _SheetScan, sheet_name: str, is_recalculated: bool) -> None:
    """Raise `InputError` if a cell in `scan` has no value to show. `is_recalculated` means on opening the workbook."""
    if cells := scan.non_finite_cells:
        raise InputError(
            f"{sheet_name} has NaN or infinity, which a workbook cannot hold, in {format_count(len(cells), 'cell')}: "
            f"{quote_names(cells, _MAX_LISTED_CELLS)}. Write empty cells in their place, or export the table as CSV."
        )
    # XlsxWriter saves 0 for every formula, and openpyxl saves no value.
    has_placeholders = is_recalculated and all(value in ("", "0") for _, value in scan.formulas)
    if cells := [name for name, value in scan.formulas if has_placeholders or not value]:
        raise InputError(
            f"{sheet_name} has {format_count(len(cells), 'formula')} with no calculated value: "
            f"{quote_names(cells, _MAX_LISTED_CELLS)}. Open it in a spreadsheet program, recalculate it and save it. "
            "If the table is on another sheet, name that with --sheet."
        )


def _iterate_rows(sheet: Any, merged_ranges: list[str]) -> Iterator[list[str]]:
    """Yield the rows of `sheet`, repeating a vertically merged cell, such as a plant id, in each of its rows."""
    from openpyxl.utils import range_boundaries

    merges = defaultdict(list)
    for column, top, _, bottom in map(range_boundaries, merged_ranges):
        merges[top].append((column - 1, bottom))
    carried: dict[int, tuple[str, int]] = {}
    sheet.reset_dimensions()  # Some programs write incorrect dimensions, which would truncate the sheet.
    for number, row in enumerate(sheet.rows, 1):
        cells = list(map(read_typed_cell, row))
        carried = {column: merge for column, merge in carried.items() if merge[1] >= number}
        carried |= {column: (cells[column], bottom) for column, bottom in merges.get(number, ()) if column < len(cells)}
        cells += [""] * (max(carried, default=-1) + 1 - len(cells))
        for column, (cell, _) in carried.items():
            cells[column] = cell
        yield cells
