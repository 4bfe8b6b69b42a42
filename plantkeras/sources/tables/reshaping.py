"""Reshapes the long and wide exports of field data apps to one row per image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from plantkeras.errors import InputError
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.cells import is_file_name, is_missing_image
from plantkeras.sources.tables.formats.rows import ImageTable, Row, Table, require_row_width
from plantkeras.sources.tables.path_columns import are_numbered_headings, find_path_columns
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.utils.console import log_info
from plantkeras.utils.text import format_count, make_match_key, normalize_header, normalize_text, quote_names

_TRAIT_HEADINGS = ("trait", "traitname", "observationvariablename", "variable")
_TIMESTAMP_HEADINGS = ("timestamp", "timetaken", "observationtimestamp")
_OBSERVATION_HEADING = re.compile("person|collector|location|geocoordinates|number|devicename|attached.*|notes?")
"""After the timestamp, as in Field Book's export, these columns describe the observation and not its plot."""
_MAX_TRAIT_COLUMNS = 1000

type _Traits = dict[str, list[Row]]
"""The rows of one plot or plant, by trait."""


class _LongColumns(NamedTuple):
    """The column indices of a table with one row per observation of a trait."""

    trait: int
    value: int
    timestamp: int | None
    unit: list[int]
    """The columns that identify the observed plot or plant."""

    def get_day(self, row: Row) -> str:
        """Return the timestamp of `row` without its time of day."""
        return re.split(r"[\sT]+\d+:", row.get_cell(self.timestamp).strip())[0]


def reshape_table(table: Table, resolver: ImagePathResolver, options: SourceOptions) -> ImageTable:
    """Return `table` with one row per image. Raise `InputError` if its column of images is missing or ambiguous."""
    long_columns = _find_long_columns(table)
    if long_columns and (image_traits := _choose_image_traits(table, long_columns, options)):
        pivoted = _pivot_traits(table, long_columns, image_traits, long_columns.value)
        find_path_columns(pivoted, resolver, replace(options, path_column=table.header[long_columns.value]))
        return pivoted
    columns = find_path_columns(table, resolver, options)
    if len(columns) > 1:
        return _stack_columns(table, columns)
    names = map(normalize_header, filter(None, (options.label_column, options.severity_column)))
    if long_columns and columns[0] in long_columns.unit and {"value", *_TRAIT_HEADINGS}.isdisjoint(names):
        return _pivot_traits(table, long_columns, set(), columns[0])
    return ImageTable(table.name, table.header, table.rows, columns[0])


def _find_long_columns(table: Table) -> _LongColumns | None:
    """Return the roles of the columns of `table`, if it has a column of several traits and one of their values."""
    traits, values = table.rank_columns(_TRAIT_HEADINGS), table.match_columns({"value"})
    if table.has_canonical_cells or not traits or not values or len(table.get_values(traits[0])) < 2:
        return None
    timestamp = next(iter(table.rank_columns(_TIMESTAMP_HEADINGS)), None)
    end = timestamp if timestamp is not None and timestamp > values[0] else len(table.header)
    metadata = {c for c, key in enumerate(table.keys) if c >= end and _OBSERVATION_HEADING.fullmatch(key)}
    unit = sorted(set(range(len(table.header))) - {traits[0], values[0], timestamp} - metadata)
    return _LongColumns(traits[0], values[0], timestamp, unit) if unit else None


def _choose_image_traits(table: Table, columns: _LongColumns, options: SourceOptions) -> set[str]:
    """Return the traits whose values are the images to read. It is empty if another column names the images."""
    rows = (row for row in table.rows if is_file_name(row.get_cell(columns.value)))
    traits = list(dict.fromkeys(normalize_text(row.get_cell(columns.trait)) for row in rows))
    if options.path_column:
        keys = set(map(normalize_header, [options.path_column, *options.path_column.split(",")]))
        return {trait for trait in traits if "value" in keys or normalize_header(trait) in keys}
    if traits and not are_numbered_headings(traits):
        raise InputError(
            f"{table.name}: the traits {quote_names(traits, len(traits))} all name images. "
            "Use --path-column with one of them, or --path-column value for all."
        )
    return set(traits)


def _pivot_traits(table: Table, columns: _LongColumns, image_traits: set[str], path_column: int) -> ImageTable:
    """Return a row for each value of `image_traits`, or else for each unit, with a column for each other trait."""
    units = defaultdict[tuple[str, ...], _Traits](lambda: defaultdict(list))
    for row in table.rows:
        require_row_width(table, row)
        key = tuple(make_match_key(unicodedata.normalize("NFKC", row.get_cell(c))).rstrip(".") for c in columns.unit)
        units[key][normalize_text(row.get_cell(columns.trait))].append(row)
    joined = [item for traits in units.values() for item in _join_observations(traits, image_traits, columns)]
    joined.sort(key=lambda item: item[0].number)
    names = list(dict.fromkeys(name for _, values in joined for name in values))
    if len(names) > _MAX_TRAIT_COLUMNS:
        raise InputError(f"{table.name} has over {_MAX_TRAIT_COLUMNS:,} traits and repeated values. Export fewer.")
    kept = [c for c in range(len(table.header)) if image_traits or c not in (columns.trait, columns.value)]
    header = _append_headings([table.header[column] for column in kept], names)
    rows = [Row(row.number, [*map(row.get_cell, kept), *(each.get(n, "") for n in names)]) for row, each in joined]
    metadata = frozenset(index for index, column in enumerate(kept) if column not in columns.unit)
    log_info(f"{table.name} has a row per trait. Read as {format_count(len(rows), 'row')} with traits as columns.")
    return ImageTable(table.name, header, rows, kept.index(path_column), metadata)


def _join_observations(
    traits: _Traits, image_traits: set[str], columns: _LongColumns
) -> Iterator[tuple[Row, dict[str, str]]]:
    """Yield each image row of one unit with the values of its other `traits`, by heading.

    If the images are from several days, each has that day's values. A day without an image gives a row without one.
    """
    image_days = {columns.get_day(row) for trait in image_traits for row in traits.get(trait, ())}
    visits = defaultdict[str, _Traits](lambda: defaultdict(list))
    for trait, rows in traits.items():
        days = set(map(columns.get_day, rows))
        # A trait that was scored on one day belongs to the only visit with images, even if that was another day.
        is_one_visit = len(image_days) <= 1 and len(days) == 1
        for row in rows:
            day = min(image_days, default="") if is_one_visit or not image_traits else columns.get_day(row)
            visits[day][trait].append(row)
    for visit in visits.values():
        images = [row for trait, rows in visit.items() if trait in image_traits for row in rows]
        if not images:
            number, cells = next(iter(visit.values()))[0]
            cells = ["" if column in (columns.trait, columns.value) else cell for column, cell in enumerate(cells)]
            images = [Row(number, cells)]
        others = {key: [row.get_cell(columns.value) for row in visit[key]] for key in visit if key not in image_traits}
        for index, image in enumerate(images):
            yield image, _spread_values(others, index, len(images))


def _spread_values(traits: dict[str, list[str]], image_index: int, image_count: int) -> dict[str, str]:
    """Return one image's cells by heading. Repeated values of one of `traits` pair with as many images, in order."""
    cells = {}
    for trait, values in traits.items():
        if len(values) == image_count or len(set(values)) == 1:
            cells[trait] = values[image_index % len(values)]
        else:
            cells |= {trait: ""} | {f"{trait} {number}": value for number, value in enumerate(values, 1)}
    return cells


def _stack_columns(table: Table, columns: list[int]) -> ImageTable:
    """Return a row for each image in `columns`, and one for a row with none. `observation_id` groups a row's images."""
    kept = [column for column in range(len(table.header)) if column not in columns]
    rows = []
    for row in table.rows:
        require_row_width(table, row)
        for column in [column for column in columns if not is_missing_image(row.get_cell(column))] or columns[:1]:
            added = f"{table.name}:{row.number}", table.header[column], row.get_cell(column)
            rows.append(Row(row.number, [*map(row.get_cell, kept), *added]))
    log_info(f"{table.name} has images in {table.quote_columns(columns)}. Each is read as a row of its own.")
    header = _append_headings([table.header[column] for column in kept], ["observation_id", "image_column", "image"])
    return ImageTable(table.name, header, rows, len(header) - 1, frozenset({len(kept), len(kept) + 1}))


def _append_headings(header: list[str], names: Sequence[str]) -> list[str]:
    """Return `header` followed by `names`, each numbered if it is blank or already used."""
    header = header.copy()
    for name in names:
        candidates = (name if number == 1 else f"{name or 'trait'}_{number}" for number in count(1))
        header.append(next(each for each in candidates if each and each not in header))
    return header
