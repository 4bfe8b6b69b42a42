"""A study's chart: reproduced and published test metrics, validation curves, and the effect size of each claim."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from plantkeras.reports.chart_style import GRAY, GREEN, chart
from plantkeras.runs import Run
from plantkeras.utils.csv_io import read_csv
from reproduce.effects import Estimate
from reproduce.studies import Claim, Study

METRIC_TITLES = {"accuracy": "Test accuracy", "macro_f1": "Test macro F1"}


@chart
def plot_study(
    figure: Figure,
    study: Study,
    metrics: dict[str, Estimate],
    effects: dict[Claim, Estimate],
    runs: dict[str, list[Run]],
) -> None:
    """Plot `study`. `metrics` and `runs`, the folds of one seed, have its finished experiments by name."""
    experiments = study.experiments
    heights = [1.6 + 0.2 * len(experiments), 0.8 + 0.2 * len(study.claims)]
    figure.set_size_inches(9, sum(heights))
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(2, height_ratios=heights)
    upper, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    (metric_axes, curve_axes), effect_axes = upper.subplots(1, 2), lower.subplots()

    colors = [f"C{index}" for index in range(len(experiments))]
    _plot_estimates(metric_axes, {each.name: metrics.get(each.name) for each in experiments}, colors)
    if published := [(each.published_value, index) for index, each in enumerate(experiments) if each.published_value]:
        metric_axes.plot(*zip(*published, strict=True), "x", color="black", label="published")
        metric_axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08))
    metric_axes.set_title(f"{METRIC_TITLES[study.metric]}, with its interval")

    for experiment, color in zip(experiments, colors, strict=True):
        curves = [
            [float(row["val_accuracy"]) for row in read_csv(run.history_file)] for run in runs.get(experiment.name, [])
        ]
        means = list(map(np.mean, zip(*curves, strict=False)))
        curve_axes.plot(range(1, len(means) + 1), means, color, lw=1)
    curve_axes.set(title="Mean validation accuracy, in the same colors", xlabel="Epoch")
    curve_axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    curve_axes.yaxis.set_major_formatter(PercentFormatter(1, 0))

    _plot_estimates(
        effect_axes, {str(claim): effects.get(claim) for claim in study.claims}, [GREEN] * len(study.claims)
    )
    effect_axes.axvline(0, color=GRAY, lw=1)
    effect_axes.set_title("Effect of each claim, with its interval")


def _plot_estimates(axes: Axes, estimates: dict[str, Estimate | None], colors: Sequence[str]) -> None:
    for index, (estimate, color) in enumerate(zip(estimates.values(), colors, strict=True)):
        if estimate:
            lower, upper = estimate.interval
            axes.hlines(index, lower, upper, color=color)
            axes.plot(estimate.value, index, "o", color=color)
    axes.set_yticks(range(len(estimates)), list(estimates))
    axes.set_ylim(len(estimates) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
