"""`plantkeras review`: a local page that labels images and corrects labels, without TensorFlow."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from plantkeras.apps.review.app import create_app, format_train_command
from plantkeras.apps.review.review_table import ReviewTable
from plantkeras.apps.review.saved_records import apply_options, merge_source, read_saved_records
from plantkeras.apps.review.table_conversion import convert_run, convert_table
from plantkeras.apps.server.server import run_server
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.runs import Run
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.review_columns import Record, is_multilabel
from plantkeras.sources.tables.schema_inference import MissingGradeColumnError
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import format_count

OUTPUT_SUFFIX = "-reviewed.csv"


def review(
    source: PathLike,
    *,
    port: int = 8001,
    out: PathLike | None = None,
    photos: PathLike | None = None,
    sheet: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    task: str | None = None,
    label_separator: str | None = None,
    severity_column: str | None = None,
    rename_grade: Mapping[str, str] | None = None,
    keep_healthy: bool = False,
    boxes: str | None = None,
) -> Path:
    """Serve the review page on loopback until Ctrl-C. Neither `source` nor any image is changed.

    Args:
        source: A run, or a table of images with or without labels.
        port: The TCP port. 0 selects a free one.
        out: The CSV file that each change is saved to, and that an earlier review resumes from. The default is
            reviewed.csv in a run, and NAME-reviewed.csv beside a table.
        photos: This and the following parameters are the source options of a table, as in `train`.

    Returns:
        The path of the saved table, which exists once a change has been made.

    Raises:
        InputError: If `source` or `out` is invalid, another process is reviewing it, or the port is in use.
    """
    options = SourceOptions(
        photos=photos,
        sheet=sheet,
        path_column=path_column,
        label_column=label_column,
        task=task,
        label_separator=label_separator,
        severity_column=severity_column,
        rename_grade=rename_grade or {},
        keep_healthy=keep_healthy,
        boxes=boxes,
    )
    path = make_absolute(Path(source))
    run = _open_run(path, options)
    output_path = _choose_output_path(path, run, sheet) if out is None else make_absolute(Path(out))
    if output_path.suffix.lower() != ".csv":
        raise InputError(f"--out must end in .csv, not {output_path.name}.")
    with _lock_table(output_path):
        is_saved_table = output_path == path and out is None
        records = read_saved_records(path) if is_saved_table else _read_records(run or path, options, output_path)
        table = ReviewTable(apply_options(records, options), output_path, options)
        prepared = [sample for sample in read_run_manifest(run).samples if sample.byte_range] if run else []
        log_info(f"{_format_progress(table)} Changes are saved to {output_path}")
        with suppress_native_logs():  # The image decoders write a warning for each malformed file.
            run_server(create_app(table, path.name, prepared), "127.0.0.1", port)
    if output_path.exists():
        log_info(f"{_format_progress(table)} To train: {format_train_command(table)}")
    return output_path


def _open_run(path: Path, options: SourceOptions) -> Run | None:
    """Return the run at `path`, or None if `path` is a file."""
    if path.is_file():
        return None
    if not (Run(path).config_file.is_file() or Run(path).plan_file.is_file()):
        problem = "is not a run directory" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give a run or a table. `plantkeras suggest` lists images in a table.")
    if options != SourceOptions(task=options.task, keep_healthy=options.keep_healthy):
        raise InputError(f"{path} is a run, to which only --task and --keep-healthy apply. Remove the other options.")
    return Run.open(path)


def _choose_output_path(path: Path, run: Run | None, sheet: str | None) -> Path:
    if run:
        return run.reviewed_file
    if path.name.endswith(OUTPUT_SUFFIX) or path == Run(path.parent).reviewed_file:
        with suppress(InputError):  # A table of the user's own may have such a name.
            read_saved_records(path)
            return path
    return path.with_name(path.stem + (f"-{sheet}" if sheet else "") + OUTPUT_SUFFIX)


def _read_records(source: Run | Path, options: SourceOptions, output_path: Path) -> list[Record]:
    """Return the records of `source`, with the edits of any earlier session in `output_path`."""
    saved = read_saved_records(output_path) if output_path.exists() else []
    if is_multilabel(saved):
        options = replace(options, task="multilabel")
    try:
        records = convert_run(source) if isinstance(source, Run) else convert_table(source, options, output_path.parent)
    except MissingGradeColumnError as error:
        raise InputError(f"{error} To enter new grades, omit --severity-column, and press G in the page.") from None
    name = (source.path if isinstance(source, Run) else source).name
    return merge_source(saved, records, output_path, name) if saved else records


@contextmanager
def _lock_table(path: Path) -> Iterator[None]:
    """Lock the table at `path` against other reviews. This also proves that its directory is writable."""
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is reviewing {path}. Use its page, or stop it.") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another file with --out.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # On Windows, filelock deletes it.
            Path(lock.lock_file).unlink()
        lock.release()


def _format_progress(table: ReviewTable) -> str:
    return f"{table.reviewed_count:,} of {format_count(len(table.images), 'image')} reviewed."
