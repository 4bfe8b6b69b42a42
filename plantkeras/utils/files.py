"""The cache directory, atomic writes, directory locks, JSON files and format versions."""

import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from plantkeras.errors import InputError

type PathLike = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"
_PARTIAL_PATTERN = f"{PARTIAL_PREFIX}????????-*"
_LOCK_FILE = ".plantkeras.lock_file"
_ABANDONED_AFTER_SECONDS = 24 * 3600


def get_cache_directory(*parts: str) -> Path:
    """Create and return the subdirectory `parts` of `PLANTKERAS_CACHE`, and delete its abandoned temporary files."""
    import platformdirs

    root = os.environ.get("PLANTKERAS_CACHE") or platformdirs.user_cache_dir("plantkeras")
    directory = Path(root, *parts).expanduser().absolute()
    directory.mkdir(parents=True, exist_ok=True)
    for partial in directory.glob(_PARTIAL_PATTERN):
        with suppress(OSError):  # Its writer has just renamed it, or the cache is read-only.
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                remove_path(partial)
    return directory


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory. On success it is synced to disk and renamed to `target`."""
    partial = target.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(4)}-{target.name}")
    try:
        yield partial
        for path in [partial, *partial.rglob("*")]:
            if path.is_file() and os.access(path, os.W_OK):  # Git syncs its read-only packs itself.
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        partial.replace(target)
    finally:
        remove_path(partial)


@contextmanager
def lock_directory(directory: Path, can_resume: Callable[[], bool]) -> Iterator[None]:
    """Create `directory` and lock it against other processes.

    The lock is released if the process dies. Directories created here are removed again if they stay empty.

    Args:
        directory: The output directory.
        can_resume: Returns whether `directory` holds work to continue. If not, it must be empty.

    Raises:
        InputError: If another process holds the lock, or `directory` has unrelated contents.
    """
    from filelock import FileLock, Timeout

    def check_contents() -> None:
        if not can_resume():
            check_output_path(directory, ignore=(_LOCK_FILE, _PARTIAL_PATTERN))

    lock_file = directory / _LOCK_FILE
    if not lock_file.exists():
        check_contents()  # Never create a lock file in a directory with unrelated contents.
    with ExitStack() as stack:
        for missing in reversed([path for path in (directory, *directory.parents) if not path.exists()]):
            stack.callback(_ignore_os_error, missing.rmdir)
        directory.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(lock_file).acquire(blocking=False))
        except Timeout:
            raise InputError(f"another process is writing to {directory}. Choose another --out.") from None
        stack.callback(_ignore_os_error, lock_file.unlink)  # Runs before the release. On Windows, filelock deletes it.
        check_contents()
        for partial in list(directory.rglob(_PARTIAL_PATTERN)):
            remove_path(partial)
        yield


def _ignore_os_error(action: Callable[[], None]) -> None:
    with suppress(OSError):
        action()


def remove_path(path: Path) -> None:
    """Delete the file or directory tree at `path`, if it exists. A symbolic link is not followed."""
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_output_path(out: PathLike, ignore: tuple[str, ...] = ()) -> Path:
    """Return `out` as a path. Raise `InputError` unless it is absent or holds only names that `ignore` globs."""
    path = Path(out).expanduser()
    if path.exists() and not (path.is_dir() and all(any(map(entry.match, ignore)) for entry in path.iterdir())):
        raise InputError(f"{path} already exists and is not an empty directory. Choose another --out.")
    return path


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`. Raise `InputError` if the file is corrupt."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is corrupt: {error}. Restore it from a backup, or train again.") from None


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` to `path` atomically, as indented JSON without NaN or infinity."""
    with write_atomically(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def has_json_keys(path: Path, *keys: str) -> bool:
    """Return whether `path` is a JSON object with all of `keys`, unlike an unrelated file of the same name."""
    try:
        return read_json(path).keys() >= set(keys)
    except InputError, OSError:
        return False


def check_format_version(path: PathLike, stored_version: int, supported_version: int) -> None:
    """Raise `InputError` if the file or directory at `path` has a later format than this release reads."""
    if stored_version > supported_version:
        raise InputError(f"{path} has format {stored_version}, from a later release. Upgrade plantkeras to open it.")
