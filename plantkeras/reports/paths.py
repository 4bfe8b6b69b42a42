"""Path shortening for HTML pages, where an absolute path would disclose the user's name to every recipient."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath

from plantkeras.datasets.manifest import Sample
from plantkeras.utils.files import PathLike

_HOME_PARENTS = ("home", "Users")
_SEPARATOR = r"[/\\]"
_ANCHOR = rf"(?:[A-Za-z]:{_SEPARATOR}|\\\\|/)"
_DIRECTORY = rf"[^\s/\\]+{_SEPARATOR}"
_HOME = rf"{_ANCHOR}(?:{_DIRECTORY})*?(?:{'|'.join(_HOME_PARENTS)}){_SEPARATOR}[^/\\\n]+{_SEPARATOR}"
_MISSING_IMAGE_DIRECTORY = re.compile(r'(?<=")[^"\n]*[/\\](?=[^"/\\]*" is not in )')


class PathShortener:
    """Makes paths relative to the nearest of some root directories. Any other absolute path keeps only its name."""

    def __init__(self, roots: Iterable[Path] = ()) -> None:
        self._roots = {root for root in roots if not _contains_homes(root)}
        ancestors = {parent for root in (*self._roots, Path.home() / "_") for parent in root.parents if parent.name}
        # Known directories come first, since they alone can be recognized if their names contain spaces.
        known = _build_alternation(path for path in ancestors if not _contains_homes(path))
        outside = rf"(?:{known}|{_HOME}|{_ANCHOR}{_DIRECTORY})(?:{_DIRECTORY})*"
        self._pattern = re.compile(rf"""(?<![^\s"'(=])(?:{_build_alternation(self._roots)}|{outside})""")

    @classmethod
    def from_samples(cls, samples: Iterable[Sample]) -> PathShortener:
        """Return a shortener whose roots are the directories of the sources of `samples`."""
        directories = defaultdict(set)
        for sample in samples:
            directories[sample.source].add(sample.path.parent)
        return cls(root for source in directories for root in _find_roots(source, directories[source]))

    def shorten_path(self, path: PathLike) -> str:
        """Return `path` relative to its root, or its name if it has none or is missing. A relative path is kept."""
        pure_path = PurePath(path)
        if not pure_path.is_absolute():
            return self.shorten_text(str(path))
        if not Path(path).exists():  # It may be a table's cell: a URL, or a path from another computer.
            return re.split(_SEPARATOR, str(path))[-1]
        root = next((parent for parent in pure_path.parents if parent in self._roots), pure_path.parent)
        return pure_path.relative_to(root).as_posix()

    def shorten_text(self, text: str) -> str:
        """Return `text` with each absolute path in it shortened, and only the file name of a missing image."""
        return self._pattern.sub("", _MISSING_IMAGE_DIRECTORY.sub("", text))


def _find_roots(source: str, directories: set[Path]) -> set[Path]:
    """Return the source's directory, or that of its table. For an archive or a download, the common directory."""
    roots, others = set(), []
    for directory in filter(Path.is_absolute, directories):
        locations = (parent / source for parent in (directory, *directory.parents) if source)
        location = next((path for path in locations if directory.is_relative_to(path) or path.is_file()), None)
        if location:
            roots.add(location if directory.is_relative_to(location) else location.parent)
        else:
            others.append(directory)
    for anchor in {directory.anchor for directory in others}:
        roots.add(Path(os.path.commonpath([directory for directory in others if directory.anchor == anchor])))
    return roots


def _contains_homes(directory: Path) -> bool:
    """Return whether a path relative to `directory` could include a user's name."""
    return not directory.name or directory.name in _HOME_PARENTS or directory in Path.home().parents


def _build_alternation(directories: Iterable[Path]) -> str:
    """Return a pattern for any of `directories` with its trailing separator, longest first."""
    names = sorted(map(str, directories), key=len, reverse=True)
    return "|".join(re.escape(name) + _SEPARATOR for name in names) or "(?!)"
