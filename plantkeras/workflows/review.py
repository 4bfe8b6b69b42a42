"""`plantkeras review`: a local page that labels images and corrects labels, without TensorFlow."""

from collections.abc import Mapping
from pathlib import Path

from plantkeras.apps.review.app import create_app
from plantkeras.apps.review.review_table import ReviewTable
from plantkeras.apps.review.saved_table import choose_output_path, lock_table, read_records
from plantkeras.apps.server.server import run_server
from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.runs import Run
from plantkeras.sources.options import SourceOptions, extract_source_options
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike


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
    options, _ = extract_source_options(locals() | {"rename_grade": rename_grade or {}})
    path = make_absolute(Path(source))
    run = None if path.is_file() else _open_run(path, options)
    output_path = choose_output_path(path, sheet) if out is None else make_absolute(Path(out))
    if output_path.suffix.lower() != ".csv":
        raise InputError(f"--out must end in .csv, not {output_path.name}.")
    with lock_table(output_path):
        table = ReviewTable(read_records(path, options, output_path), output_path, keep_healthy)
        log_info(f"{table.format_progress()} Changes are saved to {output_path}")
        with suppress_native_logs():  # The image decoders write a warning for each malformed file.
            run_server(create_app(table, path, run), "127.0.0.1", port)
    if output_path.exists():
        log_info(f"{table.format_progress()} To train: {table.train_command}")
    return output_path


def _open_run(path: Path, options: SourceOptions) -> Run:
    if not (Run(path).config_file.is_file() or Run(path).plan_file.is_file()):
        problem = "is not a run directory" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give a run or a table. `plantkeras suggest` lists images in a table.")
    if options != SourceOptions(task=options.task, keep_healthy=options.keep_healthy):
        raise InputError(f"{path} is a run, to which only --task and --keep-healthy apply. Remove the other options.")
    return Run.open(path)
