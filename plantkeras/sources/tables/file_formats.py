"""CSV, TSV, space-delimited and xlsx parsers, which return rows of text."""

import csv
import io
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from plantkeras.datasets.manifest import has_review_columns, has_sample_columns
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.sources.tables.text_lists import is_space_delimited, split_lines
from plantkeras.sources.zip_archive import open_zip
from plantkeras.utils.text import make_match_key, normalize_header, quote_names

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 200 * 10**6
MAX_ROWS = 1_000_000
MAX_CELLS = 30_000_000

_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')

type CellReader = Callable[[Any], str]


class Row(NamedTuple):
    """One non-blank row of a table."""

    number: int
    """The 1-based row number that a spreadsheet shows."""
    cells: list[str]

    def get_cell(self, column: int | None) -> str:
        """Return the text in `column`, or "" if it is None or beyond the end of the row."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """A header and its data rows. `name` identifies the table in messages."""

    name: str
    header: list[str]
    rows: list[Row]

    @property
    def is_run_split(self) -> bool:
        """Whether the table has the columns of a run's split.csv."""
        return has_sample_columns(self.header)

    @property
    def has_canonical_cells(self) -> bool:
        """Whether a run or `review` wrote the table: its cells are escaped, and `excluded` and `task` apply."""
        return self.is_run_split or has_review_columns(self.header)

    def get_values(self, column: int) -> set[str]:
        """Return the distinct match keys of the cells in `column`."""
        return {make_match_key(row.get_cell(column)) for row in self.rows}

    def match_columns(self, headings: Collection[str]) -> list[int]:
        """Return the indices of the columns whose normalized heading is in `headings`, in table order."""
        return [column for column, name in enumerate(self.header) if normalize_header(name) in headings]

    def rank_columns(self, headings: Sequence[str]) -> list[int]:
        """Return the indices of the columns whose normalized heading is in `headings`, in the order of `headings`."""
        return [column for name in headings for column in self.match_columns({name})]

    def quote_columns(self, columns: Sequence[int]) -> str:
        """Format the headings of `columns` for a message."""
        return quote_names((self.header[column] for column in columns), 12)


def require_row_width(table: Table, row: Row) -> None:
    """Raise `InputError` if `row` of the delimited `table` has a cell beyond the header, which shifts its columns."""
    if any(map(str.strip, row.cells[len(table.header) :])):
        raise InputError(
            f"{table.name}, row {row.number} has more cells than the header's {len(table.header)}. "
            "Put quotation marks around a cell that holds the separator."
        )


def require_table_size(path: Path) -> None:
    """Raise `InputError` if the file at `path` exceeds `MAX_TABLE_BYTES`."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over {MAX_TABLE_BYTES // 10**6} MB, the limit for a table. Use part of it.")


def read_sheets(path: Path, sheet: str | None = None, read_cell: CellReader | None = None) -> dict[str, list[Row]]:
    """Read a table file.

    Args:
        path: A delimited text file or a workbook.
        sheet: The title of the worksheet to read. None reads all visible worksheets.
        read_cell: Converts an openpyxl cell to text. The default ignores its number format.

    Returns:
        The non-blank rows by worksheet title. A text file has the single title "" (empty).
    """
    require_table_size(path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _read_workbook(path, sheet, read_cell or _format_cell)
    return {"": _collect_rows(path, _read_text(path))}


def _collect_rows(path: Path, rows: Iterable[list[str]]) -> list[Row]:
    """Number the `rows` of the file at `path` and drop the blank ones, enforcing `MAX_ROWS` and `MAX_CELLS`."""
    filled, cell_count = list[Row](), 0
    for number, cells in enumerate(rows, 1):
        cell_count += len(cells) or 1
        if len(filled) > MAX_ROWS or cell_count > MAX_CELLS:
            raise _create_size_error(path)
        if any(map(str.strip, cells)):
            filled.append(Row(number, cells))
    return filled


def _create_size_error(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Shorten it.")


def decode_text(path: Path) -> str:
    """Return the text of the file at `path`, in its detected encoding."""
    import chardet

    data = path.read_bytes()
    encoding = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, max_bytes=len(data) + 1
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a directory, a zip or a table. Save a table as CSV, TSV or xlsx.")
    return data.decode(encoding, "replace")


def _read_text(path: Path) -> Iterator[list[str]]:
    text = decode_text(path)
    head = text[:100_000]
    separator = max("\t;,|", key=lambda separator: _score_separator(head, separator))
    if text.count(separator) > MAX_CELLS:  # A single such line would exhaust memory while being parsed.
        raise _create_size_error(path)
    lines = head.splitlines()[:200]
    is_plain_text = path.suffix.lower() not in TABLE_SUFFIXES
    has_separator = 2 * _score_separator(head, separator)[0] >= sum(bool(line.strip()) for line in lines)
    if is_space_delimited(lines) or (is_plain_text and not has_separator):
        yield from split_lines(text.splitlines())
        return
    has_padding = f'{separator} "' in text
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=has_padding, strict=True)
    line = 1
    try:
        for cells in reader:
            yield cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotation marks there.") from error


def _score_separator(text: str, separator: str) -> tuple[int, int]:
    """Return how many leading rows of `text` have the most common cell count under `separator`, and that count."""
    rows = islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), 200)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _read_workbook(path: Path, name: str | None, read_cell: CellReader) -> dict[str, list[Row]]:
    import openpyxl

    # openpyxl warns of each style and extension that it does not keep.
    with open_zip(path) as archive, warnings.catch_warnings(action="ignore"):
        try:
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
                sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
                if name:
                    sheets = [s for s in workbook.worksheets if make_match_key(s.title) == make_match_key(name)]
                if name and not sheets:
                    raise make_unknown_name_error("sheet", name, workbook.sheetnames)
                return {each.title: _collect_rows(path, _iterate_rows(each, archive, read_cell)) for each in sheets}
        except (KeyError, SyntaxError, TypeError) as error:
            raise InputError(f"{path} is not a readable workbook ({error}). Save it again as xlsx.") from error


def _iterate_rows(sheet: Any, archive: ZipFile, read_cell: CellReader) -> Iterator[list[str]]:
    """Yield the rows of `sheet`, repeating a vertically merged cell, such as a plant id, in each of its rows."""
    from openpyxl.utils import range_boundaries

    merges = defaultdict(list)
    for reference in _MERGED_RANGE.findall(archive.read(sheet._worksheet_path)):  # Read-only mode omits them.
        column, top, _, bottom = range_boundaries(reference.decode())
        merges[top].append((column - 1, bottom))
    carried: dict[int, tuple[str, int]] = {}
    sheet.reset_dimensions()  # Some programs write incorrect dimensions, which would truncate the sheet.
    for number, cells in enumerate(sheet.rows, 1):
        row = Row(number, list(map(read_cell, cells)))
        carried = {column: merge for column, merge in carried.items() if merge[1] >= number}
        carried |= {column: (row.get_cell(column), bottom) for column, bottom in merges.get(number, ())}
        width = max(len(cells), max(carried, default=-1) + 1)
        yield [carried[column][0] if column in carried else row.get_cell(column) for column in range(width)]


def _format_cell(cell: Any) -> str:
    if isinstance(value := cell.value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
