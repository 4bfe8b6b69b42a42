"""Converts a run or any label table to the records of a review table."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from plantkeras.apps.review.records import ANNOTATION_COLUMNS, get_image_key, make_unique_headings, unescape_rows
from plantkeras.datasets.manifest import REVIEW_COLUMNS, format_box, has_review_columns
from plantkeras.errors import InputError
from plantkeras.runs import Run
from plantkeras.sources.loader import read_row_samples
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables import reader
from plantkeras.sources.tables.formats.detection import BOX_FORMATS, identify_format
from plantkeras.sources.tables.formats.rows import ImageTable
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.sources.tables.review_columns import EXCLUSION_REASON, REVIEWED, Record, format_path_cell
from plantkeras.sources.tables.review_tables import restrict_options
from plantkeras.sources.tables.row_images import match_images
from plantkeras.sources.tables.row_labels import MULTIPLE_LABELS_REASON
from plantkeras.sources.tables.schema_inference import MissingGradeColumnError, find_columns
from plantkeras.utils.csv_io import read_csv, unescape_cell
from plantkeras.utils.text import normalize_header

_SUGGESTION_COLUMNS = ("suggested_label", "suggested_severity")
_GRADE_COLUMNS = {"severity", "suggested_severity"}
_RESERVED_HEADINGS = {"path", "task", "box", "excluded", *REVIEW_COLUMNS} - {"suggested_label", "score"}
_TASK_OPTIONS: dict[str, dict[str, Any]] = {
    "multilabel": {"task": "multilabel"},
    "severity": {"label_column": "none", "severity_column": "severity"},
}
"""The source options that each value of a suggestion table's column `task` stands for."""


def convert_source(source: Path, options: SourceOptions, directory: Path) -> list[Record]:
    """Return the records of the run or table at the absolute path `source`, for a table in `directory`.

    Raises:
        InputError: If it is not a valid source for `train`, unless it merely has no label yet.
    """
    if source.is_dir():
        return _convert_run(Run(source))
    if (label_format := identify_format(source)) in BOX_FORMATS:
        raise InputError(f"{source} is in the {label_format} format, not a table. Train on it, then review the run.")
    options = restrict_options(source, options, is_only_source=True)
    resolver = reader.create_resolver(options, source.parent)
    if reader.has_run_split_header(source) and not options.has_table_options:
        return _convert_own_records(read_csv(source), resolver, directory)
    try:
        sheets = reader.read_rows(source, options.sheet)
        table, _ = reader.parse_table(source, sheets, options, resolver, requires_labels=False)
    except MissingGradeColumnError as error:
        raise InputError(f"{error} To enter new grades, omit --severity-column, and press G in the page.") from None
    if table.has_canonical_cells:
        return _convert_own_records(unescape_rows(table), resolver, directory)
    return _convert_table(source, table, options, resolver, directory)


def _convert_run(run: Run) -> list[Record]:
    """Return the rows of the split.csv of `run`, with the suggestions and scores of any label_issues.csv."""
    records = read_csv(run.split_file)
    if run.label_issues_file.is_file():
        issues = {get_image_key(issue): issue for issue in read_csv(run.label_issues_file)}
        for record in records:
            issue = issues.get(get_image_key(record), {})
            record |= {name: issue.get(name, "") for name in ("suggested_label", "score")}
    return list(map(_add_review_columns, records))


def _convert_own_records(records: list[Record], resolver: ImagePathResolver, directory: Path) -> list[Record]:
    """Convert the `records` of a split.csv or of an earlier review, whose state they keep."""
    for record in records:
        if len(found := resolver.resolve(record["path"])) == 1:
            record["path"] = format_path_cell(found[0], directory)
    return records if has_review_columns(list(records[0])) else list(map(_add_review_columns, records))


def _convert_table(
    path: Path, table: ImageTable, options: SourceOptions, resolver: ImagePathResolver, directory: Path
) -> list[Record]:
    """Replace the columns of paths, labels and grades in `table` by what `train` reads from them. Keep all others."""
    is_suggested = any(heading == "suggested_label" or heading.startswith("p(") for heading in table.header)
    task_columns = table.match_columns({"task"}) if is_suggested else []
    options = _apply_suggested_options(options, table, task_columns)
    columns = find_columns(table, options, requires_labels=False)
    columns = replace(columns, labels=columns.labels or table.match_columns({"label"}))
    images = match_images(table, resolver, path.stem, columns)
    samples, task = read_row_samples(path, options, table, columns, images)

    annotation_columns = ("label",) if columns.severity is None else ANNOTATION_COLUMNS
    replaced = {columns.path, columns.severity, *columns.labels, *task_columns}
    extra_headings = (f"column {i + 1}" for i in range(len(table.header), max(len(row.cells) for row in table.rows)))
    headings = make_unique_headings([*table.header, *extra_headings], (*_RESERVED_HEADINGS, *annotation_columns))
    records = []
    for row, sample, image in zip(table.rows, samples, images, strict=True):
        # An ambiguous or missing file keeps its cell, for the user to correct.
        record = {"path": row.get_cell(columns.path) if image.problem else format_path_cell(image.path, directory)}
        record |= {name: getattr(sample, name) for name in annotation_columns}
        record |= ({"task": task} if task else {}) | ({"box": format_box(sample.box)} if columns.box else {})
        record |= {heading: row.get_cell(column) for column, heading in enumerate(headings) if column not in replaced}
        record |= {name: unescape_cell(record[name].strip()) for name in _SUGGESTION_COLUMNS if name in record}
        # Without its reason, the saved row would lose its several labels, or would stand for its whole image.
        keeps_reason = MULTIPLE_LABELS_REASON in sample.excluded or (columns.box and not sample.box)
        # A file with the row's literal path may be another row's image.
        record["excluded"] = sample.excluded if keeps_reason else image.problem if image.path.is_file() else ""
        records.append(_add_review_columns(record, annotation_columns))
    return records


def _apply_suggested_options(options: SourceOptions, table: ImageTable, task_columns: list[int]) -> SourceOptions:
    """Return `options` with the task and the grades of the model whose suggestions `table` may hold, as defaults."""
    defaults: dict[str, Any] = {"severity_column": "severity"} if _GRADE_COLUMNS.issubset(table.header) else {}
    for cell in {row.get_cell(column) for row in table.rows for column in task_columns}:
        defaults |= _TASK_OPTIONS.get(normalize_header(cell), {})
    return replace(options, **{name: getattr(options, name) or value for name, value in defaults.items()})


def _add_review_columns(record: Record, annotation_columns: Iterable[str] = ANNOTATION_COLUMNS) -> Record:
    originals = {f"original_{name}": record[name] for name in annotation_columns if name in record}
    return record | originals | {"reviewed": REVIEWED if record["excluded"] == EXCLUSION_REASON else ""}
