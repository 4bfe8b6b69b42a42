"""Tables that `review` saved, whose own columns have replaced those that the source options name."""

from dataclasses import replace
from pathlib import Path

from plantkeras.datasets.manifest import has_review_columns, restore_headings
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.rows import TABLE_SUFFIXES, Sheets, Table, read_sheets
from plantkeras.sources.tables.header_detection import MAX_HEADER_ROWS
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.text import normalize_header


def find_review_table(path: Path, sheet: str | None = None, sheets: Sheets | None = None) -> Table | None:
    """Return the table in `path`, or in its already read `sheets`, that `review` and perhaps a spreadsheet saved."""
    for rows in (sheets or read_sheets(path, sheet)).values() if path.suffix.lower() in TABLE_SUFFIXES else ():
        for index, row in enumerate(rows[:MAX_HEADER_ROWS]):
            if has_review_columns(header := restore_headings([cell.strip() for cell in row.cells])):
                return Table(path.name, header, [each for each in rows[index + 1 :] if each.cells != row.cells])
    return None


def restrict_options(
    path: Path, options: SourceOptions, sheets: Sheets | None = None, *, is_only_source: bool
) -> SourceOptions:
    """Return `options` without those that describe another table, if `review` saved the one at `path`.

    Such an option names a column that the table lacks, or a directory of images although its paths need none.
    """
    if not (options.has_table_options and (table := find_review_table(path, options.sheet, sheets))):
        return options

    def keep_existing(name: str | None) -> str | None:
        headings = {*table.keys, "none"}
        is_one_hot = set(map(normalize_header, (name or "").split(","))) <= headings
        return name if name and (normalize_header(name) in headings or is_one_hot) else None

    cells = table.get_cells(table.header.index("path"))
    has_own_images = any((path.parent / unescape_cell(cell.strip())).is_file() for cell in cells)
    grade_column, renames = options.severity_column, options.rename_grade
    has_grades = grade_column and "original_severity" in table.header
    return replace(
        options,
        photos=None if has_own_images else options.photos,
        path_column=keep_existing(options.path_column),
        label_column=keep_existing(options.label_column),
        severity_column=keep_existing(grade_column) or ("severity" if has_grades else grade_column),
        # Its grades have been renamed once, and a chain such as 0=1, 1=2 must not shift them again.
        rename_grade={old: new for old, new in renames.items() if old not in renames.values()},
        group_column=options.group_column if is_only_source else keep_existing(options.group_column),
    )
