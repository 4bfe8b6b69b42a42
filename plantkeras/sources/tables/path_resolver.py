"""Image path resolution: matches the path, id or URL in a table cell to image files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain
from operator import eq
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from plantkeras.datasets.split_names import parse_split_name
from plantkeras.images.discovery import IMAGE_SUFFIXES, filter_image_files, list_files, make_absolute
from plantkeras.utils.text import make_match_key, strip_zero_decimal

_URL = re.compile(r"\s*(?:[a-z][a-z\d+]+://|/data/(?:upload|local-files)/)", re.IGNORECASE)
_QUERY_PATH = re.compile(r"[?&](?:d|media_file)=([^&]+)")  # Of Label Studio and KoboToolbox.
# Label Studio makes an uploaded name unique with a prefix, or in early versions with a suffix.
_UPLOAD_AFFIXES = (
    re.compile(r"^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}-|^[\da-f]{8}-"),
    re.compile(r"_[^\W_]{7}(?=\.\w+$)"),
)
_RESERVED_CHARACTER = re.compile(r'[?<>:*|"]')
_ROOT = "/"
_DERIVED_DIRECTORIES = frozenset({"masks", "overlays"})
"""Their files, such as those of `measure --out`, have the names of the images that they were made from."""

type Directories = tuple[str, ...]
"""The match keys of nested directories, from the outermost."""


class _Entry(NamedTuple):
    directories: Directories
    path: Path


class Match(NamedTuple):
    """An image that fits a cell."""

    path: Path
    directories: Directories
    """Those between the resolver's directory and the image."""
    written: Directories
    """Those in the cell."""
    is_renamed: bool
    """Whether the cell has another extension, or the name before or after a server sanitized it."""

    @property
    def unmatched(self) -> Directories:
        """The leading directories of the cell that the image is not in."""
        return self.written[: max(0, len(self.written) - len(self.directories))]


def is_url(cell: str) -> bool:
    """Return whether `cell` is a URL, or the path of one of Label Studio's."""
    return bool(_URL.match(cell))


def has_separator(cell: str) -> bool:
    """Return whether `cell` is a path, and not a bare file name."""
    return "/" in cell or "\\" in cell


def split_path(cell: str) -> tuple[Directories, str]:
    """Return the match keys of the directories and of the file name in `cell`."""
    parts = [part for part in make_match_key(cell).replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return tuple(parts[:-1]), strip_zero_decimal(parts[-1]) if parts else ""


def prefer_same_depth(matches: list[Match]) -> list[Match]:
    """Return the `matches` whose directories are all written in the cell, or else all of them."""
    return [match for match in matches if match.directories == match.written] or matches


class ImagePathResolver:
    """Finds images below `directory`, ignoring path separators, case and file extensions."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def join_path(self, cell: str) -> Path:
        """Return the absolute path that `cell` literally names, which may not exist."""
        return make_absolute(self.directory / cell.replace("\0", ""))

    def find_literal(self, cell: str) -> Path | None:
        """Return the file that `cell` names as it is written, if there is one."""
        return next(filter(Path.is_file, map(self.join_path, (cell, cell.strip().replace("\\", "/")))), None)

    def resolve(self, cell: str, hints: Collection[str] = ()) -> list[Path]:
        """Resolve one cell on its own. For the rows of a table, use `row_images.match_images`.

        Args:
            cell: A path, a file name, a stem or a URL.
            hints: Labels and split names. Among equal file names, those in a directory with such a name rank first.

        Returns:
            All best-ranked matches. Several mean that `cell` is ambiguous.
        """
        if path := self.find_literal(cell):
            return [path]
        matches = prefer_same_depth(self.search(cell))
        hint_keys = {parse_split_name(hint) or make_match_key(hint) for hint in hints}
        counts = [len(hint_keys & {parse_split_name(name) or name for name in each.directories}) for each in matches]
        best_count = max(counts, default=0)
        return [match.path for match, count in zip(matches, counts, strict=True) if count == best_count]

    def search(self, cell: str) -> list[Match]:
        """Return the images that fit `cell` equally well, at any depth."""
        if not is_url(cell):
            return self._search_path(cell) or (self._search_path(unquote(cell)) if "%" in cell else [])
        path = unquote(query[1] if (query := _QUERY_PATH.search(cell)) else cell.partition("?")[0])
        if matches := self._search_path(path):
            return matches
        # The directories of a URL are the server's, so the file name alone may match.
        (written, name), is_upload = split_path(path), "/upload/" in path
        if written[-1:] in self._directory_suffixes and not is_upload:
            return []
        if matches := self._search_path(name):
            return [match._replace(written=(*written, *match.directories)) for match in matches]
        names = (name, *(affix.sub("", name) for affix in _UPLOAD_AFFIXES if is_upload))
        entries = next(filter(None, map(self._by_stored_name.get, names)), [])
        return [Match(entry.path, entry.directories, (), is_renamed=True) for entry in entries]

    def _search_path(self, cell: str) -> list[Match]:
        written, name = split_path(cell)
        if has_separator(cell) and (literal := self.find_literal(cell)):
            return [Match(literal, written or (".",), written or (".",), is_renamed=False)]
        stem, _, extension = name.rpartition(".")
        converted = [stem] if f".{extension}" in IMAGE_SUFFIXES else []
        for key in chain([name], _iterate_sanitized_names(name), converted):
            entries = [entry for entry in self._list_candidates(key, written) if self._fits_directories(written, entry)]
            exact = [e for e in entries if key in (make_match_key(e.path.name), make_match_key(e.path.stem))]
            if entries := exact or (entries if key == name else []):
                break
        # The image is missing from a directory outside `directory`, which was not moved here.
        if entries and len(written) > len(entries[0].directories) and self._has_other_directory(cell, entries):
            return []
        return [Match(entry.path, entry.directories, written, key != name) for entry in entries]

    def _list_candidates(self, name: str, written: Directories) -> list[_Entry]:
        """Return a superset of the entries called `name` that fit `written`, without scanning those of every plot."""
        entries = self._by_name.get(name, [])
        if not written or len(entries) < 2:
            return entries
        if (index := self._suffix_indices.get(name)) is None:
            index = self._suffix_indices[name] = {}
            for entry in entries:
                directories = (_ROOT, *entry.directories)
                for start in range(len(directories)):
                    index.setdefault(directories[start:], []).append(entry)
        suffixes = written, *((_ROOT, *written[start + 1 :]) for start in range(len(written)))
        return [entry for suffix in suffixes for entry in index.get(suffix, ())]

    def _fits_directories(self, written: Directories, entry: _Entry) -> bool:
        """Return whether `entry` is in the directory that fits `written` best: scab/1.jpg is not rust/1.jpg."""
        if not all(map(eq, reversed(written), reversed(entry.directories), strict=False)):
            return False
        if len(written) > len(entry.directories):
            return written[-len(entry.directories) - 1 :] not in self._directory_suffixes
        if not written:
            return _DERIVED_DIRECTORIES.isdisjoint(entry.directories[-1:])
        return written == entry.directories or written not in self._directories

    def _has_other_directory(self, cell: str, entries: list[_Entry]) -> bool:
        """Return whether the directory that `cell` literally names holds images, and none of `entries`."""
        parent = self.join_path(cell.strip().replace("\\", "/")).parent
        if not parent.is_dir() or any(parent.samefile(entry.path.parent) for entry in entries):
            return False
        return any(path.suffix.lower() in IMAGE_SUFFIXES for path in parent.glob("*"))

    @cached_property
    def directory_names(self) -> set[str]:
        """The match key of each directory that has images at any depth."""
        return set(chain.from_iterable(self._directories))

    @cached_property
    def _directories(self) -> set[Directories]:
        return {entry.directories for entry in self._entries}

    @cached_property
    def _directory_suffixes(self) -> set[Directories]:
        return {names[start:] for names in self._directories for start in range(len(names))}

    @cached_property
    def _suffix_indices(self) -> dict[str, dict[Directories, list[_Entry]]]:
        """For each recurring name that was looked up, its entries by each suffix of their directories from `_ROOT`."""
        return {}

    @cached_property
    def _by_stored_name(self) -> dict[str, list[_Entry]]:
        entries = defaultdict(list)
        for entry in self._entries:
            if self._fits_directories((), entry):
                entries[_make_stored_name(make_match_key(entry.path.name))].append(entry)
        return entries

    @cached_property
    def _by_name(self) -> dict[str, list[_Entry]]:
        entries = defaultdict(list)
        for entry in self._entries:
            stem = make_match_key(entry.path.stem)
            # A spreadsheet converts the id 007 to 7.
            for name in {make_match_key(entry.path.name), stem, re.sub(r"^0+(?=\d+$)", "", stem)}:
                entries[name].append(entry)
        return entries

    @cached_property
    def _entries(self) -> list[_Entry]:
        depth, paths = len(self.directory.parts), filter_image_files(list_files(self.directory))
        return [_Entry(tuple(map(make_match_key, path.parts[depth:-1])), path) for path in paths]


def _make_stored_name(name: str) -> str:
    """Return `name` as a Django server, such as KoboToolbox or Label Studio, stores it."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _iterate_sanitized_names(name: str) -> Iterator[str]:
    """Yield the names under which a form server or an unzip program may have saved the file `name`."""
    yield _make_stored_name(name)
    yield _make_stored_name(unicodedata.normalize("NFD", name))  # The combining accents are removed.
    yield _RESERVED_CHARACTER.sub("", name)  # As in ODK Central's export.
    yield _RESERVED_CHARACTER.sub("_", name)
