"""Schema inference: finds a table's header and rows, and its label, grade, group and split columns."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain

from plantkeras.datasets.manifest import restore_headings
from plantkeras.datasets.split_names import parse_split_name
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.sources.boxes.table_columns import BoxColumns, find_box_columns
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables import group_columns
from plantkeras.sources.tables.cells import has_letter, parse_one_hot_cell
from plantkeras.sources.tables.formats.rows import ImageTable, Row, Table
from plantkeras.sources.tables.header_detection import LABEL_HEADINGS, find_header
from plantkeras.sources.tables.path_columns import PATH_HEADINGS
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.sources.tables.reshaping import reshape_table
from plantkeras.utils.text import is_mostly, make_match_key, normalize_header, normalize_text, quote_names

_LABEL_STUDIO_HEADINGS = {"id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"}
_SPLIT_HEADINGS = {"set", "subset", "dataset", "partition"}
_ID_SUFFIX = re.compile(r"(?i:[\W_]u{0,2}id)$|[a-z]I[dD]$")
_MAX_MISLABELED_SHARE = 0.02
"""In a multiclass table, up to this fraction of the rows may have several labels."""


class MissingGradeColumnError(InputError):
    """A table has no column with the name in `SourceOptions.severity_column`."""


@dataclass(frozen=True)
class Columns:
    """The column indices of each role in a table."""

    path: int
    labels: list[int]
    """One label column, or one one-hot column per class. In a table with grades alone, the `severity` column."""
    severity: int | None
    box: BoxColumns | None
    group: int | None
    split: int | None
    possible_groups: list[int]
    """The columns with a group-like heading or repeated ids, whether or not one is selected."""
    split_flags: dict[int, str]
    """The split that each boolean column such as `is_valid` marks. Empty if there is a `split` column."""

    def read_flagged_split(self, row: Row) -> str:
        """Return the split that `split_flags` give `row`, or "" if there are none."""
        marked = (split for column, split in self.split_flags.items() if parse_one_hot_cell(row.get_cell(column)))
        return next(marked, "test" if "train" in self.split_flags.values() else "train") if self.split_flags else ""


def find_image_list(name: str, rows: list[Row], resolver: ImagePathResolver, options: SourceOptions) -> ImageTable:
    """Separate the header of the sheet `name` from its titles and data `rows`, and reshape to one row per image.

    Columns without a heading are named `column 1`, `column 2`, and so on.

    Raises:
        InputError: If there are no data rows, or the column of images is missing or ambiguous.
    """
    names = options.path_column, options.label_column, options.severity_column
    explicit = {normalize_header(part) for each in names if each for part in (each, *each.split(","))} - {"none"}
    header = find_header(rows, resolver, explicit)
    if not (data_rows := [row for row in rows if row.number > header.number and row.cells != header.cells]):
        raise InputError(f"{name} lists no images: it has no rows. Use a column such as path.")
    width = max(len(row.cells) for row in ([header] if header.filled_count > 1 else [header, *data_rows]))
    headings = restore_headings([normalize_text(header.get_cell(i)) or f"column {i + 1}" for i in range(width)])
    return reshape_table(Table(name, headings, data_rows), resolver, options)


def find_columns(table: ImageTable, options: SourceOptions, *, requires_labels: bool) -> Columns:
    """Infer the role of each column of `table` that `options` does not name.

    Unless it `requires_labels`, a table whose other columns are empty or hold group ids has no label column.

    Raises:
        InputError: If the label column is missing or ambiguous.
    """
    path = table.path_column
    group_name = None if options.disables_groups else options.group_column
    explicit = [table.get_column(group_name)] if group_name else []
    split = _infer_split_column(table)
    flags = _find_split_flags(table) if split is None else {}
    severity = _get_grade_column(table, options)
    has_box_cells = table.is_run_split or (table.has_canonical_cells and "box" in table.header)
    box = None if options.boxes == "ignore" or has_box_cells else find_box_columns(table)
    if severity is not None and make_match_key(options.label_column or "") == "none":
        labels = [severity]
    elif options.disables_labels:
        labels = []
    elif options.label_column:
        labels = table.get_columns(options.label_column)
    else:
        taken = {path, split, severity, *flags, *explicit, *table.rank_columns(group_columns.CERTAIN_GROUP_HEADINGS)}
        taken.update(table.metadata_columns)
        taken.update([*box.values, *box.image_size] if box else ())
        if table.match_columns({"annotationid", "leadtime"}):
            taken.update(table.match_columns(_LABEL_STUDIO_HEADINGS))
        rest = [column for column in range(len(table.header)) if column not in taken]
        labels = _infer_label_columns(table, rest, severity, has_task=bool(options.task), is_required=requires_labels)
    if options.disables_groups:
        return Columns(path, labels, severity, box, None, split, [], flags)
    # Under --label-column group, the groups are the classes.
    candidates = explicit or [column for column in group_columns.find_group_candidates(table) if column != path]
    groups = [column for column in candidates if column not in (*labels, severity)]
    group = next(iter(groups), None) if explicit else group_columns.choose_group_column(table, groups, labels)
    used = {path, severity, *labels, *groups, *table.match_columns(PATH_HEADINGS | LABEL_HEADINGS)}
    ids = [column for column, name in enumerate(table.header) if column not in used and _ID_SUFFIX.search(name)]
    groups += [column for column in ids if not explicit and 1 < len(table.get_values(column)) < len(table.rows)]
    groups = [column for column in groups if column == group or column not in table.metadata_columns]
    return Columns(path, labels, severity, box, group, split, groups, flags)


def is_multilabel_count(multiple_count: int, row_count: int) -> bool:
    """Return whether `multiple_count` rows with several labels, among `row_count`, are too many to be mistakes."""
    return multiple_count > max(1, _MAX_MISLABELED_SHARE * row_count)


def _get_grade_column(table: Table, options: SourceOptions) -> int | None:
    if not options.severity_column:
        has_grades = table.is_run_split or (table.has_canonical_cells and "original_severity" in table.header)
        return next(iter(table.match_columns({"severity"})), None) if has_grades else None
    if normalize_header(options.severity_column) not in table.keys:
        error = make_unknown_name_error("column", options.severity_column, table.header)
        raise MissingGradeColumnError(f"{table.name}: {error}")
    return table.get_column(options.severity_column)


def _infer_split_column(table: Table) -> int | None:
    likely = [c for c in table.match_columns(_SPLIT_HEADINGS) if any(map(parse_split_name, table.get_values(c)))]
    by_value = (column for column in range(len(table.header)) if _contains_splits(table, column))
    return next(chain(table.match_columns({"split"}), likely, by_value), None)


def _find_split_flags(table: Table) -> dict[int, str]:
    """Map boolean columns such as `is_test` to their splits. A mostly true `is_valid` is a quality flag instead."""
    flags = {}
    for column, name in enumerate(table.keys):
        if name.startswith("is") and (split := parse_split_name(name[2:])):
            counts = Counter(map(parse_one_hot_cell, table.get_cells(column)))
            if counts.keys() == {True, False} and (split != "val" or counts[True] <= counts[False]):
                flags[column] = split
    return flags


def _contains_splits(table: Table, column: int) -> bool:
    """Return whether `column` contains only split names, including train and at least one other."""
    values = table.get_values(column) - {""}
    return all(map(parse_split_name, values)) and {"train"} < set(map(parse_split_name, values))


def _infer_label_columns(
    table: Table, rest: list[int], severity: int | None, *, has_task: bool, is_required: bool
) -> list[int]:
    """Return the label column or the one-hot columns among `rest`, which have no other role, or else `severity`."""
    named = [column for column in table.match_columns(LABEL_HEADINGS) if column in rest]
    rest = [column for column in rest if table.get_values(column) != {""}]
    groups = group_columns.find_group_candidates(table)
    non_ids = [column for column in rest if not (column in groups and group_columns.contains_ids(table, column))]
    if not is_required and severity is None and set(named or rest).isdisjoint(non_ids):
        return []
    if len(plain := [column for column in named if table.keys[column] == "label"]) == 1:
        return plain
    one_hot = [column for column in rest if _is_one_hot(table, column)]
    if len(one_hot) > 1 and set(named) <= set(one_hot):
        one_hot = [column for column in rest if column in one_hot or _is_graded_class(table, column, one_hot)]
        if others := [c for c in rest if c not in one_hot + groups and _contains_classes(table, c)]:
            raise InputError(
                f"{table.name}: the labels could be in {table.quote_columns(others)}, or one-hot in "
                f"{table.quote_columns(one_hot)}. Use --label-column, with commas between one-hot columns."
            )
        if not has_task:
            _require_unambiguous_task(table, one_hot)
        return one_hot
    choices = [column for column in table.match_columns({"choice", "choices"}) if column in rest]
    if severity is not None and not named and not choices:
        if others := [c for c in rest if c in one_hot or (c in non_ids and _contains_classes(table, c))]:
            raise InputError(
                f"{table.name}: {table.quote_columns(others)} could hold labels beside the grades. "
                "Name the labels' column with --label-column, or give --label-column none for the grades alone."
            )
        return [severity]
    if not (candidates := named or choices or non_ids or rest):
        headings = quote_names(table.header)
        raise InputError(f"{table.name} has no column of labels among {headings}. Add one, or use --label-column.")
    if len(candidates) > 1:
        raise InputError(f"{table.name}: the labels could be in {table.quote_columns(candidates)}. Use --label-column.")
    return candidates


def _require_unambiguous_task(table: Table, one_hot: list[int]) -> None:
    """Raise `InputError` if the `one_hot` columns of `table` could be either classes or independent labels."""
    counts = [_count_positives(row, one_hot) for row in table.rows]
    multiple_count = sum(count > 1 for count in counts)
    if is_multilabel_count(multiple_count, len(counts)):
        for column in one_hot if len(one_hot) > 2 else ():
            if all(count - _count_positives(row, [column]) == 1 for row, count in zip(table.rows, counts, strict=True)):
                classes = ",".join(table.header[other] for other in one_hot if other != column)
                raise InputError(
                    f'{table.name}: each row sets exactly one column apart from "{table.header[column]}". If that is a '
                    f'label too, give --task multilabel. If not, give --task multiclass --label-column "{classes}".'
                )
    elif counts.count(1) < 0.5 * len(counts) or multiple_count > 0.25 * len(counts):
        raise InputError(
            f"{table.name}: many rows set none or several of {table.quote_columns(one_hot)}. If these are independent "
            "labels, give --task multilabel. If they are classes, give --task multiclass, which leaves out the rows "
            "with several. Otherwise name the label column with --label-column."
        )


def _count_positives(row: Row, columns: list[int]) -> int:
    return sum(bool(parse_one_hot_cell(row.get_cell(column))) for column in columns)


def _contains_classes(table: Table, column: int) -> bool:
    """Return whether most cells of `column` are recurring words, unlike dates, measurements or remarks."""
    has_words = is_mostly(map(has_letter, table.get_cells(column)))
    return has_words and 1 < len(table.get_values(column) - {""}) <= len(table.rows) / 2


def _is_graded_class(table: Table, column: int, one_hot: list[int]) -> bool:
    """Return whether `column`, with grades such as 2, is 0 where one of `one_hot` is set. A severity is not."""
    cells = [row.get_cell(column) for row in table.rows if _count_positives(row, one_hot)]
    is_exclusive = bool(cells) and is_mostly(bool(cell.strip()) and parse_one_hot_cell(cell) is False for cell in cells)
    return is_exclusive and any(map(parse_one_hot_cell, table.get_cells(column)))


def _is_one_hot(table: Table, column: int) -> bool:
    """Return whether `column` is mostly boolean. A typo or a totals row must not remove a class."""
    cells = list(filter(None, map(str.strip, table.get_cells(column))))
    grade_count = sum(cell.isdecimal() and parse_one_hot_cell(cell) is None for cell in cells)  # As in severity 0-4.
    return is_mostly(parse_one_hot_cell(cell) is not None for cell in cells) and grade_count <= max(2, len(cells) / 50)
