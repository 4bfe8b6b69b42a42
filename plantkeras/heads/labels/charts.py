"""The charts of a classifier: confusion matrix, reliability diagram and coverage."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.metrics import compute_reliability
from plantkeras.reports.chart_style import (
    GRAY,
    GREEN,
    ORANGE,
    add_percent_axes,
    chart,
    format_axis_label,
    format_narrow_label,
    responsive_chart,
    set_accuracy_limits,
)

MAX_MATRIX_CLASSES, MAX_NARROW_MATRIX_CLASSES = 40, 6
_CHARACTERS_PER_INCH = 11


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
    axes = add_percent_axes(figure, "Stated confidence", "Accuracy")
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
    axes = add_percent_axes(figure, "Images classified, most confident first", "Accuracy")
    axes.plot([0, *covered / covered[-1]], [accuracy[0], *accuracy], color=GREEN, drawstyle="steps-pre")
    if predictions.is_ok.any():
        point = predictions.is_ok.mean(), predictions.is_correct[predictions.is_ok].mean()
        axes.plot(*point, "o", color=ORANGE, label="Predictions marked ok", clip_on=False)
        axes.legend(loc="lower left")
    set_accuracy_limits(axes)
