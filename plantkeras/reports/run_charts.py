"""The charts of report.html: learning curves, confusion matrix, reliability diagram, coverage and filters."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.evaluation.metrics import compute_reliability
from plantkeras.heads.masks.metrics import MaskScore
from plantkeras.reports.chart_style import (
    GRAY,
    GREEN,
    NARROW_WIDTH,
    ORANGE,
    chart,
    format_axis_label,
    format_narrow_label,
    responsive_chart,
)

MAX_MATRIX_CLASSES, MAX_NARROW_MATRIX_CLASSES = 40, 6
MAX_FILTERS, MAX_NARROW_FILTERS = 24, 8
MAX_SNAPSHOTS = 6
_CHARACTERS_PER_INCH = 11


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
    _set_accuracy_limits(accuracy)
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))


@responsive_chart
def plot_confusion_matrix(figure: Figure, is_narrow: bool, classes: Sequence[str], counts: NDArray[np.integer]) -> None:
    """Plot `counts` of shape (classes, classes), limited to the classes with the most errors."""
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(
        np.argsort(-errors, kind="stable")[: MAX_NARROW_MATRIX_CLASSES if is_narrow else MAX_MATRIX_CLASSES]
    )
    counts, fractions = counts[np.ix_(shown, shown)], fractions[np.ix_(shown, shown)]

    side = min(2.3 if is_narrow else 6.2, 1 + 0.5 * shown.size)
    font_size = 8 if is_narrow or shown.size > 12 else 10
    figure.set_size_inches(side, side)
    axes = figure.add_axes((0, 0, 1, 1), xlabel="Prediction", ylabel="Label")
    if shown.size < len(classes):
        axes.set_title(f"The {shown.size} classes with the most errors", size=9)
    # Correct predictions are green and errors brown. The square root keeps rare errors visible.
    shade = np.sqrt(fractions) * np.where(np.eye(shown.size), 1, -1)
    axes.imshow(shade, cmap="BrBG", vmin=-1.2, vmax=1.2, interpolation="none")
    for row, column in np.argwhere(counts):
        count = str(counts[row, column])
        size = min(font_size, 100 * side / shown.size / len(count))
        color = "white" if fractions[row, column] > 0.45 else "black"
        axes.text(column, row, count, ha="center", va="center", size=size, color=color, in_layout=False)
    column_names = row_names = [format_axis_label(classes[index]) for index in shown]
    if max(map(len, row_names)) * shown.size > _CHARACTERS_PER_INCH * side:  # The names would overlap, so number them.
        column_names = [str(index + 1) for index in shown]
        row_names = [f"{name}  ({number})" for name, number in zip(row_names, column_names, strict=True)]
    row_names = list(map(format_narrow_label, row_names)) if is_narrow else row_names
    axes.set_xticks(range(shown.size), column_names, size=min(font_size, 9) if shown.size <= 30 else 7)
    axes.set_yticks(range(shown.size), row_names, size=font_size)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


@chart
def plot_reliability(figure: Figure, predictions: LabeledPredictions) -> None:
    """Plot the accuracy of `predictions` against their confidence, by confidence bin."""
    bins = compute_reliability(predictions)
    axes = _add_percent_axes(figure, "Stated confidence", "Accuracy")
    axes.plot([0, 1], [0, 1], color=GRAY, linestyle="--", linewidth=1)
    areas = 15 + 200 * bins.counts / bins.counts.sum()
    axes.scatter(bins.confidence, bins.accuracy, areas, color=GREEN, clip_on=False, zorder=3)
    for confidence, accuracy, count in zip(*bins, strict=True):
        axes.annotate(f"{count:,}", (confidence, accuracy), (0, 10), textcoords="offset points", ha="center", size=8)
    axes.set_ylim(0, 1)


@chart
def plot_coverage(figure: Figure, predictions: LabeledPredictions) -> None:
    """Plot the accuracy of the most confident `predictions` against their fraction of all predictions."""
    _, levels, counts = np.unique(-predictions.confidence, return_inverse=True, return_counts=True)
    covered = counts.cumsum()
    accuracy = np.bincount(levels, predictions.is_correct).cumsum() / covered
    axes = _add_percent_axes(figure, "Images classified, most confident first", "Accuracy")
    axes.plot([0, *covered / covered[-1]], [accuracy[0], *accuracy], color=GREEN, drawstyle="steps-pre")
    if predictions.is_ok.any():
        point = predictions.is_ok.mean(), predictions.is_correct[predictions.is_ok].mean()
        axes.plot(*point, "o", color=ORANGE, label="Predictions marked ok", clip_on=False)
        axes.legend(loc="lower left")
    _set_accuracy_limits(axes)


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


@chart
def plot_percent_agreement(figure: Figure, scores: Sequence[MaskScore]) -> None:
    """Plot the predicted against the true percent diseased of `scores`, with the line of equality."""
    axes = _add_percent_axes(figure, "Percent diseased in the mask", "Predicted percent diseased")
    points = np.array([(score.true_percent, score.predicted_percent) for score in scores]) / 100
    true, predicted = points.T
    is_unfamiliar = np.array([score.status == "unfamiliar" for score in scores])
    limit = max(0.01, 1.05 * points.max())
    axes.plot([0, limit], [0, limit], "--", color=GRAY, linewidth=1)
    axes.scatter(
        true[~is_unfamiliar], predicted[~is_unfamiliar], s=16, color=GREEN, alpha=0.7, linewidths=0, clip_on=False
    )
    if is_unfamiliar.any():
        axes.scatter(
            true[is_unfamiliar],
            predicted[is_unfamiliar],
            s=16,
            color=ORANGE,
            marker="x",
            clip_on=False,
            label="Unfamiliar",
        )
        axes.legend(loc="lower right")
    axes.set(xlim=(0, limit), ylim=(0, limit), aspect="equal")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _add_percent_axes(figure: Figure, xlabel: str, ylabel: str) -> Axes:
    figure.set_size_inches(NARROW_WIDTH, 3.1)
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _set_accuracy_limits(axes: Axes) -> None:
    """Set the y limits of `axes` from just below the lowest value to just above 100%."""
    bottom = max(0, min(0.95, axes.dataLim.y0 - 0.02))
    axes.set_ylim(bottom, 1 + (1 - bottom) / 50)
