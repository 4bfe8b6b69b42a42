"""Metrics of ordered grades: accuracy, quadratic kappa, mean absolute error and the confusion matrix."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL, compute_confidence_interval, encode_groups
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.evaluation.metrics import Metrics, compute_confusion_matrix, compute_reliability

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

    The mean absolute error counts steps between grades. Its interval and kappa's come from a bootstrap over groups.
    """
    graded = select_grades(predictions, grades)
    if not graded.samples:
        return {}
    groups, confusion = encode_groups(graded.samples), compute_confusion_matrix(graded)
    group_count, cells = groups.max() + 1, graded.labels * len(grades) + graded.predicted
    rng = np.random.default_rng(0)
    weights = (
        np.bincount(rng.integers(group_count, size=group_count), minlength=group_count) for _ in range(BOOTSTRAP_COUNT)
    )
    resampled = np.array(
        [np.bincount(cells, each[groups], confusion.size).reshape(confusion.shape) for each in weights]
    )
    metrics = {
        "accuracy": float(graded.is_correct.mean()),
        "accuracy_interval": compute_confidence_interval(graded.is_correct, groups),
    }
    for name, compute_metric in ("kappa", _compute_kappa), ("mean_absolute_error", _compute_mean_error):
        bounds = np.quantile(compute_metric(resampled), [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2])
        metrics |= {name: float(compute_metric(confusion)), f"{name}_interval": bounds.tolist()}
    is_ok_correct = graded.is_correct[graded.is_ok]
    metrics |= {
        "ok_count": is_ok_correct.size,
        "ok_accuracy": float(is_ok_correct.mean()) if is_ok_correct.size else None,
        "ok_accuracy_interval": compute_confidence_interval(is_ok_correct, groups[graded.is_ok]),
    }
    details = {"count": len(graded.samples), "grades": grades, "confusion": confusion.tolist()}
    return {"severity": metrics | {"calibration_error": compute_reliability(graded).calibration_error} | details}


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
