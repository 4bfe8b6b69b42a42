"""The output tables of a survey, in which the user's columns come first and keep their names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from plantkeras.utils.text import make_match_key

type JoinedRow = tuple[Mapping[str, str], Sequence[Any]]
"""The user's cells by column key, and the added cells."""


@dataclass(frozen=True)
class OutputTable:
    """The user's columns, then the added ones.

    Attributes:
        headings: The user's headings by column key.
        added_names: The names of the added columns, which differ from the user's.
        rows: The cells of each row.
    """

    headings: Mapping[str, str]
    added_names: list[str]
    rows: list[list[Any]]

    @property
    def header(self) -> list[str]:
        """The first row of a file."""
        return [*self.headings.values(), *self.added_names]

    def as_dicts(self) -> list[dict[str, Any]]:
        """Return each row by column key, with the user's cells as plain text."""
        keys = [*self.headings, *self.added_names]
        rows = ((str(cell) if isinstance(cell, str) else cell for cell in row) for row in self.rows)
        return [dict(zip(keys, row, strict=True)) for row in rows]


def create_output_table(
    headings: Mapping[str, str], added_names: Iterable[str], prefix: str, rows: Iterable[JoinedRow]
) -> OutputTable:
    """Return the table of `rows`. `prefix` precedes each of `added_names` that is also a key of `headings`."""
    cells = [[*(user_cells.get(key, "") for key in headings), *added_cells] for user_cells, added_cells in rows]
    return OutputTable(headings, make_unique_names(added_names, headings, prefix), cells)


def make_unique_names(names: Iterable[str], reserved: Iterable[str] = (), prefix: str = "") -> list[str]:
    """Return `names`, with `prefix` and then a number added to each that repeats or, in any case, is `reserved`."""
    reserved_keys, unique_names = set(map(make_match_key, reserved)), dict[str, None]()
    for name in names:
        candidates = chain([name, prefix + name], (f"{prefix}{name}_{number}" for number in count(2)))
        unused = (each for each in candidates if each not in unique_names and make_match_key(each) not in reserved_keys)
        unique_names[next(unused)] = None
    return list(unique_names)
