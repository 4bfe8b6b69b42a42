"""Image path resolution: matches the path, id or URL in a table cell to image files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain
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
_DERIVED_DIRECTORIES = frozenset({"masks", "overlays"})
"""Their files, such as those of `measure --out`, have the names of the images that they were made from."""

type Directories = tuple[str, ...]
"""The match keys of nested directories, from the outermost."""


class Match(NamedTuple):
    """An image that fits a cell."""

    path: Path
    directories: Directories
    """Those between the resolver's directory and the image."""
    written: Directories = ()
    """Those in the cell."""
    is_renamed: bool = False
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


def contains_images(directory: Path) -> bool:
    """Return whether a file directly in `directory` has an image suffix."""
    return any(path.suffix.lower() in IMAGE_SUFFIXES for path in directory.glob("*"))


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
        """Return the best matches of one path, file name, stem or URL. For table rows, use `row_images.match_images`.

        Among equal file names, those in a directory named like one of `hints`, labels and split names, rank first.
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
        if written and written[-1:] in self._by_suffix and not is_upload:
            return []
        if matches := self._search_path(name):
            return [match._replace(written=(*written, *match.directories)) for match in matches]
        names = (name, *(affix.sub("", name) for affix in _UPLOAD_AFFIXES if is_upload))
        return next(filter(None, map(self._by_stored_name.get, names)), [])

    def _search_path(self, cell: str) -> list[Match]:
        written, name = split_path(cell)
        if has_separator(cell) and (literal := self.find_literal(cell)):
            return [Match(literal, written or (".",), written or (".",))]
        stem, _, extension = name.rpartition(".")
        converted = [stem] if f".{extension}" in IMAGE_SUFFIXES else []
        directories = self._find_directories(written)
        for key in chain([name], _iterate_sanitized_names(name), converted):
            files = self._by_name.get(key, {})
            found = sorted((path, parent) for parent in files.keys() & directories for path in files[parent])
            matches = [Match(path, parent, written, is_renamed=key != name) for path, parent in found]
            exact = [m for m in matches if key in (make_match_key(m.path.name), make_match_key(m.path.stem))]
            if matches := exact or (matches if key == name else []):
                break
        if matches and matches[0].unmatched:
            parent = self.join_path(cell.strip().replace("\\", "/")).parent
            # The image is missing from a directory outside `directory`, which was not moved here.
            if contains_images(parent) and not any(parent.samefile(match.path.parent) for match in matches):
                return []
        return matches

    def _find_directories(self, written: Directories) -> set[Directories]:
        """Return the directories that fit `written` best: itself, those that end with it, or its longest suffix."""
        suffix = next((written[start:] for start in range(len(written)) if written[start:] in self._by_suffix), ())
        directories = self._by_suffix[suffix]
        return {suffix} if suffix != written or (written and written in directories) else directories

    @cached_property
    def directory_names(self) -> set[str]:
        """The match key of each directory that has images at any depth."""
        return {suffix[0] for suffix in self._by_suffix if suffix}

    @cached_property
    def _by_suffix(self) -> dict[Directories, set[Directories]]:
        """The directories with images, by each of their suffixes. The empty one omits `_DERIVED_DIRECTORIES`."""
        parents = set(self._images.values())
        originals = {parent for parent in parents if _DERIVED_DIRECTORIES.isdisjoint(parent[-1:])}
        index: dict[Directories, set[Directories]] = {(): originals}
        for parent in parents:
            for start in range(len(parent)):
                index.setdefault(parent[start:], set()).add(parent)
        return index

    @cached_property
    def _by_stored_name(self) -> dict[str, list[Match]]:
        index = defaultdict(list)
        for path, parent in self._images.items():
            if parent in self._by_suffix[()]:
                index[_make_stored_name(make_match_key(path.name))].append(Match(path, parent, is_renamed=True))
        return index

    @cached_property
    def _by_name(self) -> dict[str, dict[Directories, list[Path]]]:
        index = defaultdict[str, dict[Directories, list[Path]]](dict)
        for path, parent in self._images.items():
            stem = make_match_key(path.stem)
            # A spreadsheet converts the id 007 to 7.
            for name in {make_match_key(path.name), stem, re.sub(r"^0+(?=\d+$)", "", stem)}:
                index[name].setdefault(parent, []).append(path)
        return index

    @cached_property
    def _images(self) -> dict[Path, Directories]:
        depth, paths = len(self.directory.parts), filter_image_files(list_files(self.directory))
        return {path: tuple(map(make_match_key, path.parts[depth:-1])) for path in paths}


def _make_stored_name(name: str) -> str:
    """Return `name` as a Django server, such as KoboToolbox or Label Studio, stores it."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _iterate_sanitized_names(name: str) -> Iterator[str]:
    """Yield the names under which a form server or an unzip program may have saved the file `name`."""
    yield _make_stored_name(name)
    yield _make_stored_name(unicodedata.normalize("NFD", name))  # The combining accents are removed.
    yield _RESERVED_CHARACTER.sub("", name)  # As in ODK Central's export.
    yield _RESERVED_CHARACTER.sub("_", name)
