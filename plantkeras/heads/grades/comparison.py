"""The table of `compare` for runs with grades."""

from collections.abc import Mapping

from plantkeras.heads.grades.metrics import select_grades
from plantkeras.heads.labels.comparison import read_predictions
from plantkeras.heads.labels.significance import compare_all_pairs
from plantkeras.reports.comparison import Column, ComparisonTable
from plantkeras.reports.text import format_percent
from plantkeras.runs import Run

_COLUMNS = [Column("accuracy", "Grade accuracy", format_percent), Column("kappa", "Kappa", "{:.2f}".format)]
_TERMS = "Kappa is 1 for perfect grades and 0 for guesses."


def compare_grades(runs: Mapping[str, Run], split: str) -> ComparisonTable | None:
    """Return the metrics on `split` of those `runs` that have grades. Grades that are labels are tested as labels."""
    if not (rows := {name: each for name, run in runs.items() if (each := run.metrics[split].get("severity"))}):
        return None
    graded = {
        name: select_grades(read_predictions(runs[name], split), metrics["grades"])
        for name, metrics in rows.items()
        if metrics["grades"] != runs[name].classes
    }
    tests = [f"Severity: {pair}" for pair in compare_all_pairs(graded)]
    return ComparisonTable("Severity", _COLUMNS, rows, _TERMS, tests, csv_prefix="severity_")
