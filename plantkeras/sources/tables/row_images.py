"""Matches each row of a table to its own image. The other rows and columns show when a file is another row's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from plantkeras.datasets.split_names import parse_split_name, parse_split_token
from plantkeras.sources.tables.cells import parse_one_hot_cell
from plantkeras.sources.tables.formats.rows import ImageTable
from plantkeras.sources.tables.header_detection import LABEL_HEADINGS
from plantkeras.sources.tables.path_resolver import (
    ImagePathResolver,
    Match,
    has_separator,
    is_url,
    prefer_same_depth,
    split_path,
)
from plantkeras.sources.tables.schema_inference import Columns
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.text import make_match_key, quote_names, strip_zero_decimal

_MIN_RECURRING_SHARE = 0.1
"""File names identify images on their own if a smaller fraction of them occurs in several directories."""
_ABSOLUTE_PATH = re.compile(r"\s*(?:[/\\~]|[a-z]:)", re.IGNORECASE)
_ID_SUFFIX = re.compile(r"[\W_]*(?:id|no|nr|number|name)\W*$", re.IGNORECASE)
_ASSESSMENT_HEADING = re.compile("severity|grade|score|rating|rater|label|diagnos|disease|symptom|predict|visual")


class RowImage(NamedTuple):
    """The image of one row."""

    path: Path
    """With a `problem`, the path that the cell literally names."""
    problem: str
    """Why the row has no image, or ""."""
    candidates: list[Path]
    """The files that fit the row. Several mean that it is ambiguous."""


class _Column(NamedTuple):
    """A column whose values may name the directories of the rows' images."""

    values: list[str]
    keys: list[frozenset[str]]
    """For each row, the keys of the directory names that its value stands for."""
    is_editable: bool
    """Whether a value may be corrected without moving its image, as a label or a split is."""
    is_assessment: bool
    """Whether the values are grades or other opinions, which may differ from a uniquely named image's directory."""


def match_images(
    table: ImageTable, resolver: ImagePathResolver, file_stem: str, roles: Columns | None = None
) -> list[RowImage]:
    """Return the image of each row of `table`, whose columns have `roles` if it has labels.

    `file_stem`, the stem of the table's file, may name a split or a directory.
    """
    cells = list(map(unescape_cell, table.get_cells(table.path_column)))
    literal = {cell: resolver.find_literal(cell) for cell in set(cells) if cell.strip()}
    columns: Iterable[_Column] = _iterate_columns(table, file_stem, roles)
    if all(literal.values()):  # Listing the directory tree is then needed only if it may hold files of the same names.
        names = {_make_key(path.name) for path in resolver.directory.glob("*/")}
        has_names = bool(names) and not all(map(has_separator, literal))
        columns = list(columns) if has_names else []
        if all(column.is_editable or all(map(names.isdisjoint, column.keys)) for column in columns):
            return [_create_row_image(cell, list(filter(None, [literal.get(cell)])), resolver) for cell in cells]
    found = {cell: resolver.search(cell) for cell in literal}
    for cell, path in literal.items():
        if path and all(match.path != path for match in found[cell]):  # The search skips hidden files.
            found[cell] = [Match(path, ())]
    selector = _DirectorySelector(cells, found, list(columns), resolver)
    selected = [selector.select_matches(index, literal.get(cell)) for index, cell in enumerate(cells)]
    sole = {(cell, matches[0]) for cell, (matches, _) in zip(cells, selected, strict=True) if len(matches) == 1}
    rejected = _find_foreign_matches(sole)
    images = []
    for cell, (matches, missing_directory) in zip(cells, selected, strict=True):
        if missing_directory:
            problem = f'"{cell}" is not in a directory for "{missing_directory}". Add the image, or write its path'
            images.append(RowImage(resolver.join_path(cell), problem, []))
        else:
            images.append(_create_row_image(cell, [m.path for m in matches if (cell, m) not in rejected], resolver))
    return images


def find_path_problem(name: str, found: list[Path], directory: Path) -> str:
    """Return why a row with the path cell `name` and the matches `found` in `directory` is unusable, or ""."""
    if not name.strip():
        return "it names no image. Fill it in or remove the row"
    if not found:
        return f'"{name}" is not in {directory} (tried .jpg, .png, …). Fix the row or remove it'
    if len(found) > 1:
        return f'"{name}" could be any of {quote_names(found, 3)}. Write more of its path, or use --photos'
    return ""


def _create_row_image(cell: str, found: list[Path], resolver: ImagePathResolver) -> RowImage:
    problem = find_path_problem(cell, found, resolver.directory)
    return RowImage(resolver.join_path(cell) if problem else found[0], problem, found)


@lru_cache(2**16)
def _make_key(name: str) -> str:
    """Return a key for the directory `name` that ignores case, leading zeros, and separators except between digits."""
    text = re.sub(r"(?<!\d)0+(?=\d)", "", strip_zero_decimal(make_match_key(unicodedata.normalize("NFKC", name))))
    return parse_split_name(name) or re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", re.sub(r"[\W_]+", "-", text))


def _iterate_columns(table: ImageTable, file_stem: str, roles: Columns | None) -> Iterator[_Column]:
    """Yield each column but that of the paths. One-hot columns count as one, and so does `file_stem`."""

    def create_column(heading: str, values: list[str], *, is_editable: bool, is_assessment: bool = False) -> _Column:
        noun = _ID_SUFFIX.sub("", heading)  # The value 7 of plot_id stands for the directory plot7 too.
        keys = {v: frozenset({_make_key(v), _make_key(noun + v)} if _make_key(v) else ()) for v in set(values)}
        return _Column(values, list(map(keys.__getitem__, values)), is_editable, is_assessment)

    label_columns = roles.labels if roles else []
    is_one_hot = len(label_columns) > 1
    for column, heading in enumerate(table.header):
        if column != table.path_column and not (is_one_hot and column in label_columns):
            values = [row.get_cell(column).strip() for row in table.rows]
            is_split = all(map(parse_split_name, set(values) - {""}))
            is_editable = column in label_columns or table.keys[column] in LABEL_HEADINGS or is_split
            is_assessment = column == (roles and roles.severity) or bool(_ASSESSMENT_HEADING.search(heading.lower()))
            yield create_column(heading, values, is_editable=is_editable, is_assessment=is_assessment)
    if is_one_hot:
        labels = ([table.header[c] for c in label_columns if parse_one_hot_cell(r.get_cell(c))] for r in table.rows)
        yield create_column("", [" ".join(names) for names in labels], is_editable=True)
    if roles and roles.split_flags:
        yield create_column("", list(map(roles.read_flagged_split, table.rows)), is_editable=True)
    yield create_column("", [parse_split_token(file_stem)[1] or file_stem] * len(table.rows), is_editable=True)


class _DirectorySelector:
    """Chooses among the matches `found` for each path cell by the `columns`, such as a plot, that name directories."""

    def __init__(
        self, cells: list[str], found: dict[str, list[Match]], columns: list[_Column], resolver: ImagePathResolver
    ) -> None:
        self._cells, self._found = cells, found
        self._existing_keys = set(map(_make_key, resolver.directory_names))
        self._by_key = defaultdict[tuple[str, str], set[Match]](set)
        for cell, matches in found.items():
            for match in matches:
                for key in _get_unwritten_keys(match):
                    self._by_key[cell, key].add(match)
        self._editable = [column for column in columns if column.is_editable]
        match_counts = [len(matches) for matches in found.values() if matches]
        do_names_recur = sum(count > 1 for count in match_counts) >= _MIN_RECURRING_SHARE * len(match_counts)
        self._binding = [
            (column, frozenset[str]().union(*set(column.keys)))
            for column in self._find_directory_columns(columns, len(match_counts))
            if do_names_recur or not (column.is_editable or column.is_assessment)
        ]

    def _find_directory_columns(self, columns: list[_Column], cell_count: int) -> Iterator[_Column]:
        """Yield those of `columns` that name a directory for at least half of the `cell_count` cells with matches."""
        summaries = []
        for column in columns:
            pairs = {(cell, key) for cell, keys in zip(self._cells, column.keys, strict=True) for key in keys}
            pairs = set(filter(self._by_key.__contains__, pairs))
            if pairs and 2 * len({cell for cell, _ in pairs}) >= cell_count:
                summaries.append((column, {key for _, key in pairs}, sum(len(self._by_key[pair]) for pair in pairs)))
        for column, keys, file_count in summaries:
            # The replicates 1 to 3 also fit some directories of the plots 1 to 12, which fit more files.
            if not any(keys <= other_keys and file_count < other_count for _, other_keys, other_count in summaries):
                yield column

    def select_matches(self, index: int, literal: Path | None) -> tuple[list[Match], str]:
        """Return the best matches of the row at `index`, or none and the value whose directory lacks the image.

        `literal` is the file that its cell names as written, which no label or split overrules.
        """
        matches = self._found.get(self._cells[index], [])
        for column, _ in self._binding:
            matches = matches if column.is_editable else self._prefer_directory(matches, column, index)
        matches = [match for match in matches if literal and match.path == literal] or prefer_same_depth(matches)
        for column in self._editable:
            matches = self._prefer_directory(matches, column, index)
        for column, all_keys in self._binding:
            if matches and not (column.is_editable and literal):
                own_keys = column.keys[index]
                if all(self._is_elsewhere(match, own_keys, all_keys) for match in matches):
                    return ([], column.values[index]) if own_keys else (matches if len(matches) > 1 else [], "")
        return matches, ""

    def _prefer_directory(self, matches: list[Match], column: _Column, index: int) -> list[Match]:
        if len(matches) < 2:
            return matches
        inside = set[Match]().union(*(self._by_key.get((self._cells[index], key), ()) for key in column.keys[index]))
        is_unfiltered = len(matches) == len(self._found[self._cells[index]])
        return sorted(inside if is_unfiltered else inside.intersection(matches)) or matches

    def _is_elsewhere(self, match: Match, own_keys: frozenset[str], all_keys: frozenset[str]) -> bool:
        """Return whether `match` is in the directory of another row's value, or outside that of the row's own."""
        unwritten_keys = _get_unwritten_keys(match)
        if not own_keys.isdisjoint(map(_make_key, match.directories)):
            return False
        has_own_directory = not match.written and not own_keys.isdisjoint(self._existing_keys)
        return has_own_directory or not all_keys.isdisjoint(unwritten_keys)


def _get_unwritten_keys(match: Match) -> list[str]:
    """Return the keys of the directories of `match` that its cell does not give."""
    return list(map(_make_key, match.directories[: max(0, len(match.directories) - len(match.written))]))


def _find_foreign_matches(matches: set[tuple[str, Match]]) -> set[tuple[str, Match]]:
    """Return the pairs of a cell and its inexact match in `matches` whose file the other cells show to be another."""
    spellings = defaultdict(set)
    for cell, match in matches:
        spellings[match.path].add(split_path(cell))
    # The directories that were replaced by the resolver's when the images were moved.
    old_roots = {match.unmatched for _, match in matches if match.written}

    def is_foreign(cell: str, match: Match) -> bool:
        if len(spellings[match.path]) > 1 and (match.is_renamed or match.unmatched):
            return True
        lengths = range(bool(_ABSOLUTE_PATH.match(cell)), len(match.unmatched))
        return not is_url(cell) and any(match.unmatched[:length] in old_roots for length in lengths)

    return {pair for pair in matches if is_foreign(*pair)}
