"""The file that a review is saved to: its name, its lock, and how a later session resumes from it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from plantkeras.apps.review.edits import parse_version
from plantkeras.apps.review.records import add_annotation_columns, get_annotation_cells, get_image_key, unescape_rows
from plantkeras.apps.review.table_conversion import convert_source
from plantkeras.apps.review.vocabulary import TASKS
from plantkeras.datasets.manifest import has_review_columns
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.runs import Run
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.rows import require_row_width
from plantkeras.sources.tables.reader import has_run_split_header
from plantkeras.sources.tables.review_columns import VERSION_COLUMN, Record, read_task
from plantkeras.sources.tables.review_tables import find_review_table
from plantkeras.utils.console import log_info
from plantkeras.utils.csv_io import read_csv
from plantkeras.utils.text import format_count, normalize_header

OUTPUT_SUFFIX = "-reviewed.csv"
_TASK_CONFLICTS: dict[tuple[str, str | None], str] = {
    ("multilabel", "multiclass"): "several labels for each image",
    ("severity", "multilabel"): "grades and no labels",
}
"""For a review's task and a value of `--task`, what the latter would discard."""


def choose_output_path(source: Path, sheet: str | None) -> Path:
    """Return the default file for a review of the run or table `source`. For a saved table, that is itself."""
    if source.is_dir():
        return Run(source).reviewed_file
    if source.name.endswith(OUTPUT_SUFFIX) or source == Run(source.parent).reviewed_file:
        with suppress(InputError):  # A table of the user's own may have such a name.
            _read_saved_records(source)
            return source
    return source.with_name(source.stem + (f"-{sheet}" if sheet else "") + OUTPUT_SUFFIX)


@contextmanager
def lock_table(path: Path) -> Iterator[None]:
    """Lock the table at `path` against other reviews. This also proves that its directory is writable."""
    try:
        lock = FileLock(lock_path := path.with_name(f".{path.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is reviewing {path}. Use its page, or stop it.") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another file with --out.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows, filelock deletes it.
                lock_path.unlink()


def read_records(source: Path, options: SourceOptions, output_path: Path) -> list[Record]:
    """Return the records of the run or table `source`, with the edits of any earlier session in `output_path`."""
    if not output_path.exists():
        return _apply_options(convert_source(source, options, output_path.parent), options)
    saved = _read_saved_records(output_path)
    if source != output_path:
        task = TASKS[read_task(saved)].cells.get("task", options.task)
        records = convert_source(source, replace(options, task=task), output_path.parent)
        saved = _merge_source(saved, records, output_path, source.name)
    return _apply_options(saved, options)


def _read_saved_records(path: Path) -> list[Record]:
    """Return the records that `review` saved to `path`, which a spreadsheet may have saved again since."""
    records = read_csv(path) if has_run_split_header(path) else []
    if not records and (table := find_review_table(path)):
        for row in table.rows:
            require_row_width(table, row)
        records = unescape_rows(table)
    if not records or not has_review_columns(list(records[0])):
        raise InputError(f"{path} already exists, and `plantkeras review` did not write it. Choose another --out.")
    return records


def _merge_source(saved: list[Record], source: list[Record], output_path: Path, source_name: str) -> list[Record]:
    """Return the `saved` records with the original labels and grades that `source` has now. Every edit is kept."""
    saved = add_annotation_columns(saved, get_annotation_cells(source[0]))
    saved_indices = index_by_key(map(get_image_key, saved))
    missing, differing = list[Record](), list[tuple[Record, Record]]()
    for record in source:
        if (indices := saved_indices.get(get_image_key(record))) is None:
            missing.append(record)
        elif indices:  # The records of one image are paired in order.
            old = saved[indices.pop(0)]
            if get_annotation_cells(record).items() - get_annotation_cells(old, "original_").items():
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
    grade_column = TASKS[read_task(saved)].grade_column
    for old, record in differing:
        _update_originals(old, record, grade_column)
    if differing:
        log_info(f"Updated the original label or grade of {format_count(len(differing), 'row')} from {source_name}.")
    task_cells = TASKS[read_task(source)].cells
    return [{**record, **task_cells} for record in saved]


def _update_originals(saved: Record, source: Record, grade_column: str) -> None:
    """Copy the annotation of `source` to the originals in `saved`, and to its cells that were never edited."""
    has_label_edit = bool(saved["reviewed"].strip()) or saved["label"] != saved["original_label"]
    saved["excluded"] = saved["excluded"] if has_label_edit else source["excluded"]
    for name, cell in get_annotation_cells(source).items():
        has_edit = parse_version(saved.get(VERSION_COLUMN, ""))["severity"] if name == grade_column else has_label_edit
        if not has_edit and saved[name] == saved[f"original_{name}"]:
            saved[name] = cell
        saved[f"original_{name}"] = cell


def _apply_options(records: list[Record], options: SourceOptions) -> list[Record]:
    """Return `records` with the task of `options`, and with the grades in any `severity_column`."""
    task, requested = read_task(records), options.task or (options.label_separator and "multilabel")
    if conflict := _TASK_CONFLICTS.get((task, requested)):
        raise InputError(
            f"this review has {conflict}, so --task {requested} does not apply. Remove it, or begin a new review of "
            "the original table with another --out."
        )
    records = [{**record, **TASKS.get(requested, TASKS[task]).cells} for record in records]
    if not options.severity_column or "original_severity" in records[0]:
        return records
    headings = {normalize_header(heading): heading for heading in records[0]}
    if not (heading := headings.get(normalize_header(options.severity_column))):
        raise make_unknown_name_error("column", options.severity_column, records[0])
    pairs = zip(add_annotation_columns(records, ["severity"]), records, strict=True)
    return [new | dict.fromkeys(("severity", "original_severity"), old[heading]) for new, old in pairs]
