"""Group column inference: selects the column of leaf or plant ids, and forward-fills its cells."""

import re
from collections import defaultdict
from itertools import accumulate, pairwise
from statistics import median, median_high

from plantkeras.datasets.manifest import SPLITS
from plantkeras.sources.tables.cells import MISSING_ID
from plantkeras.sources.tables.formats.rows import Table
from plantkeras.utils.text import is_id_like, is_mostly, make_match_key

CERTAIN_GROUP_HEADINGS = ("groupid", "plantid", "treeid", "leafid", "group")
_GROUP_HEADINGS = [
    noun + suffix
    for noun in ("group", "plant", "tree", "vine", "bush", "pot", "plot", "specimen", "leaf")
    for suffix in ("", "id", "no", "nr", "num", "number", "code", "tag")
]
_ID_WORD = "id|uu?id|identifier|code|barcode|tag|key|ref|name"
_PARTS = "leaf|leaflet|stem|trunk|branch|shoot|root|tuber|flower|fruit|berry|seed|ear|spike|panicle|lesion"
_PART_HEADING = re.compile(rf"(?:id)?(?:{_PARTS}|blatt|feuille|hoja|folha)(?!ling)")
_PLANT_HEADING = re.compile("plant|tree|vine|bush|specimen|individual|subject|seedling|pflanze|baum|arbre|[aá]rbol")
_OTHER_GROUP_HEADING = re.compile(
    r"(?:id|source|original|parent)?"
    r"(?:group|plant|tree|vine|bush|pot|plot|specimen|leaf|sample|video|clip|burst|sequence|series|individual|subject"
    r"|seedling|branch|shoot|fruit|observation|blatt|pflanzen?|baum|feuille|plante|arbre|hoja|planta|[aá]rbol|folha)"
    rf"(?:{_ID_WORD}|no|nr|num|number|nummer|index|idx|label|file|filename)?"
    rf"|(?:{_PARTS})(?:id|uu?id|no|nr)|accession(?:id|no|nr|number)?"
)
_EXPLICIT_ID_HEADING = re.compile(rf"id.+|.+(?:{_ID_WORD})|video|individual")
# Words under these headings may be crop names or positions.
_AMBIGUOUS_HEADING = re.compile(r"(?:plant[ae]?|pflanzen?|fruit|group)(?:name)?|.+label")
# With one row per value, these are row numbers.
_ROW_ID_HEADING = re.compile(r".*(?:sample|observation|sequence).*")
_DITTO = re.compile(r"""["'“”„〃^]+|ditto|idem|same(?: as above)?""", re.IGNORECASE)


def find_group_candidates(table: Table) -> list[int]:
    """Return the indices of the columns of `table` with a group-like heading, the most usual headings first."""
    usual = table.rank_columns(_GROUP_HEADINGS)
    others = [c for c, name in enumerate(table.keys) if c not in usual and _OTHER_GROUP_HEADING.fullmatch(name)]
    counts = {column: len(table.get_values(column)) for column in others}
    ids = [c for c in others if counts[c] < len(table.rows) or not _ROW_ID_HEADING.match(table.keys[c])]
    return usual + sorted(ids, key=counts.__getitem__)  # Coarser groups leak less.


def choose_group_column(table: Table, candidates: list[int], labels: list[int]) -> int | None:
    """Choose the first of `candidates` whose ids can split the classes in `labels`, or one with an unambiguous heading.

    A column with one row per value, or one that subdivides another, yields to the other candidates.
    """
    certain = [column for column in table.rank_columns(CERTAIN_GROUP_HEADINGS) if column in candidates]
    ids = [column for column in candidates if column in certain or contains_ids(table, column)]
    ids += [column for column in candidates if column not in ids and _contains_word_ids(table, column, labels)]
    unusual = [column for column in ids if table.keys[column] not in _GROUP_HEADINGS]
    explicit = [column for column in unusual if _EXPLICIT_ID_HEADING.fullmatch(table.keys[column])]
    splittable = [column for column in ids if _can_split(table, column, labels)]
    repeated = [column for column in splittable if len(table.get_values(column)) < len(table.rows)]
    outermost = [c for c in repeated if not any(_is_subdivision(table, c, other) for other in repeated if other != c)]
    return next(iter(outermost + splittable + certain + explicit), None)


def contains_ids(table: Table, column: int) -> bool:
    """Return whether most values of `column` are like '12', 'B' or 'tree 7', and not like 'Apple'."""
    values = table.get_values(column) - {""}
    return bool(values) and is_mostly(map(is_id_like, values))


def fill_groups(cells: list[str]) -> list[str]:
    """Forward-fill group ids that are written on the first row of each group only, and resolve ditto marks.

    A dash among `cells` counts as a blank, and `NA` as a missing id that is never filled. Blanks remain where the
    layout shows ids that are merely missing: the first row has none, ids often repeat on the next row, few ids precede
    a blank, or one run of blanks is far longer than the others.
    """
    cells = [cell if cell.strip("-_.\N{EN DASH}\N{EM DASH}") else "" for cell in cells]
    cells = [*accumulate(cells, lambda above, cell: above if _DITTO.fullmatch(cell) else cell, initial="")][1:]
    lengths = [end - start for start, end in pairwise([*(i for i, cell in enumerate(cells) if cell), len(cells)])]
    long_runs = [length for length in lengths if length > 1]
    repeat_count = sum(bool(cell) and cell == following for cell, following in pairwise(cells))
    has_runs = len(long_runs) >= max(2, len(lengths) / 10, 2 * repeat_count)
    if has_runs and cells[0] and max(lengths) <= 20 * median(long_runs):
        cells = [*accumulate(cells, lambda above, cell: cell or above, initial="")][1:]
    return ["" if MISSING_ID.fullmatch(cell) else cell for cell in cells]


def _is_subdivision(table: Table, column: int, other: int) -> bool:
    """Return whether `column` holds parts of the plants in `other`, or positions that recur in each of its samples."""
    name, other_name = table.keys[column], table.keys[other]
    pair_count = len({(row.get_cell(column), row.get_cell(other)) for row in table.rows})
    is_position = "sample" in other_name and len(table.get_values(column)) < len(table.get_values(other)) < pair_count
    return bool(_PART_HEADING.match(name) and (is_position or _PLANT_HEADING.search(other_name)))


def _contains_word_ids(table: Table, column: int, labels: list[int]) -> bool:
    """Return whether the words in `column` are ids: by a heading such as `Tree name`, their number or their nesting."""
    name, groups = table.keys[column], _get_groups_by_class(table, column, labels)
    value_count = len(table.get_values(column) - {""})
    if value_count > 1 and _EXPLICIT_ID_HEADING.fullmatch(name) and not _AMBIGUOUS_HEADING.fullmatch(name):
        return True
    is_nested = sum(map(len, groups)) <= 1.25 * value_count
    return _can_split(table, column, labels) and (is_nested or value_count >= max(10, len(table.rows) / 30))


def _can_split(table: Table, column: int, labels: list[int]) -> bool:
    """Return whether the median class has a group in `column` for each split. One rare class does not prevent it."""
    return median_high(map(len, _get_groups_by_class(table, column, labels))) >= len(SPLITS)


def _get_groups_by_class(table: Table, column: int, labels: list[int]) -> list[set[str]]:
    groups = defaultdict(set)
    for row in table.rows:
        groups[tuple(make_match_key(row.get_cell(label)) for label in labels)].add(make_match_key(row.get_cell(column)))
    return [names - {""} for names in groups.values()]
