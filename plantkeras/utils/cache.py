"""Cache entries for sources that are extracted or generated, so that every image has a file path."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from plantkeras.utils.files import PARTIAL_PREFIX, get_cache_directory, remove_path, write_atomically


def ensure_cache_entry(name: str, write: Callable[[Path], None]) -> Path:
    """Return the cache directory `name`. If it is missing, one process creates it atomically by calling `write`."""
    directory = get_cache_directory("sources") / name
    if not directory.is_dir():
        with lock_cache_entry(directory):
            if not directory.is_dir():  # Another process may have written it during the wait.
                with write_atomically(directory) as temporary:
                    temporary.mkdir()
                    write(temporary)
    return directory


@contextmanager
def lock_cache_entry(directory: Path) -> Iterator[None]:
    """Wait for an exclusive lock on `directory`, then delete the temporary files of writers that were killed."""
    with FileLock(directory.with_name(f".{directory.name}.lock")):
        for abandoned in directory.parent.glob(f"{PARTIAL_PREFIX}*-{directory.name}"):
            remove_path(abandoned)
        yield


def compute_digest(content: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of `ascii(content)`, for use as a cache entry's name."""
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
