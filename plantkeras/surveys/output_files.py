"""The files of `--out`: one workbook with two sheets, or two CSV files."""

import os
from contextlib import ExitStack
from pathlib import Path

from plantkeras.errors import InputError
from plantkeras.surveys.tables import OutputTable
from plantkeras.utils.csv_io import escape_formula, write_csv
from plantkeras.utils.files import write_atomically
from plantkeras.utils.workbook_io import MAX_CELL_LENGTH, MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, write_workbook


def list_output_files(path: Path, *, has_groups: bool) -> list[Path]:
    """Return the files that `--out path` writes.

    Raises:
        InputError: If `path` has another suffix than .csv or .xlsx, or a file exists or cannot be created.
    """
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"--out {path} must end in .csv or .xlsx.")
    files = [path, path.with_stem(f"{path.stem}-groups")] if has_groups and not _is_workbook(path) else [path]
    for file in files:
        if file.exists(follow_symlinks=False):
            raise InputError(f"{file} already exists. Choose another --out.")
    ancestor = next(parent for parent in path.absolute().parents if parent.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)):
        raise InputError(f"{path} cannot be created: {ancestor} is not a writable directory. Choose another --out.")
    return files


def check_capacity(path: Path, table: OutputTable) -> None:
    """Raise `InputError` if `path` is a workbook, and `table` exceeds a limit of that format."""
    if not _is_workbook(path):
        return
    texts = (cell for row in (table.header, *table.rows) for cell in row if isinstance(cell, str))
    limits = {
        "rows": (len(table.rows) + 1, MAX_SHEET_ROWS),
        "columns": (len(table.header), MAX_SHEET_COLUMNS),
        "characters in a cell": (max(map(len, texts), default=0), MAX_CELL_LENGTH),
    }
    for unit, (size, limit) in limits.items():
        if size > limit:
            raise InputError(f"{path} would have {size:,} {unit}, over a workbook's limit of {limit:,}. Write a .csv.")


def write_tables(path: Path, results: OutputTable, groups: OutputTable | None) -> list[Path]:
    """Write `results` and any `groups` for `--out path`, all or none, and return the files."""
    files = list_output_files(path, has_groups=groups is not None)  # A file may have appeared since the first check.
    tables = {"results": results} | ({} if groups is None else {"groups": groups})
    for table in tables.values():
        check_capacity(path, table)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The files are renamed as `renames` closes, and deleted again if anything fails before that has finished.
    with ExitStack() as rollback:
        with ExitStack() as renames:
            partials = [renames.enter_context(write_atomically(file)) for file in files]
            if _is_workbook(path):
                write_workbook(partials[0], {title: [table.header, *table.rows] for title, table in tables.items()})
            else:
                for partial, table in zip(partials, tables.values(), strict=True):
                    write_csv(partial, table.header, table.rows, escape_formula)
            for file in files:
                try:
                    file.touch(exist_ok=False)  # Unlike a rename, it fails for all but one process.
                except FileExistsError:
                    raise InputError(f"{file} already exists. Choose another --out.") from None
                rollback.callback(file.unlink)
        rollback.pop_all()
    return files


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"
