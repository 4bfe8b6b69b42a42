"""Label parsing for a table row: one label, several labels in one cell, or one-hot columns."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from plantkeras.sources.tables.cells import DASHES, MISSING_GRADE, MISSING_VALUE, parse_one_hot_cell
from plantkeras.sources.tables.formats.annotation_exports import create_format_error
from plantkeras.sources.tables.formats.rows import Row, Table
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.text import make_match_key, normalize_text, quote_names
from plantkeras.utils.workbook_io import round_cell

HEALTHY = "healthy"
MULTIPLE_LABELS_REASON = "has the labels"
"""Part of an exclusion reason. split.csv stores it and `merge_repeated_rows` compares it, so it must not change."""

_LIST_START = re.compile(r"""\s*(\[\s*(["'{\[\]]|\d+\s*,)|\{\s*["'])""")
_UNLABELED = ("none", "control", "unlabeled", "unlabelled")
_QUALIFIED_HEALTHY = re.compile(
    r"\b(?:no healthy|not|non|un|semi|half|less|partly|partially|mostly|almost|nearly|looking|and|or|but|with)\b"
)
_HEALTHY_SYNONYM = re.compile(
    r"(?:is|leaf|plant|blatt|feuille|hoja|folha|foglia|daun)?"
    r"(?:healthy|normal|asymptomatic|symptomless|uninfected|no(?:visible)?(?:diseases?|symptoms?|infection)"
    r"|(?:disease|symptom)free|(?:non|not)(?:diseased|infected)|gesund(?:es)?|saine?s?|san[oa]s?|saud[aá]vel|sadi[oa]"
    r"|sehat|здоров\w{,2}|健康(?:叶片?)?)(?:leaf|leaves|plants?|blatt)?"
)


def read_labels(row: Row, table: Table, columns: list[int], separator: str | None = None) -> list[str] | None:
    """Return the labels of `row`, from several one-hot `columns`, or from one that has `separator` between labels.

    They are empty for an all-zero row or an empty list, and None if the row is blank or invalid.
    """
    if len(columns) != 1:
        values = {table.header[column]: parse_one_hot_cell(row.get_cell(column)) for column in columns}
        if None in values.values() or not any(row.get_cell(column).strip() for column in columns):
            return None
        return [label for label, is_set in values.items() if is_set]
    label = round_cell(row.get_cell(columns[0]))
    if table.has_canonical_cells:
        return [label] if label.strip() else None
    if is_label_list(label):
        return _parse_list(label, table.name)
    return (read_value(row, columns[0]) and split_labels(label, separator)) or None


def read_value(row: Row, column: int | None) -> str:
    """Return the text that `row` shows in `column`, stripped, or "" for a missing value such as `NA`."""
    text = _read_text(row, column)
    return "" if MISSING_VALUE.fullmatch(text) else text


def read_grade(row: Row, column: int | None, renames: Mapping[str, str] | None = None) -> str:
    """Like `read_value`, for a grade after `renames`. A dash, a dot, `n.d.` and codes such as `-9` are missing too."""
    text = _read_text(row, column)
    renamed = (new.strip() for old, new in (renames or {}).items() if make_match_key(old) == make_match_key(text))
    text = next(renamed, text)
    return "" if MISSING_GRADE.fullmatch(text) else text


def describe_grade_cells(table: Table, column: int | None, renames: Mapping[str, str]) -> list[str]:
    """Return notes on the grades in `column` of `table`: dashes, which may mean zero, and unused `renames`."""
    if column is None:
        return []
    cells = {make_match_key(unescape_cell(_read_text(row, column))) for row in table.rows}
    messages = [
        f'{table.name}: the grade "{dash}" is read as missing. If it means no disease, give --rename-grade="{dash}=0".'
        for dash in sorted(filter(DASHES.fullmatch, cells - set(map(make_match_key, renames))))
    ]
    if unused := [old for old in renames if make_match_key(old) not in cells]:
        messages.append(f"{table.name} has no grade {quote_names(unused)} for --rename-grade.")
    return messages


def _read_text(row: Row, column: int | None) -> str:
    return normalize_text(round_cell(row.get_cell(column)))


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
    """Return whether `row` has an explicit zero in every one-hot column, and none means healthy or unlabeled."""
    cells = map(row.get_cell, columns)
    is_all_zero = len(columns) > 1 and all(cell.strip() and parse_one_hot_cell(cell) is False for cell in cells)
    return is_all_zero and not any(is_healthy_label(table.header[c]) or table.keys[c] in _UNLABELED for c in columns)


def is_healthy_label(label: str) -> bool:
    """Return whether `label` means no disease: `healthy`, `Apple___healthy` or `no symptoms`, but not `unhealthy`."""
    words = re.findall(r"[^\W_]+", make_match_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)))
    if re.search("[+&;|/]", label):
        return False
    is_unqualified = HEALTHY in words and not _QUALIFIED_HEALTHY.search(" ".join(words))
    return is_unqualified or bool(_HEALTHY_SYNONYM.fullmatch("".join(words)))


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
