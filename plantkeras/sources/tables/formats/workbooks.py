"""The xlsx parser, which returns each cell as the text that a spreadsheet shows."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.sources.directories.zip_archive import open_zip
from plantkeras.utils.text import format_count, make_match_key, quote_names
from plantkeras.utils.workbook_io import MAX_SHEET_COLUMNS, read_typed_cell

_CHUNK_BYTES = 2**22
_MAX_ROW_BYTES = 2**26
_MAX_LISTED_CELLS = 30
_PREFIX = rb"(?:\w+:)?"
_CELL_START = re.compile(rb"<%bc[\s/>]" % _PREFIX)
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA_END = re.compile(rb"<(?:/%bf>|%bf\s[^<>]*/>)\s*<(?:%bv>([^<]*)<|%bv\s*/>|/%bc>)" % ((_PREFIX,) * 5))
_NON_FINITE_VALUE = re.compile(rb"v>[+-]?(?i:nan|inf|infinity)<")
_CELL_TAG = re.compile(rb'(?s).*<%bc[\s>](?:[^<>]*?\br="(?P<name>\w+)")?' % _PREFIX)


@dataclass
class _SheetScan:
    """What openpyxl's read-only mode omits or fails on, from the XML of one worksheet. Cells are named as in `B2`."""

    cell_count: int = 0
    merged_ranges: list[bytes] = field(default_factory=list)
    non_finite_cells: list[str] = field(default_factory=list)
    uncalculated_cells: list[str] = field(default_factory=list)
    zero_formula_cells: list[str] = field(default_factory=list)
    has_nonzero_formula: bool = False


def read_workbook[T](
    path: Path, sheet: str | None, max_cells: int, collect_rows: Callable[[Iterator[list[str]]], T]
) -> dict[str, T]:
    """Read the workbook at `path`.

    Args:
        path: An xlsx or xlsm file.
        sheet: The title of the worksheet to read. None reads all visible worksheets.
        max_cells: The limit for each worksheet, which is checked before any is parsed.
        collect_rows: Consumes the rows of one worksheet.

    Returns:
        The result of `collect_rows` by worksheet title.
    """
    import openpyxl

    # openpyxl warns of each style and extension that it does not keep.
    with open_zip(path) as archive, warnings.catch_warnings(action="ignore"):
        scans, is_recalculated = defaultdict[str, _SheetScan](_SheetScan), False
        for name in archive.namelist():
            if re.search(r"sheet[^/]*\.xml$|worksheets/[^/]+$", name):
                with archive.open(name) as file:
                    scans[name] = _scan_sheet(file, path, max_cells)
            elif name.endswith("workbook.xml"):
                is_recalculated = b'fullCalcOnLoad="1"' in archive.read(name)
        try:
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
                results = {}
                for each in _select_sheets(workbook, sheet):
                    scan = scans[each._worksheet_path]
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


def _read_row_blocks(file: IO[bytes], path: Path) -> Iterator[bytes]:
    """Yield the worksheet XML in `file`, in blocks of whole rows. openpyxl would hold a row of any length in memory."""
    pending = b""
    while chunk := file.read(_CHUNK_BYTES):
        pending += chunk
        last_row_start = max(0, pending.rfind(b"<row "), pending.rfind(b"row>"), pending.rfind(b":row "))
        yield pending[:last_row_start]
        pending = pending[last_row_start:]
        if len(pending) > _MAX_ROW_BYTES or len(_CELL_START.findall(pending)) > MAX_SHEET_COLUMNS:
            raise InputError(
                f"{path} has a row over the limit of {MAX_SHEET_COLUMNS:,} cells or {_MAX_ROW_BYTES // 2**20} MiB. "
                "Write one row for each image."
            )
    yield pending


def _scan_sheet(file: IO[bytes], path: Path, max_cells: int) -> _SheetScan:
    scan = _SheetScan()
    for xml in _read_row_blocks(file, path):
        scan.merged_ranges += _MERGED_RANGE.findall(xml)
        scan.cell_count += len(_CELL_START.findall(xml))
        if scan.cell_count > max_cells:
            raise InputError(f"{path} has a sheet over the limit of {max_cells:,} cells. Shorten it.")
        for match in _NON_FINITE_VALUE.finditer(xml):
            name, is_number = _locate_cell(xml, match.start())
            scan.non_finite_cells += [name] * is_number
        for match in _FORMULA_END.finditer(xml):
            if not match[1]:  # A calculated empty string has the type "str".
                name, is_number = _locate_cell(xml, match.start())
                scan.uncalculated_cells += [name] * is_number
            elif match[1] != b"0":
                scan.has_nonzero_formula = True
            elif not scan.has_nonzero_formula:
                scan.zero_formula_cells.append(_locate_cell(xml, match.start())[0])
    return scan


def _locate_cell(xml: bytes, offset: int) -> tuple[str, bool]:
    """Return the name of the cell at `offset` in `xml`, and whether its type is the default one, a number."""
    tag = _CELL_TAG.match(xml, 0, offset)
    attributes = xml[xml.rfind(b"<", 0, tag.end()) : offset].partition(b">")[0] if tag else b""
    return tag["name"].decode() if tag and tag["name"] else "?", not re.search(rb'\bt="(?!n")', attributes)


def _require_cell_values(scan: _SheetScan, sheet_name: str, is_recalculated: bool) -> None:
    """Raise `InputError` if a cell in `scan` has no value to show. `is_recalculated` means on opening the workbook."""
    if cells := scan.non_finite_cells:
        raise InputError(
            f"{sheet_name} has NaN or infinity, which a workbook cannot hold, in {format_count(len(cells), 'cell')}: "
            f"{quote_names(cells, _MAX_LISTED_CELLS)}. Write empty cells in their place, or export the table as CSV."
        )
    # XlsxWriter saves 0 for every formula, and openpyxl saves no value.
    has_placeholders = is_recalculated and not scan.has_nonzero_formula
    if cells := scan.uncalculated_cells + (scan.zero_formula_cells if has_placeholders else []):
        raise InputError(
            f"{sheet_name} has {format_count(len(cells), 'formula')} with no calculated value: "
            f"{quote_names(cells, _MAX_LISTED_CELLS)}. Open it in a spreadsheet program, recalculate it and save it. "
            "If the table is on another sheet, name that with --sheet."
        )


def _iterate_rows(sheet: Any, merged_ranges: list[bytes]) -> Iterator[list[str]]:
    """Yield the rows of `sheet`, repeating a vertically merged cell, such as a plant id, in each of its rows."""
    from openpyxl.utils import range_boundaries

    merges = defaultdict(list)
    for reference in merged_ranges:
        column, top, _, bottom = range_boundaries(reference.decode())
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
