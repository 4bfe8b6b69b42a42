"""CSV reading and writing, with reversible escaping against formula injection in spreadsheets."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

from plantkeras.utils.files import write_atomically

type Rows = Iterable[Iterable[object]]
type Escape = Callable[[object], object]

# Spreadsheets evaluate a cell with one of these prefixes as a formula. The apostrophe makes escaping reversible.
_ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def escape_cell(cell: object) -> object:
    """Prefix `cell` with an apostrophe if it is text or a path that a spreadsheet would evaluate."""
    text = str(cell) if isinstance(cell, Path) else cell
    return f"'{text}" if isinstance(text, str) and text.lstrip(" ").startswith(_ESCAPED_PREFIXES) else text


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `escape_cell` added to `cell`, if any."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip(" ").startswith(_ESCAPED_PREFIXES) else cell


def escape_formula(cell: object) -> object:
    """Like `escape_cell`, but irreversible: a signed number, a lone sign and a leading apostrophe stay as written."""
    is_literal = isinstance(cell, str) and re.fullmatch(r"(?s)'.*| *[+-]([\d.,]+([eE][+-]?\d+)?%?)? *", cell)
    return cell if is_literal else escape_cell(cell)


def stream_csv(file: TextIO, rows: Rows, escape: Escape = escape_cell) -> None:
    """Write `rows` to the open `file`, passing every cell through `escape`."""
    csv.writer(file, lineterminator="\n").writerows(map(escape, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Rows, escape: Escape = escape_cell) -> None:
    """Write `header` and `rows` to `path` atomically, as UTF-8, passing every cell through `escape`."""
    with (
        write_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        stream_csv(file, chain([header], rows), escape)


def read_csv(path: Path) -> list[dict[str, str]]:
    """Return the rows that `write_csv` wrote to `path`, as dicts of unescaped cells by column name."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        rows = csv.DictReader(file, restval="")
        return [{key: unescape_cell(cell) for key, cell in row.items() if key is not None} for row in rows]
