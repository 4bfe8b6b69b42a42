"""`--group-by`: assigns rows to groups and clusters, and builds the table of estimates."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from plantkeras.errors import InputError
from plantkeras.surveys.estimation import Estimate, Observation, compute_estimates
from plantkeras.surveys.input_rows import InputRow, find_column_keys
from plantkeras.surveys.statistics import Statistic
from plantkeras.surveys.tables import OutputTable, create_output_table
from plantkeras.utils.console import log_info
from plantkeras.utils.text import format_count, make_match_key, normalize_text, quote_names

type RowResults = tuple[InputRow, list[Any]]
"""A row, and the prediction or measurement of its image or of each of its leaves."""


class Grouping:
    """The columns that define groups and clusters.

    Args:
        headings: The headings by column key.
        rows: The survey's rows, which are checked.
        group_by: The columns whose values define a group.
        cluster_by: The columns whose values define a cluster within a group. If empty, each image is one.

    Raises:
        InputError: If a column is unknown or ambiguous, or a row is not from a table with all of them.
    """

    def __init__(
        self,
        headings: dict[str, str],
        rows: Sequence[InputRow],
        group_by: str | Sequence[str],
        cluster_by: str | Sequence[str] | None,
    ) -> None:
        if not all(row.cells for row in rows):
            raise InputError("--group-by takes its columns from a table. Give only tables that list the images.")
        self.headings = {key: headings[key] for key in find_column_keys(group_by, headings, "--group-by")}
        self.cluster_keys = find_column_keys(cluster_by or (), headings, "--cluster-by")
        if not self.headings:
            raise InputError("--group-by names no column. Give one or more, such as plot,treatment.")
        for key in dict.fromkeys([*self.headings, *self.cluster_keys]):
            if not all(key in row.cells for row in rows):
                raise InputError(f'not every table has the column "{key}". Spell it alike in all of them.')
            _warn_of_irregular_cells(key, [normalize_text(row.cells[key]) for row in rows])

    def summarize_results(self, joined: Sequence[RowResults], statistics: Sequence[Statistic]) -> OutputTable:
        """Return a row for each of `statistics` in each group of `joined`, in order of first appearance."""
        groups = defaultdict[tuple[str, ...], list[RowResults]](list)
        for row, results in joined:
            groups[tuple(normalize_text(row.cells[key]) for key in self.headings)].append((row, results))
        rows = (
            (members[0][0].cells, estimate)
            for members in groups.values()
            for estimate in compute_estimates(list(self._create_observations(members)), statistics)
        )
        return create_output_table(self.headings, Estimate._fields, "group_", rows)

    def _create_observations(self, members: Sequence[RowResults]) -> Iterator[Observation]:
        # Under --per-leaf, an image that is unreadable or cannot be segmented hides an unknown number of leaves.
        max_leaf_count = max(len(results) for _, results in members)
        for index, (row, results) in enumerate(members):
            cluster: Hashable = tuple(normalize_text(row.cells[key]) for key in self.cluster_keys)
            for result in results:
                weight = max_leaf_count if getattr(result, "leaf_index", None) is None else 1
                image = (result.path, result.page_index) if result.path else index
                yield Observation(result, cluster or image, weight)


def _warn_of_irregular_cells(key: str, cells: Sequence[str]) -> None:
    """Log the blanks among the `cells` of the column `key`, and values that may be spellings of one."""
    if blank_count := cells.count(""):
        log_info(f'"{key}" is blank in {format_count(blank_count, "row")}. Blank counts as a value of its own.')
    spelling_keys = {value: make_match_key(value).rstrip(".").lstrip("0") for value in dict.fromkeys(cells) if value}
    spelling_counts = Counter(spelling_keys.values())
    if similar := [value for value, spelling_key in spelling_keys.items() if spelling_counts[spelling_key] > 1]:
        log_info(f'"{key}" has values that are spelled almost alike, and stay separate: {quote_names(similar)}.')
