"""Tables as rows of text, from delimited text files and workbooks, and their size limits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from plantkeras.datasets.manifest import has_review_columns, has_sample_columns
from plantkeras.errors import InputError
from plantkeras.sources.tables.formats.delimited_text import parse_text
from plantkeras.sources.tables.formats.workbooks import read_workbook
from plantkeras.utils.text import make_match_key, normalize_header, quote_names

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 200 * 10**6
MAX_ROWS = 1_000_000
MAX_CELLS = 30_000_000
DITTO_MARKS = frozenset((*'"“”„〃\N{DOUBLE PRIME}', "''", '-"-', "-do-", "ditto", "Ditto", "DITTO", "idem", "Idem"))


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


def read_sheets(path: Path, sheet: str | None = None) -> dict[str, list[Row]]:
    """Read a table file. Each cell is the text that a spreadsheet shows, and a ditto mark is the cell above it.

    Args:
        path: A delimited text file or a workbook.
        sheet: The title of the worksheet to read. None reads all visible worksheets.

    Returns:
        The non-blank rows by worksheet title. A text file has the single title "" (empty).
    """
    require_table_size(path)
    if (suffix := path.suffix.lower()) in WORKBOOK_SUFFIXES:
        return read_workbook(path, sheet, MAX_CELLS, partial(_collect_rows, path))
    rows = parse_text(decode_text(path), path, MAX_CELLS, is_plain_text=suffix not in TABLE_SUFFIXES)
    return {"": _collect_rows(path, rows)}


def _collect_rows(path: Path, rows: Iterable[list[str]]) -> list[Row]:
    """Number the `rows` of the file at `path` and drop the blank ones, enforcing `MAX_ROWS` and `MAX_CELLS`."""
    filled, cell_count = list[Row](), 0
    for number, cells in enumerate(rows, 1):
        cell_count += len(cells) or 1
        if len(filled) > MAX_ROWS or cell_count > MAX_CELLS:
            raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Shorten it.")
        if filled and not DITTO_MARKS.isdisjoint(map(str.strip, cells)):
            cells = [filled[-1].get_cell(i) if cell.strip() in DITTO_MARKS else cell for i, cell in enumerate(cells)]
        if any(map(str.strip, cells)):
            filled.append(Row(number, cells))
    return filled


def decode_text(path: Path) -> str:
    """Return the text of the file at `path`, in its detected encoding.

    Raises:
        InputError: If the file is binary, or has a byte that is invalid in that encoding.
    """
    import chardet

    data = path.read_bytes()
    encoding = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, max_bytes=len(data) + 1
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a directory, a zip or a table. Save a table as CSV, TSV or xlsx.")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line} is not valid {encoding} text. Save the file again as UTF-8.") from error
