"""Tables that `review` saved, whose own columns have replaced those that the source options name."""

from dataclasses import replace
from pathlib import Path

from plantkeras.datasets.manifest import has_review_columns, restore_headings
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.rows import TABLE_SUFFIXES, Table, read_sheets
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.text import normalize_header


def find_review_table(path: Path, sheet: str | None = None) -> Table | None:
    """Return the table in the file at `path` if `review` saved it. A spreadsheet may have saved it again since."""
    for rows in read_sheets(path, sheet).values() if path.suffix.lower() in TABLE_SUFFIXES else ():
        for index, row in enumerate(rows):
            if has_review_columns(header := restore_headings([cell.strip() for cell in row.cells])):
                return Table(path.name, header, [each for each in rows[index + 1 :] if each.cells != row.cells])
    return None


def restrict_options(path: Path, options: SourceOptions, *, is_only_source: bool) -> SourceOptions:
    """Return `options` without those that describe another table, if `review` saved the one at `path`.

    Such an option names a column that the table lacks, or a directory of images although its paths need none.
    """
    if not (options.has_table_options and path.is_file() and (table := find_review_table(path, options.sheet))):
        return options

    def keep_existing(name: str | None) -> str | None:
        headings = {*map(normalize_header, table.header), "none"}
        is_one_hot = set(map(normalize_header, (name or "").split(","))) <= headings
        return name if name and (normalize_header(name) in headings or is_one_hot) else None

    cells = (unescape_cell(row.get_cell(table.header.index("path")).strip()) for row in table.rows)
    has_own_images = any((path.parent / cell).is_file() for cell in cells)
    has_grades = "original_severity" in table.header
    return replace(
        options,
        photos=None if has_own_images else options.photos,
        path_column=keep_existing(options.path_column),
        label_column=keep_existing(options.label_column),
        severity_column=options.severity_column
        and (keep_existing(options.severity_column) or ("severity" if has_grades else options.severity_column)),
        # Its grades have been renamed once, and a chain such as 0=1, 1=2 must not shift them again.
        rename_grade={
            old: new for old, new in options.rename_grade.items() if old not in options.rename_grade.values()
        },
        group_column=options.group_column if is_only_source else keep_existing(options.group_column),
    )
