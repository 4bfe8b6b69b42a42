"""Label parsing for a table row: one label, several labels in one cell, or one-hot columns."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress

from plantkeras.sources.tables.annotation_exports import create_format_error
from plantkeras.sources.tables.file_formats import Row, Table
from plantkeras.sources.tables.schema_inference import parse_one_hot_cell
from plantkeras.utils.text import normalize_header, normalize_text, quote_names

HEALTHY = "healthy"
MULTIPLE_LABELS_REASON = "has the labels"
"""Part of an exclusion reason. split.csv stores it and `merge_repeated_rows` compares it, so it must not change."""

_LIST_START = re.compile(r"""\s*(\[\s*(["'{\[\]]|\d+\s*,)|\{\s*["'])""")
_MISSING_VALUES = {"NA", "N/A", "n/a", "?", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}
_HEALTHY_HEADING = re.compile(
    r".*(healthy|nodisease|nosymptom|asymptomatic|gesund|saudável).*|normal|none|control|saine?|san[oa]|unlabell?ed"
)


def read_labels(row: Row, table: Table, columns: list[int], separator: str | None = None) -> list[str] | None:
    """Read the labels of one row.

    Args:
        row: A row of `table`.
        table: The table.
        columns: The indices of one label column or of several one-hot columns.
        separator: The text between the labels in one cell.

    Returns:
        The labels, which are empty for an all-zero row or an empty list. None if the row is blank or invalid.
    """
    if len(columns) != 1:
        values = {table.header[column]: parse_one_hot_cell(row.get_cell(column)) for column in columns}
        if None in values.values() or not any(row.get_cell(column).strip() for column in columns):
            return None
        return [label for label, is_set in values.items() if is_set]
    label = row.get_cell(columns[0])
    if table.has_canonical_cells:
        return [label] if label.strip() else None
    if is_label_list(label):
        return _parse_list(label, table.name)
    return (read_value(row, columns[0]) and split_labels(label, separator)) or None


def read_value(row: Row, column: int | None) -> str:
    """Return the stripped text of `row` in `column`, or "" for a missing value such as `NA`."""
    text = normalize_text(row.get_cell(column))
    return "" if text in _MISSING_VALUES else text


def read_grade(row: Row, column: int | None) -> str:
    """Like `read_value`, for a column that may be numeric, in which `NaN` is missing too."""
    text = read_value(row, column)
    return "" if text.casefold() in ("nan", "null") else text


def is_label_list(cell: str) -> bool:
    """Return whether `cell` begins like a JSON or Python list, or like an object."""
    return bool(_LIST_START.match(cell))


def split_labels(text: str, separator: str | None) -> list[str]:
    """Return the distinct labels between each `separator` in `text`. A space stands for any run of whitespace."""
    if separator is None:
        return [text]
    parts = text.split(None if separator == " " else separator)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def format_multiple_labels_reason(name: str, labels: Sequence[str]) -> str:
    """Return the reason for excluding the image `name`, which has several `labels`, from a multiclass task."""
    return f'"{name}" {MULTIPLE_LABELS_REASON} {quote_names(labels)}. Give it one'


def is_implicitly_healthy(row: Row, table: Table, columns: list[int]) -> bool:
    """Return whether `row` has an explicit zero in every one-hot column, and none of `columns` means healthy."""
    cells = map(row.get_cell, columns)
    is_all_zero = len(columns) > 1 and all(cell.strip() and parse_one_hot_cell(cell) is False for cell in cells)
    return is_all_zero and not any(_HEALTHY_HEADING.fullmatch(normalize_header(table.header[i])) for i in columns)


def _parse_list(cell: str, table_name: str) -> list[str]:
    """Parse the labels in `cell`: a JSON or Python list, or Label Studio's `{"choices": [...]}`."""
    value = None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(cell.strip())
    if value is None and ":" not in cell:
        return [cell]
    if isinstance(value, dict):
        value = value.get("choices")
    if not isinstance(value, list) or not all(isinstance(label, str | int) for label in value):
        raise create_format_error(table_name, f"nested annotations such as boxes, as in {cell[:60]}")
    return list(dict.fromkeys(map(str, value)))
