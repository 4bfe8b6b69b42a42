"""The advice table: a display name and advice for each label, in one or several languages."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from plantkeras.errors import InputError
from plantkeras.predictions import NO_LABELS
from plantkeras.sources.tables.formats.rows import Table, read_sheets, require_row_width
from plantkeras.sources.tables.row_labels import is_healthy_label
from plantkeras.utils.console import log_info
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import make_match_key, normalize_header, normalize_text, quote_names

COLUMNS = ("label", "name", "advice", "language")
ABSTENTION_STATUSES = ("uncertain", "unfamiliar")
"""A row with one of these as its label replaces the page's heading and next steps for that status."""


class AdviceEntry(TypedDict):
    """One row of the table. `language` is empty if the table has none, and `name` or `advice` may be empty."""

    label: str
    name: str
    advice: str
    language: str


def read_advice(path: PathLike | None, classes: Sequence[str], is_multilabel: bool = False) -> list[AdviceEntry]:
    """Return the rows of any table at `path` that apply to `classes`, in order, with labels spelled as in `classes`.

    If `is_multilabel`, a `healthy` row that is no class serves the empty list of labels, unless `none` has a row.
    Rows of other labels, and classes without a row, are logged as warnings.

    Raises:
        InputError: If the table is missing or malformed, repeats a label in one language, or matches no label.
    """
    if path is None:
        return []
    table = _read_table(Path(path).expanduser())
    columns = [next(iter(table.match_columns({name})), None) for name in COLUMNS]
    known_labels = [*ABSTENTION_STATUSES, NO_LABELS, *classes]
    labels_by_key = {make_match_key(label): label for label in known_labels}
    languages_by_key: dict[str, str] = {}
    entries: dict[tuple[str, str], AdviceEntry] = {}
    healthy_entries: dict[tuple[str, str], AdviceEntry] = {}
    unknown_labels = []
    for row in table.rows:
        require_row_width(table, row)
        cell, name, advice, language = (normalize_text(unescape_cell(row.get_cell(column))) for column in columns)
        label = cell if cell in known_labels else labels_by_key.get(make_match_key(cell))
        language = unicodedata.normalize("NFKC", language).removesuffix(".")  # Otherwise a tag is read as a name.
        language = languages_by_key.setdefault(make_match_key(language), language)
        entry = AdviceEntry(label=label or NO_LABELS, name=name, advice=advice, language=language)
        if label is None and is_multilabel and is_healthy_label(cell):
            healthy_entries.setdefault((NO_LABELS, language), entry)
        elif label is None:
            unknown_labels.append(cell)
        elif (label, language) in entries:
            raise InputError(
                f'{table.name}, row {row.number}: the label "{label}" already has a row. '
                "Remove one, or give them different values in a language column."
            )
        else:
            entries[label, language] = entry
    entries |= {key: entry for key, entry in healthy_entries.items() if key not in entries}

    if not entries:
        raise InputError(f"{table.name} has no row for any of the model's classes: {quote_names(classes)}.")
    if unknown_labels:
        log_info(
            f"Warning: {table.name} has labels that the model lacks: {quote_names(dict.fromkeys(unknown_labels))}."
        )
    if missing_labels := sorted(set(classes) - {label for label, _ in entries}):
        log_info(f"Warning: {table.name} has no row for {quote_names(missing_labels)}.")
    return list(entries.values())


def _read_table(path: Path) -> Table:
    """Return the rows below the first row, in any sheet, that has the required headings."""
    if not path.is_file():
        raise InputError(f"the advice table {path} is not a file. Give a CSV, TSV or xlsx file.")
    for rows in read_sheets(path).values():
        for index, row in enumerate(rows):
            if set(map(normalize_header, row.cells)) >= {"label", "name", "advice"}:
                return Table(path.name, row.cells, rows[index + 1 :])
    raise InputError(f"{path} has no header with the columns label, name and advice. The column language is optional.")
