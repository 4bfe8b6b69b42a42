"""A table with one row per image, and the lookup of columns by name."""

from dataclasses import dataclass

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.images.discovery import IMAGE_SUFFIXES
from plantkeras.sources.tables.formats.rows import Table
from plantkeras.utils.text import normalize_header

_SUFFIXES = tuple(IMAGE_SUFFIXES)


@dataclass(frozen=True)
class ImageTable(Table):
    """A table in which each row names at most one image. Rows that come from one row of the file share its number."""

    path_column: int
    metadata_columns: frozenset[int] = frozenset()
    """The columns that describe how a reshaped row was recorded, which hold no labels."""


def is_file_name(cell: str) -> bool:
    """Return whether `cell` ends with an image suffix."""
    return cell.rstrip().lower().endswith(_SUFFIXES)


def get_column(table: Table, name: str) -> int:
    """Return the index of the column `name`. Raise `InputError` unless `table` has exactly one."""
    exact = [column for column, other in enumerate(table.header) if other == name]
    if not (columns := exact or table.match_columns({normalize_header(name)})):
        raise InputError(f"{table.name}: {make_unknown_name_error('column', name, table.header)}")
    if len(columns) > 1:
        raise InputError(f'{table.name} has several columns named "{name}". Rename all but one.')
    return columns[0]


def get_columns(table: Table, names: str) -> list[int]:
    """Return the indices for `names`: one heading, or several with commas between them."""
    is_one_column = table.match_columns({normalize_header(names)})
    return [get_column(table, name) for name in ([names] if is_one_column else names.split(","))]
