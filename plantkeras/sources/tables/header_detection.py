"""Header detection: distinguishes a table's headings from the title rows above them and the data rows below."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile
from statistics import mode

from plantkeras.sources.tables.cells import has_letter, is_file_name, is_missing_image
from plantkeras.sources.tables.formats.rows import Row
from plantkeras.sources.tables.path_columns import PATH_HEADINGS, is_image_heading
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.utils.text import make_match_key, normalize_header

LABEL_HEADINGS = {
    noun + suffix
    for noun in ("label", "class", "category", "disease", "diagnosis", "condition", "target")
    for suffix in ("", "s", "name", "label", "id")
}
NO_HEADER = Row(0, [])
MAX_HEADER_ROWS = 200


def find_header(rows: list[Row], resolver: ImagePathResolver, explicit: Collection[str]) -> Row:
    """Return the header among the non-blank `rows`, or `NO_HEADER`.

    It is the row above the first file name that has the most known headings: those of images, those of labels, and
    the normalized `explicit` ones that the options name. Without any, it is the widest row above the first one that
    resembles the data or has an image id. Ties go to the upper of adjacent rows, so that no data row is lost.
    """
    rows, known_headings = rows[:MAX_HEADER_ROWS], (explicit, PATH_HEADINGS, LABEL_HEADINGS)
    above = list(takewhile(lambda row: not any(map(is_file_name, row.cells)), rows))
    body = rows[len(above) :]
    image_column = next(i for i, cell in enumerate(body[0].cells) if is_file_name(cell)) if body else None
    is_single_column = all(row.filled_count == 1 for row in body or rows[1:])
    width = mode([row.filled_count for row in rows if row.filled_count > 1] or [1])
    candidates = [row for row in above if is_single_column or row.filled_count > 1]
    patterns = Counter(item for cells in {tuple(row.cells) for row in rows} for item in _list_patterns(cells))

    def list_recurring_patterns(row: Row) -> list[str]:
        return [pattern for column, pattern in _list_patterns(row.cells) if patterns[column, pattern] > 1]

    def count_known_headings(row: Row) -> int:
        # In a long table, `photo` and `disease` are also values of the column of traits.
        unique = [cell for column, cell in enumerate(row.cells) if patterns[column, _make_pattern(cell)] <= 1]
        headings = set(map(normalize_header, unique))
        if row is rows[0]:  # The column `rust` may have the values `rust` and `healthy`.
            headings |= set(map(normalize_header, row.cells)).intersection(explicit)
        cell = row.get_cell(image_column)
        has_image_heading = cell in unique and is_image_heading(cell) and not is_missing_image(cell)
        return sum(not headings.isdisjoint(known) for known in known_headings) or has_image_heading

    def is_data(row: Row) -> bool:
        word_count = sum(has_letter(pattern) for _, pattern in _list_patterns(row.cells))
        recurring_count = sum(map(has_letter, list_recurring_patterns(row)))
        cell = row.get_cell(image_column)
        if cell.strip() and is_missing_image(cell):
            return True
        return 2 * recurring_count >= word_count or (not body and bool(resolver.resolve(row.get_cell(0))))

    best_count = max(map(count_known_headings, candidates), default=0)
    if best_count:
        candidates = [row for row in candidates if count_known_headings(row) == best_count]
    else:
        candidates = [row for row in candidates if not _has_captioned_values(row)]
        leading = takewhile(lambda row: row.filled_count < width or not is_data(row), candidates)
        candidates = [row for row in leading if not is_data(row)]

    def score_row(row: Row) -> tuple[int, int]:
        return min(row.filled_count, width), -len(list_recurring_patterns(row))

    best_score = max(map(score_row, candidates), default=None)
    best = {row.number: row for row in candidates if score_row(row) == best_score}
    if not body:
        return next(iter(best.values()), NO_HEADER)
    # A blank row separates a title from the table, and a header may be repeated.
    first_rows = [row for number, row in best.items() if number - 1 not in best]
    return next((row for row in first_rows if row.cells == first_rows[-1].cells), NO_HEADER)


def _has_captioned_values(row: Row) -> bool:
    """Return whether only some cells of `row` end with a colon, as in the title `Site:,north`."""
    return 0 < sum(cell.rstrip().endswith(":") for cell in row.cells) < row.filled_count


def _list_patterns(cells: Sequence[str]) -> list[tuple[int, str]]:
    return [(column, _make_pattern(cell)) for column, cell in enumerate(cells) if cell.strip()]


def _make_pattern(cell: str) -> str:
    """Return `cell` with each run of digits replaced by 0, so that `P5` and `P12` are equal."""
    return re.sub(r"\d+", "0", make_match_key(cell))
