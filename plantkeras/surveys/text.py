"""The terminal text of a survey."""

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.reports.text import format_percent, format_table
from plantkeras.surveys.estimation import Estimate
from plantkeras.surveys.statistics import MEAN_SEVERITY
from plantkeras.surveys.tables import OutputTable

_HEADINGS = ("Statistic", "Estimate", f"{CONFIDENCE_LEVEL:.0%} interval", "With uncertain", "Bounds", "ok")
_NOTE = "Estimates use only the ok results, so abstentions can bias them. The bounds hold whatever the others show."


def format_groups(groups: OutputTable) -> str:
    """Format `groups` as aligned lines, with each group's cells on its first line only."""
    key_count = len(groups.headings)
    lines = [[*groups.headings.values(), *_HEADINGS]]
    previous_keys = None
    for row in groups.rows:
        keys, estimate = row[:key_count], Estimate._make(row[key_count:])
        lines.append([*(keys if keys != previous_keys else [""] * key_count), *_format_estimate(estimate)])
        previous_keys = keys
    return format_table(lines, key_count + 1) + _NOTE


def _format_estimate(row: Estimate) -> list[str]:
    def format_number(number: float | None) -> str:
        if number is None or row.label is not None:
            return format_percent(number)
        return f"{number:.2f}" if row.statistic == MEAN_SEVERITY else f"{number:.2f}%"

    def format_range(low: float | None, high: float | None) -> str:
        return format_number(None) if low is None else f"{format_number(low)} to {format_number(high)}"

    return [
        row.statistic.replace("_", " ") if row.label is None else f"incidence of {row.label}",
        format_number(row.estimate),
        format_range(row.ci_low, row.ci_high),
        format_number(row.estimate_with_uncertain),
        format_range(row.bound_low, row.bound_high),
        f"{row.ok:,} of {row.total:,}",
    ]
