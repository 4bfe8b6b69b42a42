"""The result of `compare`: text tables, an HTML page, a chart and a CSV file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from plantkeras.evaluation.intervals import Metrics
from plantkeras.reports import chart_style
from plantkeras.reports.html_pages import render_template, write_page
from plantkeras.reports.text import format_table
from plantkeras.runs import Run
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.text import make_printable


class Column(NamedTuple):
    """A value of each run: its `key` in the run's row, its heading, its formatter, and whether the chart has it."""

    key: str
    title: str
    format_value: Callable[[Any], str]
    is_plotted: bool = False


@dataclass(frozen=True)
class ComparisonTable:
    """The metrics of one kind of head, or the costs, in the runs that have them.

    Attributes:
        title: The table's heading.
        columns: What it shows.
        rows: Each run's values, by its name.
        terms: The definitions of the columns.
        tests: A sentence on each pair of runs that was tested.
        warnings: A sentence on each reason why runs are not comparable.
        csv_prefix: What precedes each key in comparison.csv.
    """

    title: str
    columns: Sequence[Column]
    rows: Mapping[str, Metrics]
    terms: str
    tests: Sequence[str] = ()
    warnings: Sequence[str] = ()
    csv_prefix: str = ""

    @classmethod
    def from_costs(cls, runs: Mapping[str, Run]) -> ComparisonTable:
        columns = [
            Column("recipe", "Recipe", str),
            Column("parameters", "Parameters", "{:,}".format, is_plotted=True),
            Column("litert_bytes", "Size", lambda size: f"{size / 1e6:,.1f} MB", is_plotted=True),
            Column("training_seconds", "Training time", "{:,.0f} s".format, is_plotted=True),
            Column("photos_per_second", "Images per second", "{:,.0f}".format, is_plotted=True),
        ]
        recipes = {name: run.config["recipe"] for name, run in runs.items()}
        rows = {name: {"recipe": each["name"] or each["model"], **runs[name].costs} for name, each in recipes.items()}
        terms = "Size is that of model.tflite. Time and speed were measured on the machine that trained each run."
        return cls("Costs", columns, rows, terms)

    def build_cells(self) -> list[list[str]]:
        """Return the header, and then a row for each run."""
        rows = ([name, *(each.format_value(row[each.key]) for each in self.columns)] for name, row in self.rows.items())
        return [["Run", *(column.title for column in self.columns)], *rows]

    def __str__(self) -> str:
        return format_table(self.build_cells(), text_columns=1) + "".join(
            f"{x}\n" for x in (*self.warnings, *self.tests)
        )


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`, which prints as text and renders as HTML in a notebook.

    Attributes:
        tables: Those of the heads. The first has every run.
        costs: The recipe and the costs of every run.
    """

    tables: Sequence[ComparisonTable]
    costs: ComparisonTable

    def __repr__(self) -> str:
        return make_printable("\n".join(map(str, [*self.tables, self.costs])).rstrip())

    def _repr_html_(self) -> str:
        return render_template("comparison.html", comparison=self, chart=_plot_runs([self.tables[0], self.costs]))

    def save(self, directory: Path) -> None:
        """Write comparison.html, comparison.svg and comparison.csv to `directory`."""
        chart, page = _plot_runs([self.tables[0], self.costs]), "comparison.html"
        write_page(directory / page, "base.html", title="Runs compared", part=page, comparison=self, chart=chart)
        chart.save(directory, "comparison")
        names = list(self.costs.rows)
        columns: dict[str, list[Any]] = {"run": names, "recipe": [row["recipe"] for row in self.costs.rows.values()]}
        for table in self.tables[0], self.costs, *self.tables[1:]:
            for key in (each.key for each in table.columns if not each.key.endswith(("recipe", "_interval"))):
                heading = table.csv_prefix + key
                heading = f"{table.title.lower().replace(' ', '_')}_{key}" if heading in columns else heading
                columns[heading] = [table.rows.get(name, {}).get(key) for name in names]
        write_csv(directory / "comparison.csv", list(columns), zip(*columns.values(), strict=True))


@chart_style.responsive_chart
def _plot_runs(figure: Figure, is_narrow: bool, tables: Sequence[ComparisonTable]) -> None:
    """Plot a panel for each plotted column of `tables`, which have the same runs: intervals, or else bars."""
    columns = [(column, table.rows.values()) for table in tables for column in table.columns if column.is_plotted]
    names, color = list(tables[0].rows), chart_style.GREEN
    row_count, column_count = (len(columns), 1) if is_narrow else (-(-len(columns) // 3), 3)
    figure.set_size_inches(chart_style.NARROW_WIDTH if is_narrow else 8, row_count * (0.6 + 0.4 * len(names)))
    figure.set_layout_engine("constrained", hspace=0.05, wspace=0.08)
    panels, positions = figure.subplots(row_count, column_count, sharey=True, squeeze=False), range(len(names))
    for axes, ((key, title, format_value, _), rows) in zip(panels.flat, columns, strict=False):
        ends = values = [row[key] or 0 for row in rows]
        if all(f"{key}_interval" in row for row in rows):
            starts, ends = np.transpose([row[f"{key}_interval"] for row in rows])
            axes.hlines(positions, starts, ends, color=chart_style.GRAY)
            axes.plot(values, positions, "o", color=color)
            axes.xaxis.set(major_formatter=PercentFormatter(1), major_locator=MaxNLocator(2))
        else:
            axes.barh(positions, values, 0.6, color=color)
            axes.set_xticks([])
            axes.spines["bottom"].set_visible(False)
        for position, row, end in zip(positions, rows, ends, strict=True):
            axes.annotate(format_value(row[key]), (end, position), (7, 0), textcoords="offset points", va="center")
        axes.set_title(title)
        axes.tick_params("y", length=0)
    format_label = chart_style.format_narrow_label if is_narrow else chart_style.format_axis_label
    panels[0, 0].set_yticks(positions, map(format_label, names))
    panels[0, 0].set_ylim(len(names) - 0.4, -0.6)
