"""Tables as rows of text, from delimited text files and workbooks, and their size limits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from plantkeras.datasets.manifest import has_review_columns, has_sample_columns
from plantkeras.errors import InputError, make_unknown_name_error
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

    @property
    def filled_count(self) -> int:
        """The number of cells that are not blank."""
        return sum(bool(cell.strip()) for cell in self.cells)


type Sheets = dict[str, list[Row]]
"""The rows of a file by worksheet title. A text file has the single title "" (empty)."""


@dataclass(frozen=True)
class Table:
    """A header and its data rows. `name` identifies the table in messages."""

    name: str
    header: list[str]
    rows: list[Row]

    @cached_property
    def keys(self) -> list[str]:
        """The normalized heading of each column."""
        return list(map(normalize_header, self.header))

    @property
    def is_run_split(self) -> bool:
        """Whether the table has the columns of a run's split.csv."""
        return has_sample_columns(self.header)

    @cached_property
    def has_canonical_cells(self) -> bool:
        """Whether a run or `review` wrote the table: its cells are escaped, and `excluded` and `task` apply."""
        return self.is_run_split or has_review_columns(self.header)

    def get_cells(self, column: int) -> list[str]:
        return [row.get_cell(column) for row in self.rows]

    def get_values(self, column: int) -> set[str]:
        """Return the distinct match keys of the cells in `column`."""
        return set(map(make_match_key, set(self.get_cells(column))))

    def match_columns(self, headings: Collection[str]) -> list[int]:
        """Return the indices of the columns whose normalized heading is in `headings`, in table order."""
        return [column for column, key in enumerate(self.keys) if key in headings]

    def rank_columns(self, headings: Sequence[str]) -> list[int]:
        """Return the indices of the columns whose normalized heading is in `headings`, in the order of `headings`."""
        return [column for name in headings for column in self.match_columns({name})]

    def get_column(self, name: str) -> int:
        """Return the index of the column `name`. Raise `InputError` unless there is exactly one."""
        exact = [column for column, other in enumerate(self.header) if other == name]
        if not (columns := exact or self.match_columns({normalize_header(name)})):
            raise InputError(f"{self.name}: {make_unknown_name_error('column', name, self.header)}")
        if len(columns) > 1:
            raise InputError(f'{self.name} has several columns named "{name}". Rename all but one.')
        return columns[0]

    def get_columns(self, names: str) -> list[int]:
        """Return the indices for `names`: one heading, or several with commas between them."""
        return list(map(self.get_column, [names] if normalize_header(names) in self.keys else names.split(",")))

    def quote_columns(self, columns: Sequence[int]) -> str:
        """Format the headings of `columns` for a message."""
        return quote_names((self.header[column] for column in columns), 12)


@dataclass(frozen=True)
class ImageTable(Table):
    """A table in which each row names at most one image. Rows that come from one row of the file share its number."""

    path_column: int
    metadata_columns: frozenset[int] = frozenset()
    """The columns that describe how a reshaped row was recorded, which hold no labels."""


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


def read_sheets(path: Path, sheet: str | None = None) -> Sheets:
    """Return the non-blank rows of a text file, or of the worksheet `sheet`, or else of all visible worksheets.

    Each cell is the text that a spreadsheet shows, and a ditto mark is the cell above it.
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
    """Return the text of `path` in its detected encoding. Raise `InputError` for an invalid byte or a binary file."""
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
