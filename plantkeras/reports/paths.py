"""Path shortening for HTML pages, which must not disclose a user's name or directories to their recipients."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path, PurePath

from plantkeras.datasets.manifest import Sample
from plantkeras.images.discovery import make_absolute
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import make_unique_suffixes

_HOME_PARENTS = ("home", "Users")
_SEPARATOR = r"[/\\]"
_ANCHOR = rf"(?:[A-Za-z]:{_SEPARATOR}|\\\\|/)"
_OUTER_DIRECTORY = rf"(?:\.\.|~\w*){_SEPARATOR}"
_DIRECTORY = rf"[^\s/\\]+{_SEPARATOR}"
_HOME_PARENT = rf"(?:{_DIRECTORY})*?(?:{'|'.join(_HOME_PARENTS)}){_SEPARATOR}"
_HOME = rf"(?:{_ANCHOR}|{_OUTER_DIRECTORY}){_HOME_PARENT}[^/\\\n]+{_SEPARATOR}"
_TOKEN_START = r"""(?<![^\s"'(=])"""
_UNMATCHED_CELL_DIRECTORY = re.compile(r'(?<=")[^"\n]*[/\\](?=[^"/\\]*" (?:is not in|could be any of) )')


class PathShortener:
    """Makes paths relative to the nearest of some root directories. Any other path keeps only its name.

    Args:
        roots: The directories below which a path may be shown.
        paths: Absolute paths that the page may show. Those that would look alike get more parent directories.
        sources: The names of sources, which are suffixes of paths, and so may contain a user's name.
    """

    def __init__(self, roots: Iterable[Path] = (), paths: Iterable[Path] = (), sources: Collection[str] = ()) -> None:
        self._roots = {root for root in map(make_absolute, roots) if not _contains_homes(root)}
        self._paths_by_name: defaultdict[str, set[Path]] = defaultdict(set)
        for path in paths:
            self._paths_by_name[path.name].add(path)
        self._get_unique_suffixes = cache(self._find_unique_suffixes)
        directories = {path.parent for members in self._paths_by_name.values() for path in members}
        known = {parent for each in (*self._roots, *directories, Path.home()) for parent in (each, *each.parents)}
        source_directories = (PurePath(part) for name in sources for part in name.split("+"))
        self._aliases = _create_user_aliases([*sorted(directories), *self._roots, *source_directories, Path.home()])

        # A source's name, and a path that ends in a user's directory, would show the user's name even if shortened.
        users = {each: self._aliases[each.name] for each in known if each.name in self._aliases}
        homes = {name: alias for each, alias in users.items() for name in _list_spellings(each) if name != "~"}
        names = {name: alias for name in sources if (alias := _replace_user_names(name, self._aliases)) != name}
        self._replacements = homes | names
        replaced = rf"{_build_alternation(homes)}(?!{_SEPARATOR})|{_build_alternation(names)}"
        self._replaced_pattern = re.compile(rf"(?<![\w/\\])(?:{replaced})(?!\w)")

        # A name with spaces, or a user's name outside `home`, can be recognized only if its directory is known.
        outside = _build_directory_pattern(each for each in known if " " in each.name or each in users)
        outside += rf"|{_HOME}|{_ANCHOR}{_DIRECTORY}|{_OUTER_DIRECTORY}|{_HOME_PARENT}{_DIRECTORY}"
        roots_pattern = _build_directory_pattern(self._roots)
        self._pattern = re.compile(rf"{_TOKEN_START}(?:{roots_pattern}|(?:{outside})(?:{_DIRECTORY})*)")

    @classmethod
    def from_samples(cls, samples: Iterable[Sample]) -> PathShortener:
        """Return a shortener for the paths of `samples`, whose roots are the directories of their sources."""
        paths = defaultdict(set)
        for sample in samples:
            paths[sample.source].add(sample.path)
        roots = (root for source in paths for root in _find_roots(source, {path.parent for path in paths[source]}))
        return cls(roots, set().union(*paths.values()), paths)

    @classmethod
    def from_paths(cls, paths: Iterable[PathLike]) -> PathShortener:
        """Return a shortener for `paths` as a user typed them, which belong to no source."""
        return cls(paths=(make_absolute(Path(path)) for path in paths))

    def shorten_path(self, path: PathLike) -> str:
        """Return `path` relative to its root, or its name if it has none. A relative `path` is resolved first."""
        absolute = make_absolute(Path(path))
        if not absolute.exists():  # It may be a table's cell: a URL, or a path from another computer.
            return re.split(_SEPARATOR, str(path))[-1]
        suffix = self._get_unique_suffixes(absolute.name).get(absolute) or "/".join(self._get_relative_parts(absolute))
        return _replace_user_names(suffix, self._aliases)

    def shorten_text(self, text: str) -> str:
        """Return `text` without the outer directories of its paths, and with only the file name of an unmatched row."""
        text = _UNMATCHED_CELL_DIRECTORY.sub("", text)
        return self._pattern.sub("", self._replaced_pattern.sub(lambda match: self._replacements[match[0]], text))

    def _find_unique_suffixes(self, name: str) -> dict[Path, str]:
        """Return a distinguishing suffix for each path with the file `name` whose relative parts another one has."""
        groups = defaultdict(list)
        for path in self._paths_by_name[name]:
            groups[self._get_relative_parts(path)].append(path)
        pairs = (zip(paths, make_unique_suffixes(paths), strict=True) for paths in groups.values() if len(paths) > 1)
        return dict(chain.from_iterable(pairs))

    def _get_relative_parts(self, path: Path) -> tuple[str, ...]:
        """Return the parts of `path` below its root, or its name alone if they include a user's directory."""
        parts = path.relative_to(next((each for each in path.parents if each in self._roots), path.parent)).parts
        return parts[-1:] if _find_user_indices(parts[:-1]) else parts


def name_directories(directories: Sequence[Path]) -> list[str]:
    """Return the shortest unique suffix of each of the absolute `directories`, with an alias for each user's name."""
    aliases = _create_user_aliases(directories)
    return [_replace_user_names(suffix, aliases) for suffix in make_unique_suffixes(directories)]


def _find_user_indices(parts: Sequence[str]) -> list[int]:
    """Return the indices of the `parts` that follow `home` or `Users`, or are this user's name, unless it is root."""
    own_names = {Path.home().name} - {"root"}
    previous_parts = ("", *parts)
    return [index for index, part in enumerate(parts) if part in own_names or previous_parts[index] in _HOME_PARENTS]


def _create_user_aliases(directories: Iterable[PurePath]) -> dict[str, str]:
    """Return user1, user2 and so on, by the name of each user in `directories`."""
    names = dict.fromkeys(each.parts[index] for each in directories for index in _find_user_indices(each.parts))
    return {name: f"user{number}" for number, name in enumerate(names, 1)}


def _replace_user_names(suffix: str, aliases: dict[str, str]) -> str:
    """Return `suffix`, one POSIX path or several joined by "+", with each part that is in `aliases` replaced."""
    return "".join(aliases.get(part, part) for part in re.split(r"([/+])", suffix))


def _find_roots(source: str, directories: set[Path]) -> set[Path]:
    """Return the source's directory, or that of its table, for those of `directories` that are inside it."""
    roots = set()
    for directory in filter(Path.is_absolute, directories):
        locations = (parent / source for parent in (directory, *directory.parents) if source)
        if location := next((path for path in locations if directory.is_relative_to(path) or path.is_file()), None):
            roots.add(location if directory.is_relative_to(location) else location.parent)
    return roots


def _contains_homes(directory: Path) -> bool:
    """Return whether a path relative to `directory` could include a user's name."""
    return not directory.name or directory.name in _HOME_PARENTS or directory in Path.home().parents


def _list_spellings(directory: Path) -> Iterator[str]:
    """Yield `directory` as an absolute path, and as it is typed from outside the working directory or from ~."""
    yield str(directory)
    with suppress(ValueError):  # It is on another drive.
        parts = PurePath(relative := os.path.relpath(directory)).parts
        if os.pardir in parts[:1] or _find_user_indices(parts):
            yield relative
    if directory.is_relative_to(Path.home()):
        yield str("~" / directory.relative_to(Path.home()))


def _build_directory_pattern(directories: Iterable[Path]) -> str:
    """Return a pattern for any spelling of any of `directories`, with its trailing separator."""
    return _build_alternation(name for each in directories for name in _list_spellings(each)) + _SEPARATOR


def _build_alternation(names: Iterable[str]) -> str:
    """Return a pattern for any of `names`, longest first."""
    return f"(?:{'|'.join(map(re.escape, sorted(names, key=len, reverse=True))) or '(?!)'})"
