"""Path column inference: selects the columns whose cells name a table's images."""

import re
from collections.abc import Iterable
from pathlib import Path

from plantkeras.errors import InputError
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.cells import is_file_name
from plantkeras.sources.tables.formats.rows import Table
from plantkeras.sources.tables.path_resolver import ImagePathResolver, is_url
from plantkeras.utils.console import log_info
from plantkeras.utils.text import normalize_header, quote_names

PATH_HEADINGS = {
    noun + suffix
    for noun in ("", "file", "image", "img", "photo", "picture")
    for suffix in ("", "s", "path", "file", "filename", "filepath", "name", "id", "no", "number")
} - {"", "s", "no", "number"}
_GENERIC_HEADINGS = {"id", "name"}
_IMAGE_HEADING = re.compile(r".*(?:photo|foto|imagen?|img|picture|bild)s?(?:path|file|filename|name|id|no|number)?\d*")
_DERIVED_HEADING = re.compile(r"mask|overlay|thumb|segment")
_DEFAULT_HEADING = re.compile(r"(?:column|unnamed|field|v|x)?\d+")
"""What plantkeras, pandas or R calls a column without a heading."""
_SAMPLE_ROWS = 200

type _Matches = dict[int, list[Path]]
"""The images of one column, by row index. A cell that repeats counts once."""


def is_image_heading(name: str) -> bool:
    """Return whether `name` is a heading such as `leaf_photo` or `Image 2`."""
    return bool(_IMAGE_HEADING.fullmatch(normalize_header(name)))


def are_numbered_headings(names: Iterable[str]) -> bool:
    """Return whether `names` differ only in their digits, as `photo`, `photo_2` and `photo_3` do.

    Default headings, such as `column 1` and `column 2`, are unrelated: the second may name masks.
    """
    keys = map(normalize_header, names)
    return len({key if _DEFAULT_HEADING.fullmatch(key) else re.sub(r"\d+", "", key) for key in keys}) == 1


def find_path_columns(table: Table, resolver: ImagePathResolver, options: SourceOptions) -> list[int]:
    """Return the indices of the columns of `table` that name its images. A wide table has several.

    Raises:
        InputError: If no column names an image, or unrelated columns name different images.
    """
    rows = table.rows[:: len(table.rows) // _SAMPLE_ROWS + 1]

    def match_columns(columns: Iterable[int]) -> dict[int, _Matches]:
        """Return the matches of those `columns` that name any image."""
        cells = {column: {row.get_cell(column): index for index, row in enumerate(rows)} for column in columns}
        matches = {c: {i: found for cell, i in cells[c].items() if (found := resolver.resolve(cell))} for c in cells}
        return {column: found for column, found in matches.items() if found}

    all_columns = range(len(table.header))
    if options.path_column:
        named = table.get_columns(options.path_column)
        if not match_columns(named):
            raise _create_missing_images_error(table, named, resolver, options)
        return named
    named = [column for column in all_columns if any(is_file_name(row.get_cell(column)) for row in rows)]
    named = [column for column in named if not _DERIVED_HEADING.search(table.header[column].lower())] or named
    if matches := match_columns(named):
        return _choose_file_name_columns(table, matches)

    generic = table.match_columns(_GENERIC_HEADINGS)
    likely = [c for c in all_columns if table.keys[c] in PATH_HEADINGS or is_image_heading(table.header[c])]
    matches = match_columns(likely)
    if not matches.keys() - generic:
        # Beside the names of missing files, ids that match other files are row numbers. Downloads are named by id.
        if any(not any(is_url(row.get_cell(column)) for row in rows) for column in named):
            raise _create_missing_images_error(table, named, resolver, options)
        if all(2 * len(found) <= len(table.get_values(column)) for column, found in matches.items()):
            matches = match_columns(all_columns)
            most = max(map(len, matches.values()), default=0)
            matches = {column: found for column, found in matches.items() if len(found) == most}
            matches = {column: found for column, found in matches.items() if column in generic} or matches
    if not matches:
        raise _create_missing_images_error(table, named, resolver, options)
    if len(distinct := _drop_redundant_columns(matches)) > 1:
        raise InputError(f"{table.name}: {table.quote_columns(distinct)} all name images. Use --path-column.")
    return distinct


def _choose_file_name_columns(table: Table, matches: dict[int, _Matches]) -> list[int]:
    """Return the only series of numbered columns among `matches`, or else the only one with a usual heading."""
    distinct = _drop_redundant_columns(matches)
    usual = [column for column in table.match_columns(PATH_HEADINGS) if column in distinct]
    if len(usual) != 1 and not are_numbered_headings(table.header[column] for column in distinct):
        raise InputError(
            f"{table.name}: {table.quote_columns(distinct)} all name images. Use --path-column with one of them, "
            f'or --path-column "{",".join(table.header[column] for column in distinct)}" for all.'
        )
    first = (usual or distinct)[0]
    # A column of the series may be too sparse to have a match in the sampled rows.
    series = [
        column
        for column, name in enumerate(table.header)
        if are_numbered_headings([name, table.header[first]])
        and (column in distinct or column not in matches)
        and any(map(is_file_name, table.get_cells(column)))
    ]
    if table.has_canonical_cells:
        return [first]
    if unread := [column for column in distinct if column not in series]:
        log_info(f"{table.name}: the images in {table.quote_columns(unread)} are not read. See --path-column.")
    return series


def _drop_redundant_columns(matches: dict[int, _Matches]) -> list[int]:
    """Return the columns of `matches`, except those that repeat another's images, as URLs beside file names do."""
    kept: list[int] = []
    for column in sorted(matches, key=lambda column: -len(matches[column])):
        if not any(_is_subset(matches[column], matches[other]) for other in kept):
            kept.append(column)
    return sorted(kept)


def _is_subset(matches: _Matches, other: _Matches) -> bool:
    return all(not set(paths).isdisjoint(other.get(index, ())) for index, paths in matches.items())


def _create_missing_images_error(
    table: Table, columns: list[int], resolver: ImagePathResolver, options: SourceOptions
) -> InputError:
    row = next((row for row in table.rows if any(row.get_cell(column).strip() for column in columns)), table.rows[0])
    advice = "Check that they are there." if options.photos else "Give their directory with --photos."
    if not options.path_column:
        advice += " If another column names them, use --path-column."
    cells = quote_names(list(map(row.get_cell, columns)) or row.cells, 12)
    return InputError(f"{table.name} names no image in {resolver.directory} (row {row.number} has {cells}). {advice}")
