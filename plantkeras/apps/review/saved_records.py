"""Reads the table that an earlier session saved, and applies the present source and options to it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from plantkeras.apps.review.edits import parse_version
from plantkeras.datasets.manifest import has_review_columns
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.rows import Table, require_row_width
from plantkeras.sources.tables.reader import has_run_split_header
from plantkeras.sources.tables.review_columns import (
    MULTILABEL_TASK,
    VERSION_COLUMN,
    Record,
    has_only_grades,
    is_multilabel,
)
from plantkeras.sources.tables.review_tables import find_review_table
from plantkeras.utils.console import log_info
from plantkeras.utils.csv_io import read_csv, unescape_cell
from plantkeras.utils.text import format_count, normalize_header


def read_saved_records(path: Path) -> list[Record]:
    """Return the records that `review` saved to `path`, which a spreadsheet may have saved again since.

    Raises:
        InputError: If `path` is another kind of file.
    """
    records = read_csv(path) if has_run_split_header(path) else []
    if not records and (table := find_review_table(path)):
        for row in table.rows:
            require_row_width(table, row)
        records = unescape_rows(table)
    if not records or not has_review_columns(list(records[0])):
        raise InputError(f"{path} already exists, and `plantkeras review` did not write it. Choose another --out.")
    return records


def unescape_rows(table: Table) -> list[Record]:
    """Return the records of a `table` that a run or `review` wrote."""
    headings = list[str]()
    for number, heading in enumerate(map(unescape_cell, table.header), 1):  # A user's columns may share a heading.
        headings.append(f"{heading} ({number})" if heading in headings else heading)
    records = [{name: unescape_cell(row.get_cell(i).strip()) for i, name in enumerate(headings)} for row in table.rows]
    return [each | {"task": normalize_header(each["task"])} if "task" in each else each for each in records]


def merge_source(saved: list[Record], source: list[Record], output_path: Path, source_name: str) -> list[Record]:
    """Return the `saved` records with the original labels and grades that `source` has now. Every edit is kept.

    Raises:
        InputError: If `saved` lacks an image of `source`, or took its labels or grades from another column.
    """
    if "original_severity" in source[0] and "original_severity" not in saved[0]:
        saved = add_grade_columns(saved)
    names = [name for name in ("label", "severity") if f"original_{name}" in source[0]]
    saved_records = dict(_index_records(saved))
    missing, differing = list[Record](), list[tuple[Record, Record]]()
    for key, record in _index_records(source):
        if (*key[:2], 1) not in saved_records:
            missing.append(record)
        elif (old := saved_records.get(key)) and any(old[f"original_{name}"] != record[name] for name in names):
            differing.append((old, record))
    # The column that the labels or grades came from is one that `saved` lacks.
    if source[0].keys() - saved[0].keys() - {"task"}:
        missing += (record for _, record in differing)
    if missing:
        raise InputError(
            f"{output_path} is a review of other rows or options than {source_name} has now: it lacks "
            f'{format_count(len(missing), "row")}, such as "{missing[0]["path"]}". To continue that review, give '
            f"{output_path.name} in place of {source_name}. To begin a new one, choose another --out."
        )
    is_label_a_grade = has_only_grades(saved)
    for old, record in differing:
        _update_originals(old, record, names, is_label_a_grade=is_label_a_grade)
    if differing:
        log_info(f"Updated the original label or grade of {format_count(len(differing), 'row')} from {source_name}.")
    return _set_multilabel_task(saved) if is_multilabel(source) else saved


def apply_options(records: list[Record], options: SourceOptions) -> list[Record]:
    """Return `records` with the task of `options`, and with grades if it has a `severity_column`.

    Raises:
        InputError: If the task would discard labels or grades, or the column does not exist.
    """
    if options.task == "multiclass" and is_multilabel(records):
        raise InputError(
            "this review has several labels for each image, so --task multiclass does not apply. Remove it, or begin "
            "a new review of the original table with another --out."
        )
    if options.is_multilabel:
        if has_only_grades(records):
            raise InputError("this review has grades and no labels, so --task multilabel does not apply. Remove it.")
        records = _set_multilabel_task(records)
    if not options.severity_column or "original_severity" in records[0]:
        return records
    headings = {normalize_header(heading): heading for heading in records[0]}
    if not (heading := headings.get(normalize_header(options.severity_column))):
        raise make_unknown_name_error("column", options.severity_column, records[0])
    pairs = zip(add_grade_columns(records), records, strict=True)
    return [new | dict.fromkeys(("severity", "original_severity"), old[heading]) for new, old in pairs]


def add_grade_columns(records: list[Record]) -> list[Record]:
    """Return `records` with empty grades. A column of the user's own that is named `severity` gets a suffix."""
    headings = [
        f"{heading} ({number})" if normalize_header(heading) == "severity" else heading
        for number, heading in enumerate(records[0], 1)
    ]
    grades = {"severity": "", "original_severity": ""}
    return [dict(zip(headings, record.values(), strict=True)) | grades for record in records]


def _set_multilabel_task(records: list[Record]) -> list[Record]:
    return [record | {"task": MULTILABEL_TASK} for record in records]


def _update_originals(saved: Record, source: Record, names: list[str], *, is_label_a_grade: bool) -> None:
    """Copy the columns `names` of `source` to the originals in `saved`, and to its cells that were never edited."""
    has_label_edit = bool(saved["reviewed"].strip()) or saved["label"] != saved["original_label"]
    if not has_label_edit:
        saved |= {"label": source["label"], "excluded": source["excluded"]}
    if "severity" in names and saved["severity"] == saved["original_severity"]:
        has_grade_edit = (
            has_label_edit if is_label_a_grade else parse_version(saved.get(VERSION_COLUMN, ""))["severity"]
        )
        saved["severity"] = saved["severity"] if has_grade_edit else source["severity"]
    saved |= {f"original_{name}": source[name] for name in names}


def _index_records(records: list[Record]) -> Iterator[tuple[tuple[str, str, int], Record]]:
    """Yield each of `records` with its path, its box, and its 1-based number among the records of that image."""
    counts = Counter[tuple[str, str]]()
    for record in records:
        counts[image := (record["path"], record.get("box", ""))] += 1
        yield (*image, counts[image]), record
