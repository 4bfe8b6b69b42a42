"""The result of `compare`: a text table, an HTML page, a chart and a CSV file."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.evaluation.significance import Difference, match_samples
from plantkeras.heads.masks.comparison import SegmentationComparison
from plantkeras.reports.chart_style import (
    GRAY,
    GREEN,
    NARROW_WIDTH,
    format_axis_label,
    format_narrow_label,
    responsive_chart,
)
from plantkeras.reports.html_pages import render_template, write_page
from plantkeras.reports.text import format_interval, format_p_value, format_percent, format_table
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.text import format_count, make_printable, quote_names

_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "accuracy": ("Accuracy", format_percent),
    "macro_f1": ("Macro F1", format_percent),
    "parameters": ("Parameters", lambda count: f"{count:,}"),
    "litert_bytes": ("Size", lambda size: f"{size / 1e6:,.1f} MB"),
    "training_seconds": ("Training time", lambda seconds: f"{seconds:,.0f} s"),
    "photos_per_second": ("Images per second", lambda speed: f"{speed:,.0f}"),
}
"""The title and the formatter of each compared metric, by its key in metrics.json or costs.json."""
_SEVERITY_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "accuracy": ("Grade accuracy", format_percent),
    "kappa": ("Kappa", lambda kappa: f"{kappa:.2f}"),
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`, which prints as a table and renders as HTML in a notebook.

    Attributes:
        runs: Each run's `recipe`, test metrics and costs, by name.
        differences: The significance test of each comparable pair of runs.
        warning: A line for each reason why runs are not comparable; empty if they all are.
        grade_differences: Like `differences`, for the severity grades of runs that also have labels.
        segmentation: The comparison of the runs that were trained with masks, if any was.
    """

    runs: dict[str, dict[str, Any]]
    differences: list[Difference]
    warning: str
    grade_differences: list[Difference]
    segmentation: SegmentationComparison | None = None

    def __repr__(self) -> str:
        table, tests = format_table(self._build_table(), text_columns=2), self._format_tests()
        masks = f"\n{self.segmentation}" if self.segmentation else ""
        return make_printable("\n".join(filter(None, [table, self.warning, *tests, masks])))

    def _repr_html_(self) -> str:
        return render_template("comparison.html", **self._build_context())

    def save(self, directory: Path) -> None:
        """Write comparison.html, comparison.svg and comparison.csv to `directory`."""
        context = self._build_context()
        write_page(directory / "comparison.html", "base.html", title="Runs compared", part="comparison.html", **context)
        context["chart"].save(directory, "comparison")
        keys = ["recipe", "count", "errors", *_COLUMNS]
        columns = {key: [metrics[key] for metrics in self.runs.values()] for key in keys}
        columns |= {f"severity_{key}": values for key, values in self._get_severity_columns().items()}
        write_csv(directory / "comparison.csv", ["run", *columns], zip(self.runs, *columns.values(), strict=True))

    def _build_context(self) -> dict[str, Any]:
        # One table would be wider than a printed page, so the costs have their own.
        cost_titles = {"Recipe", *(title for title, formatter in _COLUMNS.values() if formatter is not format_percent)}
        columns = list(zip(*self._build_table(), strict=True))
        parts = ([each for each in columns[1:] if (each[0] in cost_titles) == is_cost] for is_cost in (False, True))
        tables = [list(zip(columns[0], *part, strict=True)) for part in parts]
        context = {"tables": tables, "warning": self.warning, "tests": self._format_tests()}
        return context | {"chart": _plot_runs(self.runs), "segmentation": self.segmentation}

    def _format_tests(self) -> list[str]:
        grade_tests = (f"Severity: {_format_difference(pair)}" for pair in self.grade_differences)
        return [*map(_format_difference, self.differences), *grade_tests]

    def _get_severity_columns(self) -> dict[str, list[float | None]]:
        """Return each run's severity metrics by key, or nothing if no run has grades."""
        values = [metrics.get("severity", {}) for metrics in self.runs.values()]
        return {key: [each.get(key) for each in values] for key in _SEVERITY_COLUMNS} if any(values) else {}

    def _build_table(self) -> list[list[str]]:
        """Return the header, and then a row for each run."""
        accuracy, *others = (title for title, _ in _COLUMNS.values())
        rows = [["Run", "Recipe", "Errors", accuracy, f"{CONFIDENCE_LEVEL:.0%} interval", *others]]
        for name, metrics in self.runs.items():
            accuracy, *others = (format_value(metrics[key]) for key, (_, format_value) in _COLUMNS.items())
            errors, interval = f"{metrics['errors']:,} of {metrics['count']:,}", metrics["accuracy_interval"]
            rows.append([name, metrics["recipe"], errors, accuracy, format_interval(interval), *others])
        for key, values in self._get_severity_columns().items():
            title, format_value = _SEVERITY_COLUMNS[key]
            for row, cell in zip(rows, [title, *("–" if x is None else format_value(x) for x in values)], strict=True):
                row.append(cell)
        return rows


def describe_mismatch(a: str, b: str, runs: Mapping[str, LabeledPredictions]) -> str:
    """Return a warning if `runs[a]` and `runs[b]` differ in their classes or in a shared image's label, else ""."""
    prefix = f"{a} and {b} are not comparable, and are not tested for significance"
    exclusive = []
    for name, other in (a, b), (b, a):
        other_classes = set(map(str.casefold, runs[other].classes))
        if classes := [label for label in runs[name].classes if label.casefold() not in other_classes]:
            exclusive.append(f"only {name} has {quote_names(classes)}")
    if exclusive:
        return f"{prefix}: their classes differ ({'; '.join(exclusive)})."
    pairs = list(zip(*match_samples(runs[a], runs[b]), strict=True))
    if count := sum(runs[a].samples[i].label.casefold() != runs[b].samples[j].label.casefold() for i, j in pairs):
        return f"{prefix}: their labels differ on {count:,} of {format_count(len(pairs), 'shared test image')}."
    return ""


def describe_test_overlap(runs: Iterable[LabeledPredictions]) -> str:
    """Return a warning if `runs` do not all have the same test images, else ""."""
    hashes = [{sample.sample_id for sample in run.samples} for run in runs]
    if (shared := set.intersection(*hashes)) == set.union(*hashes):
        return ""
    return (
        f"The runs' test images differ ({len(shared):,} in common), so their accuracies are not "
        "directly comparable. To test on the same images, train each on one run's split.csv."
    )


def _format_difference(pair: Difference) -> str:
    images = format_count(pair.shared_count, "shared test image")
    if not pair.only_better:
        return f"{pair.better} and {pair.worse} are correct on the same ones of {images}."
    finding = f"Any difference between {pair.better} and {pair.worse} could be chance"
    if pair.significant:
        finding = f"{pair.better} is better than {pair.worse} by more than chance"
    counts = f"only the first is correct on {pair.only_better:,} and only the second on {pair.only_worse:,}"
    return f"{finding} ({format_p_value(pair.p_value)}): of {images}, {counts}."


@responsive_chart
def _plot_runs(figure: Figure, is_narrow: bool, runs: dict[str, dict[str, Any]]) -> None:
    row_count, column_count = (len(_COLUMNS), 1) if is_narrow else (2, 3)
    figure.set_size_inches(NARROW_WIDTH if is_narrow else 8, row_count * (0.6 + 0.4 * len(runs)))
    figure.set_layout_engine("constrained", hspace=0.05, wspace=0.08)
    panels, rows = figure.subplots(row_count, column_count, sharey=True, squeeze=False), range(len(runs))
    for axes, (key, (title, format_value)) in zip(panels.flat, _COLUMNS.items(), strict=True):
        ends = values = [metrics[key] for metrics in runs.values()]
        if format_value is format_percent:
            starts, ends = np.transpose([metrics[f"{key}_interval"] for metrics in runs.values()])
            axes.hlines(rows, starts, ends, color=GRAY)
            axes.plot(values, rows, "o", color=GREEN)
            axes.xaxis.set(major_formatter=PercentFormatter(1), major_locator=MaxNLocator(2))
        else:
            axes.barh(rows, values, 0.6, color=GREEN)
            axes.set_xticks([])
            axes.spines["bottom"].set_visible(False)
        for row, value, end in zip(rows, values, ends, strict=True):
            axes.annotate(format_value(value), (end, row), (7, 0), textcoords="offset points", va="center")
        axes.set_title(title)
        axes.tick_params("y", length=0)
    panels[0, 0].set_yticks(rows, map(format_narrow_label if is_narrow else format_axis_label, runs))
    panels[0, 0].set_ylim(len(runs) - 0.4, -0.6)
