"""Image path resolution: matches the path, id or URL in a table cell to image files."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from operator import eq
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from plantkeras.datasets.split_names import parse_split_name
from plantkeras.images.discovery import IMAGE_SUFFIXES, filter_image_files, list_files, make_absolute
from plantkeras.utils.text import make_match_key, strip_zero_decimal

_URL = re.compile(r"\s*(?:[a-z][a-z\d+]+://|/data/(?:upload|local-files)/)", re.IGNORECASE)
# Label Studio makes an uploaded name unique with a prefix, or in early versions with a suffix.
_UPLOAD_AFFIXES = (
    re.compile(r"^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}-|^[\da-f]{8}-"),
    re.compile(r"_[^\W_]{7}(?=\.\w+$)"),
)


class _Entry(NamedTuple):
    directories: list[str]
    path: Path


class ImagePathResolver:
    """Finds images below `directory`, ignoring path separators, case and file extensions."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def join_path(self, cell: str) -> Path:
        """Return the absolute path that `cell` literally names, which may not exist."""
        return make_absolute(self.directory / cell.replace("\0", ""))

    def resolve(self, cell: str, hints: Collection[str] = ()) -> list[Path]:
        """Resolve one cell.

        Args:
            cell: A path, a file name, a stem or a URL.
            hints: Labels and split names. Among equal file names, those in a directory with such a name rank first.

        Returns:
            All best-ranked matches. Several mean that `cell` is ambiguous.
        """
        if (found := self._find_path(cell, hints)) or not _URL.match(cell):
            return found or (self._find_path(unquote(cell), hints) if "%" in cell else [])
        path = unquote(match[1] if (match := re.search(r"\?d=([^&]+)", cell)) else cell.partition("?")[0]).strip()
        name = path.replace("\\", "/").rpartition("/")[2]
        # The directories of a URL are the server's, so the file name alone may match.
        if (found := self._find_path(path, hints) or self._find_path(name, hints)) or "/upload/" not in path:
            return found
        originals = (name, *(affix.sub("", name) for affix in _UPLOAD_AFFIXES))
        return next(filter(None, map(self._by_upload_name.get, map(make_match_key, originals))), [])

    def _find_path(self, cell: str, hints: Collection[str]) -> list[Path]:
        if (path := self.join_path(cell)).is_file():
            return [path]
        cell = cell.strip().replace("\\", "/")
        if (path := self.join_path(cell)).is_file():
            return [path]
        *directories, name = [part for part in make_match_key(cell).split("/") if part not in ("", ".", "..")] or [""]
        name = strip_zero_decimal(name)
        entries = self._match_entries(directories, name)
        stem, _, extension = name.rpartition(".")
        if not entries and f".{extension}" in IMAGE_SUFFIXES:  # The images may have been converted.
            entries = [e for e in self._match_entries(directories, stem) if make_match_key(e.path.stem) == stem]
        hint_keys = {parse_split_name(hint) or make_match_key(hint) for hint in hints}

        def score_entry(entry: _Entry) -> tuple[int, bool, bool, int]:
            return (
                min(len(directories), len(entry.directories)),
                len(directories) == len(entry.directories),
                name in (make_match_key(entry.path.name), make_match_key(entry.path.stem)),
                len(hint_keys & {parse_split_name(directory) or directory for directory in entry.directories}),
            )

        best_score = max(map(score_entry, entries), default=None)
        return [entry.path for entry in entries if score_entry(entry) == best_score]

    def _match_entries(self, directories: list[str], name: str) -> list[_Entry]:
        """Return the files called `name` whose path ends like `directories`: scab/1.jpg is not rust/1.jpg."""
        suffix, entries = directories[::-1], self._by_name.get(name, ())
        return [entry for entry in entries if all(map(eq, suffix, reversed(entry.directories), strict=False))]

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Path]]:
        """The paths by their name after a Label Studio upload, which replaces spaces and removes punctuation."""
        paths = defaultdict(list)
        for path in sorted({entry.path for entries in self._by_name.values() for entry in entries}):
            paths[re.sub(r"[^-\w.]", "", make_match_key(path.name).replace(" ", "_"))].append(path)
        return paths

    @cached_property
    def _by_name(self) -> dict[str, list[_Entry]]:
        entries = defaultdict(list)
        for path in filter_image_files(list_files(self.directory)):
            entry = _Entry([make_match_key(part) for part in path.parts[len(self.directory.parts) : -1]], path)
            stem = make_match_key(path.stem)
            # A spreadsheet converts the id 007 to 7.
            for name in {make_match_key(path.name), stem, re.sub(r"^0+(?=\d+$)", "", stem)}:
                entries[name].append(entry)
        return entries
