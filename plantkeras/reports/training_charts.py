"""The charts of training: learning curves and filters."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from plantkeras.reports.chart_style import (
    GREEN,
    NARROW_WIDTH,
    ORANGE,
    responsive_chart,
    set_accuracy_limits,
)

MAX_FILTERS, MAX_NARROW_FILTERS = 24, 8
MAX_SNAPSHOTS = 6


@responsive_chart
def plot_learning_curves(figure: Figure, is_narrow: bool, history: Sequence[dict[str, float]]) -> None:
    """Plot loss and accuracy by epoch from `history`, the rows of history.csv."""
    figure.set_size_inches((NARROW_WIDTH, 4.6) if is_narrow else (9, 2.8))
    epochs = [row["epoch"] for row in history]
    marker = "o" if len(history) < 20 else ""
    loss, accuracy = figure.subplots(*((2, 1) if is_narrow else (1, 2)), gridspec_kw={"wspace": 0.3, "hspace": 0.35})
    for axes, key in (loss, "loss"), (accuracy, "accuracy"):
        for column, name, color in (key, "Training", GREEN), (f"val_{key}", "Validation", ORANGE):
            if column in history[0]:
                values = [row[column] for row in history]
                axes.plot(epochs, values, color=color, label=name, marker=marker, markersize=3)
        axes.set(xlabel="Epoch", ylabel=key.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    loss.set_ylim(bottom=0)
    loss.legend(loc="upper right")
    set_accuracy_limits(accuracy)
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))


@responsive_chart
def plot_filters(figure: Figure, is_narrow: bool, kernels: NDArray[np.floating]) -> None:
    """Plot the first convolution's `kernels`, of shape (snapshots, height, width, channels, filters)."""
    epochs = np.unique(np.linspace(0, len(kernels) - 1, MAX_SNAPSHOTS).round().astype(int))
    tiles = kernels[epochs, ..., : MAX_NARROW_FILTERS if is_narrow else MAX_FILTERS].astype(np.float32)
    # All snapshots of a filter share one scale, so that changes in magnitude are visible.
    tiles = 0.5 + 0.5 * tiles / np.maximum(abs(tiles).max(axis=(0, 1, 2, 3)), 1e-12)
    tiles = np.pad(tiles, [(0, 0), (0, 1), (0, 1), (0, 0), (0, 0)], constant_values=1)
    rows, height, width, channels, columns = tiles.shape
    mosaic = tiles.transpose(0, 1, 4, 2, 3).reshape(rows * height, columns * width, channels)

    figure.set_size_inches(0.35 * columns, 0.35 * rows)
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], frame_on=False)
    axes.imshow(mosaic, cmap="gray", vmin=0, vmax=1, interpolation="none")
    names = [f"Epoch {epoch}" if epoch else "At the start" for epoch in epochs]
    axes.set_yticks(height * np.arange(rows) + height / 2 - 1, names)
    axes.tick_params(length=0)
