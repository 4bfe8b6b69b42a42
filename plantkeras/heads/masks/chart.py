"""The chart of percent diseased."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantkeras.heads.masks.metrics import MaskScore
from plantkeras.reports.chart_style import (
    GRAY,
    GREEN,
    ORANGE,
    add_percent_axes,
    chart,
)


@chart
def plot_percent_agreement(figure: Figure, scores: Sequence[MaskScore]) -> None:
    """Plot the predicted against the true percent diseased of `scores`, with the line of equality."""
    axes = add_percent_axes(figure, "Percent diseased in the mask", "Predicted percent diseased")
    points = np.array([(score.true_percent, score.predicted_percent) for score in scores]) / 100
    is_unfamiliar = np.array([score.status == "unfamiliar" for score in scores])
    limit = max(0.01, 1.05 * points.max())
    axes.plot([0, limit], [0, limit], "--", color=GRAY, linewidth=1)
    familiar, unfamiliar = points[~is_unfamiliar].T, points[is_unfamiliar].T
    axes.scatter(familiar[0], familiar[1], s=16, color=GREEN, alpha=0.7, linewidths=0, clip_on=False)
    if is_unfamiliar.any():
        axes.scatter(unfamiliar[0], unfamiliar[1], s=16, color=ORANGE, marker="x", clip_on=False, label="Unfamiliar")
        axes.legend(loc="lower right")
    axes.set(xlim=(0, limit), ylim=(0, limit), aspect="equal")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
