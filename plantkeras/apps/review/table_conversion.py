"""Converts a run or any label table to the records of a review table, which have one layout for every source."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from plantkeras.apps.review.saved_records import unescape_rows
from plantkeras.datasets.manifest import Sample, format_box, has_review_columns, replace_labels
from plantkeras.errors import InputError
from plantkeras.runs import Run
from plantkeras.sources.boxes.geometry import attach_boxes
from plantkeras.sources.boxes.table_columns import read_boxes
from plantkeras.sources.dispatch import read_sources
from plantkeras.sources.labels.interpretation import interpret_labels
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.repeated_rows import merge_repeated_rows
from plantkeras.sources.tables.formats.detection import BOX_FORMATS, identify_format
from plantkeras.sources.tables.formats.rows import Row, Table
from plantkeras.sources.tables.image_table import ImageTable
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.sources.tables.reader import (
    SourceContent,
    choose_sheet,
    create_resolver,
    has_run_split_header,
    read_rows,
)
from plantkeras.sources.tables.review_columns import (
    EXCLUSION_REASON,
    MULTILABEL_TASK,
    REVIEWED,
    SEVERITY_TASK,
    VERSION_COLUMN,
    Record,
    format_path_cell,
    parse_probability_headings,
)
from plantkeras.sources.tables.review_tables import restrict_options
from plantkeras.sources.tables.row_images import RowImage, match_images
from plantkeras.sources.tables.row_labels import MULTIPLE_LABELS_REASON, read_grade, read_labels
from plantkeras.sources.tables.schema_inference import Columns, find_columns, find_image_list
from plantkeras.utils.csv_io import read_csv, unescape_cell
from plantkeras.utils.text import normalize_header

_SUGGESTION_COLUMNS = ("suggested_label", "suggested_severity")
_RESERVED_HEADINGS = ("path", "label", "task", "box", "excluded", "original_label", "original_severity", "reviewed")


def convert_run(run: Run) -> list[Record]:
    """Return the rows of the split.csv of `run`, with the suggestions and scores of any label_issues.csv."""
    records = read_csv(run.split_file)
    if run.label_issues_file.is_file():
        issues = {(issue["path"], issue.get("box", "")): issue for issue in read_csv(run.label_issues_file)}
        for record in records:
            issue = issues.get((record["path"], record.get("box", "")), {})
            record |= {name: issue.get(name, "") for name in ("suggested_label", "score")}
    return _add_review_columns(records, has_grades="severity" in records[0])


def convert_table(path: Path, options: SourceOptions, directory: Path) -> list[Record]:
    """Return the rows of a label table, each with the label that `train` would read from it.

    The columns of paths, labels and grades are replaced by `path`, `label` and `severity`. All others are kept.

    Args:
        path: The absolute path of the table.
        options: How to read it.
        directory: Where the records will be saved, which their paths are relative to.

    Raises:
        InputError: If the table is not a valid source, unless it merely has no label yet.
    """
    if (label_format := identify_format(path)) in BOX_FORMATS:
        raise InputError(f"{path} is in the {label_format} format, not a table. Train on it, then review the run.")
    options = restrict_options(path, options, is_only_source=True)
    resolver = create_resolver(options, path.parent)
    if has_run_split_header(path) and not options.has_table_options:
        return _convert_own_records(read_csv(path), resolver, directory)

    def parse_sheet(name: str, rows: list[Row]) -> tuple[ImageTable, Columns]:
        table = find_image_list(name, rows, resolver, options)
        columns = find_columns(table, _apply_suggested_task(table, options), requires_labels=False)
        return table, replace(columns, labels=columns.labels or table.match_columns({"label"}))

    table, columns = choose_sheet(path, read_rows(path, options.sheet), parse_sheet)
    if table.has_canonical_cells:
        return _convert_own_records(unescape_rows(table), resolver, directory)

    images = match_images(table, resolver, path.stem, columns)
    samples, task = _read_samples(path, table, columns, images, _apply_suggested_task(table, options))
    if columns.box:  # The reader attaches none to an unlabeled row.
        unboxed = [replace(sample, excluded="") for sample in samples]
        boxed, _ = attach_boxes(unboxed, read_boxes(table, columns.box))
        samples = [replace(sample, box=other.box) for sample, other in zip(samples, boxed, strict=True)]
    has_grades = columns.severity is not None
    replaced = {columns.path, columns.severity, *columns.labels}
    width = max(len(table.header), *(len(row.cells) for row in table.rows))
    if _is_suggestion_table(table):
        replaced.update(table.match_columns({"task"}))
    other_headings = _name_other_columns(table, [i for i in range(width) if i not in replaced], has_grades=has_grades)
    records = []
    for row, sample, image in zip(table.rows, samples, images, strict=True):
        # An ambiguous or missing file keeps its cell, for the user to correct.
        path_cell = row.get_cell(columns.path) if image.problem else format_path_cell(image.path, directory)
        record = {"path": path_cell, "label": sample.label}
        record |= ({"severity": sample.severity} if has_grades else {}) | ({"task": task} if task else {})
        record |= {"box": format_box(sample.box)} if columns.box else {}
        record |= {heading: row.get_cell(column) for column, heading in other_headings.items()}
        record |= {name: unescape_cell(record[name].strip()) for name in _SUGGESTION_COLUMNS if name in record}
        # Without its reason, the saved row would lose its several labels, or would stand for its whole image.
        keeps_reason = MULTIPLE_LABELS_REASON in sample.excluded or (columns.box and not sample.box)
        # A file with the row's literal path may be another row's image.
        record["excluded"] = sample.excluded if keeps_reason else image.problem if image.path.is_file() else ""
        records.append(record)
    return _add_review_columns(records, has_grades=has_grades)


def _convert_own_records(records: list[Record], resolver: ImagePathResolver, directory: Path) -> list[Record]:
    """Convert the `records` of a split.csv or of an earlier review, whose state they keep."""
    for record in records:
        if len(found := resolver.resolve(record["path"])) == 1:
            record["path"] = format_path_cell(found[0], directory)
    if has_review_columns(list(records[0])):
        return records
    return _add_review_columns(records, has_grades="severity" in records[0])


def _add_review_columns(records: list[Record], *, has_grades: bool) -> list[Record]:
    names = ("label", "severity") if has_grades else ("label",)
    return [
        record
        | {f"original_{name}": record[name] for name in names}
        | {"reviewed": REVIEWED if record["excluded"] == EXCLUSION_REASON else ""}
        for record in records
    ]


def _is_suggestion_table(table: Table) -> bool:
    class_names = parse_probability_headings(table.header, is_grade=False)
    return "label" in table.header and ("suggested_label" in table.header or bool(class_names))


def _apply_suggested_task(table: Table, options: SourceOptions) -> SourceOptions:
    """Return `options` with the task and the grades of the model, if `suggest` wrote `table`."""
    if not _is_suggestion_table(table):
        return options
    tasks = {normalize_header(row.get_cell(column)) for column in table.match_columns({"task"}) for row in table.rows}
    task = next((each for each in (MULTILABEL_TASK, SEVERITY_TASK) if each in tasks), "")
    if task == MULTILABEL_TASK:
        options = replace(options, task=options.task or task)
    if task == SEVERITY_TASK:
        options = replace(options, label_column=options.label_column or "none")
    has_grades = "severity" in table.header and (task == SEVERITY_TASK or "suggested_severity" in table.header)
    return replace(options, severity_column=options.severity_column or "severity") if has_grades else options


def _read_samples(
    path: Path, table: ImageTable, columns: Columns, images: list[RowImage], options: SourceOptions
) -> tuple[list[Sample], str]:
    """Return a sample for each row of `table`, and the value of the column `task`."""
    has_only_grades = columns.labels == [columns.severity]
    grades = [read_grade(row, columns.severity, options.rename_grade) for row in table.rows]
    # `read_sources` rejects a table whose labels, or whose grades, are all yet to be entered.
    has_labels = any(read_labels(row, table, columns.labels) is not None for row in table.rows)
    if not (any(grades) if has_only_grades else has_labels):
        samples = [Sample(path=each.path, label="", severity=grade) for each, grade in zip(images, grades, strict=True)]
    else:
        options = options if any(grades) else replace(options, severity_column=None)
        contents, options = read_sources([path], options, False)
        samples = contents[0].manifest.samples if has_only_grades else _interpret_rows(contents, options)
    return samples, SEVERITY_TASK if has_only_grades else MULTILABEL_TASK if options.is_multilabel else ""


def _interpret_rows(contents: list[SourceContent], options: SourceOptions) -> list[Sample]:
    """Return each row of `contents` with the labels that `train` reads from it, or from all the rows of its image."""
    manifest, join_labels = interpret_labels(contents, options, has_only_grades=False)
    if not join_labels:
        return manifest.samples
    merged = {(each.path, each.box): each for each in merge_repeated_rows(manifest, join_labels=True).samples}
    return [
        each if each.excluded else replace_labels(each, merged[each.path, each.box].class_names)
        for each in manifest.samples
    ]


def _name_other_columns(table: Table, columns: Iterable[int], *, has_grades: bool) -> dict[int, str]:
    """Return a distinct heading for each of `columns`. One that a review table reserves gets a numeric suffix."""
    reserved = set(map(normalize_header, [*_RESERVED_HEADINGS, VERSION_COLUMN, *(["severity"] if has_grades else [])]))
    headings: dict[int, str] = {}
    for column in columns:
        heading = table.header[column] if column < len(table.header) else f"column {column + 1}"
        while normalize_header(heading) in reserved or heading in headings.values():
            heading = f"{heading} ({column + 1})"
        headings[column] = heading
    return headings
