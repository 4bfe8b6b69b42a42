"""`--group-by`: assigns rows to groups and clusters, and builds the table of estimates."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from plantkeras.errors import InputError
from plantkeras.sources.tables.formats.rows import Table
from plantkeras.surveys.estimation import Estimate, compute_estimates
from plantkeras.surveys.input_rows import InputRow
from plantkeras.surveys.statistics import Statistic
from plantkeras.surveys.tables import JoinedRow, OutputTable, create_output_table
from plantkeras.utils.console import log_info
from plantkeras.utils.text import format_count, make_spelling_key, normalize_text, quote_names

type RowResult = tuple[InputRow, Any]
"""A row, and the prediction or measurement of its image or of one of its leaves."""
type ColumnNames = str | Sequence[str]
"""A list of headings, or one text with commas between them."""


class Grouping:
    """The columns that define groups, and clusters within a group. Without `cluster_by`, each image is a cluster.

    Raises:
        InputError: If a column is unknown or ambiguous, or one of `rows` is not from a table with all of them.
    """

    def __init__(
        self, headings: dict[str, str], rows: Sequence[InputRow], group_by: ColumnNames, cluster_by: ColumnNames | None
    ) -> None:
        if not all(row.cells for row in rows):
            raise InputError("--group-by takes its columns from a table. Give only tables that list the images.")
        self.headings = {key: headings[key] for key in _find_column_keys(group_by, headings, "--group-by")}
        self.cluster_keys = _find_column_keys(cluster_by or (), headings, "--cluster-by")
        if not self.headings:
            raise InputError("--group-by names no column. Give one or more, such as plot,treatment.")
        for key in dict.fromkeys([*self.headings, *self.cluster_keys]):
            if not all(key in row.cells for row in rows):
                raise InputError(f'not every table has the column "{key}". Spell it alike in all of them.')
            _warn_of_irregular_cells(key, [normalize_text(row.cells[key]) for row in rows])

    def summarize_results(self, joined: Sequence[RowResult], statistics: Sequence[Statistic]) -> OutputTable:
        """Return a row for each of `statistics` in each group of `joined`, in order of first appearance."""
        groups = defaultdict[tuple[str, ...], list[RowResult]](list)
        for row, result in joined:
            groups[tuple(normalize_text(row.cells[key]) for key in self.headings)].append((row, result))
        estimates: list[JoinedRow] = []
        for members in groups.values():
            rows, results = zip(*members, strict=True)
            # Under --per-leaf, an image that is unreadable or cannot be segmented hides an unknown number of leaves.
            max_leaf_count = max(Counter(rows).values())
            weights = [max_leaf_count if result.leaf_index is None else 1 for result in results]
            clusters = map(self._get_cluster_key, rows, results, strict=True)
            estimates += ((rows[0].cells, each) for each in compute_estimates(results, clusters, weights, statistics))
        return create_output_table(self.headings, Estimate._fields, "group_", estimates)

    def _get_cluster_key(self, row: InputRow, result: Any) -> Hashable:
        cells = tuple(normalize_text(row.cells[key]) for key in self.cluster_keys)
        return cells or ((result.path, result.page_index) if result.path else row)


def _find_column_keys(names: ColumnNames, headings: dict[str, str], flag: str) -> list[str]:
    """Return the distinct keys in `headings` of `names`, which is the value of `flag`."""
    table, keys = Table(f"the table of {flag}", list(headings.values()), []), list(headings)
    columns = (table.get_column(name.strip()) for name in (names.split(",") if isinstance(names, str) else names))
    return [keys[column] for column in dict.fromkeys(columns)]


def _warn_of_irregular_cells(key: str, cells: Sequence[str]) -> None:
    """Log the blanks among the `cells` of the column `key`, and values that may be spellings of one."""
    if blank_count := cells.count(""):
        log_info(f'"{key}" is blank in {format_count(blank_count, "row")}. Blank counts as a value of its own.')
    values = list(dict.fromkeys(filter(None, cells)))
    spelling_counts = Counter(map(make_spelling_key, values))
    if similar := [value for value in values if spelling_counts[make_spelling_key(value)] > 1]:
        log_info(f'"{key}" has values that are spelled almost alike, and stay separate: {quote_names(similar)}.')
