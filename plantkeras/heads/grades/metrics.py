"""Metrics of ordered grades: accuracy, quadratic kappa, mean absolute error and the confusion matrix."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL, Metrics, compute_confidence_interval, encode_groups
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.metrics import compute_confusion_matrix, compute_reliability
from plantkeras.utils.arrays import Indices

BOOTSTRAP_COUNT = 1000


def select_grades(predictions: LabeledPredictions, grades: list[str]) -> LabeledPredictions:
    """Return the predictions of the samples with one of `grades`, with the grade as the label on both sides."""
    graded = predictions.select([sample.severity in grades for sample in predictions.samples])
    return LabeledPredictions(
        [replace(sample, label=sample.severity, labels=None) for sample in graded.samples],
        grades,
        [
            replace(
                each,
                label=each.severity,
                labels=None,
                confidence=max((each.severity_probabilities or {"": 0}).values()),
            )
            for each in graded.predictions
        ],
    )


def compute_severity_metrics(predictions: LabeledPredictions, grades: list[str]) -> dict[str, Metrics]:
    """Return the entry `severity` of a split's metrics, or nothing if no sample has a grade.

    The mean absolute error counts steps between grades.
    """
    graded = select_grades(predictions, grades)
    if not graded.samples:
        return {}
    groups, confusion = encode_groups(graded.samples), compute_confusion_matrix(graded)
    metrics = {
        "accuracy": float(graded.is_correct.mean()),
        "accuracy_interval": compute_confidence_interval(graded.is_correct, groups),
    }
    intervals = compute_grade_intervals(graded.labels, graded.predicted, groups, len(grades))
    for name, compute_metric in _METRICS.items():
        metrics |= {name: float(compute_metric(confusion)), f"{name}_interval": intervals[name]}
    is_ok_correct = graded.is_correct[graded.is_ok]
    metrics |= {
        "ok_count": is_ok_correct.size,
        "ok_accuracy": float(is_ok_correct.mean()) if is_ok_correct.size else None,
        "ok_accuracy_interval": compute_confidence_interval(is_ok_correct, groups[graded.is_ok]),
    }
    details = {"count": len(graded.samples), "grades": grades, "confusion": confusion.tolist()}
    return {"severity": metrics | {"calibration_error": compute_reliability(graded).calibration_error} | details}


def compute_grade_intervals(
    labels: Indices, predicted: Indices, groups: Indices, grade_count: int
) -> dict[str, list[float]]:
    """Return the bounds of `kappa` and `mean_absolute_error` at `CONFIDENCE_LEVEL`, by a Bayesian bootstrap of groups.

    As in `compute_confidence_interval`, each bound adds one pseudo-group: in the corner of the confusion matrix that
    moves it most. So a small or perfect sample allows for errors that it happens to lack. With two grades and one
    sample per group, the interval of the mean error is the Clopper-Pearson interval.

    Args:
        labels: The true rank of each sample, shape (n,).
        predicted: Its predicted rank, shape (n,).
        groups: Its group index, shape (n,).
        grade_count: The number of ranks.
    """
    rng, sizes, cells = np.random.default_rng(0), np.bincount(groups), labels * grade_count + predicted
    weights = (rng.exponential(size=sizes.size)[groups] for _ in range(BOOTSTRAP_COUNT))
    resampled = np.array([np.bincount(cells, each, grade_count**2) for each in weights])
    resampled = resampled.reshape(BOOTSTRAP_COUNT, grade_count, grade_count)
    pseudo_weights = sizes[groups].mean() * rng.exponential(size=BOOTSTRAP_COUNT)
    tail, quantiles = (1 - CONFIDENCE_LEVEL) / 2, {name: list[NDArray[np.floating]]() for name in _METRICS}
    for row, column in product((0, -1), repeat=2):
        augmented = resampled.copy()
        augmented[:, row, column] += pseudo_weights
        for name, compute_metric in _METRICS.items():
            quantiles[name].append(np.quantile(compute_metric(augmented), [tail, 1 - tail]))
    return {name: [float(np.min(each)), float(np.max(each))] for name, each in quantiles.items()}


def _get_distances(confusion: NDArray[np.number]) -> NDArray[np.integer]:
    ranks = np.arange(confusion.shape[-1])
    return np.asarray(abs(ranks[:, np.newaxis] - ranks))


def _compute_mean_error(confusion: NDArray[np.number]) -> NDArray[np.floating]:
    """Return the mean distance from the diagonal of each matrix in `confusion`, shape (..., grades, grades)."""
    return np.asarray((confusion * _get_distances(confusion)).sum((-2, -1)) / confusion.sum((-2, -1)))


def _compute_kappa(confusion: NDArray[np.number]) -> NDArray[np.floating]:
    """Return Cohen's kappa with quadratic weights, like `_compute_mean_error`. It is 0 if only one grade occurs."""
    chance = (
        confusion.sum(-1, keepdims=True) * confusion.sum(-2, keepdims=True) / confusion.sum((-2, -1), keepdims=True)
    )
    observed, expected = ((each * _get_distances(confusion) ** 2).sum((-2, -1)) for each in (confusion, chance))
    return np.asarray((expected - observed) / np.maximum(expected, 1e-12))


_METRICS = {"kappa": _compute_kappa, "mean_absolute_error": _compute_mean_error}
