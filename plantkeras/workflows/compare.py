"""`plantkeras compare`: the metrics and costs of finished runs, with paired significance tests."""

import os
from collections.abc import Iterable

from plantkeras.errors import InputError
from plantkeras.heads import HEAD_TYPES
from plantkeras.reports.comparison import Comparison, ComparisonTable
from plantkeras.reports.paths import name_directories
from plantkeras.runs import Run
from plantkeras.utils.console import log_info
from plantkeras.utils.files import PathLike, check_output_path


def compare(runs: Iterable[PathLike], *, out: PathLike | None = None) -> Comparison:
    """Tabulate runs, and test each pair for a significant difference in their labels, grades and percent diseased.

    If every run was trained with `folds`, their out-of-fold predictions are compared instead of their test splits.

    Args:
        runs: Two or more run directories. Each is named by the shortest suffix of its path that is unique.
        out: A new directory for comparison.html, comparison.csv and comparison.svg.

    Raises:
        InputError: If there are fewer than two different runs, or a run's result files are incomplete.
    """
    opened = {run.path.resolve(): run for run in map(Run.open, [runs] if isinstance(runs, str | os.PathLike) else runs)}
    if len(opened) < 2:
        raise InputError("compare needs two or more different runs. Give the directories that `train` wrote.")
    output_directory = None if out is None else check_output_path(out)
    named = dict(zip(name_directories(list(opened)), opened.values(), strict=True))
    split = "cross_validation" if all(run.out_of_fold_file.is_file() for run in named.values()) else "test"
    try:
        head_types = {each.noun: each for each in HEAD_TYPES}.values()
        tables = list(filter(None, (each.compare_runs(named, split) for each in head_types)))
        costs = ComparisonTable.from_costs(named)
    except (FileNotFoundError, KeyError, ValueError) as error:
        raise InputError(
            f"one of {', '.join(named)} has incomplete results ({error}). Restore it, or train again."
        ) from None
    tables.sort(key=lambda table: len(table.rows) < len(named))
    if len(tables[0].rows) < len(named):
        contents = "; ".join(f"{table.title.lower()} in {', '.join(table.rows)}" for table in tables)
        raise InputError(f"the runs share no metric: {contents}.")
    comparison = Comparison(tables, costs)
    if output_directory:
        comparison.save(output_directory)
        log_info(f"Wrote the page, table and chart to {output_directory}.")
    return comparison
