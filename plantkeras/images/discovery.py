"""Lists the image files under a directory, ignoring hidden files, system files, thumbnails and camera raw files."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import filetype

from plantkeras.errors import InputError

MAX_FILES = 2_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif", ".avif"}
)
MASK_DIRECTORY, OVERLAY_DIRECTORY = "masks", "overlays"
"""The subdirectories of `measure --out`."""

_IGNORED_NAME = re.compile(
    r"\..*|~\$.*|__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found"
    r"|[_@]*thumb(nail)?s?(\.\w+)?"
    # Previews and raw files, which have a JPEG or TIFF signature.
    r"|.*\.(thm|dng|gpr|nef|nrw|cr2|arw|arq|sr2|srf|pef|srw|3fr|fff|iiq|erf|mef|mos|dcr|dcs|kdc|k25"
    r"|orf|rw2|rwl)",
    re.IGNORECASE,
)
_THUMBNAIL_AFFIX = re.compile(r"^thumb(nail)?[ _-]|[ _.-]thumb(nail)?$", re.IGNORECASE)


def is_ignored_file(name: str) -> bool:
    """Return whether the file or directory `name` is hidden, a system file, a thumbnail or a camera raw file."""
    return bool(_IGNORED_NAME.fullmatch(name))


def make_absolute(path: Path) -> Path:
    """Return `path` as an absolute path with `~` expanded. Symbolic links are resolved only if it contains `..`."""
    path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib's raises on "~$book.xlsx")
    return path.resolve() if ".." in path.parts else path


def list_files(root: Path) -> list[Path]:
    """Return the files under `root` that are not ignored, in the same order on every platform."""
    files = list(islice(_iterate_files(root), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise InputError(f"{root} holds over {MAX_FILES:,} files, which is the limit. Give a smaller directory.")
    return sorted(files, key=lambda path: path.parts)


def filter_image_files(files: Iterable[Path]) -> list[Path]:
    """Return the `files` with an image suffix or signature, except thumbnails of other images.

    A corrupt file with an image suffix is included, so that it is reported.
    """
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES or _has_image_signature(path)]
    stems = {(path.parts[:-1], path.stem) for path in images}

    def is_thumbnail(path: Path) -> bool:
        original = _THUMBNAIL_AFFIX.sub("", path.stem)
        return original != path.stem and (path.parts[:-1], original) in stems

    return [path for path in images if not is_thumbnail(path)]


def _has_image_signature(path: Path) -> bool:
    readable = path.is_file() and os.access(path, os.R_OK)
    return readable and f".{filetype.guess_extension(path)}" in IMAGE_SUFFIXES


def _iterate_files(root: Path) -> Iterator[Path]:
    """Walk `root` breadth-first, visiting each directory once. Symbolic links come last, to prefer real paths."""
    directories, links = deque([root]), deque[Path]()
    visited: set[Path] = set()
    ancestors = {*root.parents, *root.resolve().parents} - {root, root.resolve()}
    while directories or links:
        directory = (directories or links).popleft()
        if (resolved := directory.resolve()) in visited or resolved in ancestors:
            continue
        visited.add(resolved)
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
            if is_ignored_file(entry.name):
                continue
            path = directory / entry.name
            if entry.is_dir(follow_symlinks=False):
                directories.append(path)
            elif entry.is_symlink() and path.is_dir():
                links.append(path)
            else:
                yield path
