"""Classification metrics with confidence intervals: accuracy, F1, calibration error and selective accuracy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plantkeras.errors import InputError
from plantkeras.evaluation.intervals import MIN_GROUPS, Metrics, compute_confidence_interval, encode_groups
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.predictions import STATUSES
from plantkeras.utils.arrays import Indices

CONFIDENCE_BINS = 10


class Reliability(NamedTuple):
    """The mean confidence, accuracy and sample count of each non-empty confidence bin, each of shape (bins,)."""

    confidence: NDArray[np.floating]
    accuracy: NDArray[np.floating]
    counts: NDArray[np.intp]

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy."""
        return float(np.average(abs(self.accuracy - self.confidence), weights=self.counts))


def compute_reliability(predictions: LabeledPredictions) -> Reliability:
    """Return the reliability diagram of `predictions`, over `CONFIDENCE_BINS` bins of equal width."""
    confidence, is_correct = predictions.confidence, predictions.is_correct
    _, _, bins, counts = np.unique_all(np.minimum((confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1))
    return Reliability(np.bincount(bins, confidence) / counts, np.bincount(bins, is_correct) / counts, counts)


def compute_confusion_matrix(predictions: LabeledPredictions) -> NDArray[np.int64]:
    """Return the number of samples of each class (row) that are predicted as each class (column)."""
    class_count = len(predictions.classes)
    cells = predictions.labels * class_count + predictions.predicted
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def compute_metrics(predictions: LabeledPredictions) -> Metrics:
    """Return the metrics of `predictions`, as metrics.json stores them for a split.

    Fractions range from 0 to 1, and a fraction of zero samples is None. With lists of labels, a prediction is correct
    if the whole list is, each class also has a sensitivity and a specificity, and there is no confusion matrix.

    Raises:
        InputError: If `predictions` is empty.
    """
    if not predictions.samples:
        raise InputError("there are no images to score.")
    metrics = compute_overall_metrics(predictions) | {"classes": _compute_per_class(predictions)}
    if not predictions.is_multilabel:
        metrics["confusion"] = compute_confusion_matrix(predictions).tolist()
    sources = np.array([sample.source for sample in predictions.samples], object)
    if len(names := sorted(set(sources))) > 1:
        metrics["sources"] = {name: compute_overall_metrics(predictions.select(sources == name)) for name in names}
    return metrics


def compute_overall_metrics(predictions: LabeledPredictions) -> Metrics:
    """Return the part of `compute_metrics` that does not list classes or sources."""
    is_correct, is_ok, groups = predictions.is_correct, predictions.is_ok, encode_groups(predictions.samples)
    return {
        **_estimate_rate("accuracy", is_correct, groups),
        **_estimate_f1("macro_f1", predictions, groups, np.flatnonzero(predictions.has_label.any(axis=0))),
        "count": len(predictions.samples),
        "errors": int((~is_correct).sum()),
        "groups": np.unique(groups).size,
        "calibration_error": compute_reliability(predictions).calibration_error,
        "statuses": {name: float(np.mean(predictions.status == name)) for name in STATUSES},
        **_estimate_rate("ok_accuracy", is_correct[is_ok], groups[is_ok]),
        **_estimate_rate("wrong_and_ok", is_ok & ~is_correct, groups),
    }


def _compute_per_class(predictions: LabeledPredictions) -> dict[str, Metrics]:
    groups, metrics = encode_groups(predictions.samples), {}
    for index, name in enumerate(predictions.classes):
        has_label, is_predicted = predictions.has_label[:, index], predictions.is_predicted[:, index]
        group_count = np.unique(groups[has_label]).size
        metrics[name] = {
            **_estimate_rate("precision", has_label[is_predicted], groups[is_predicted]),
            **_estimate_rate("recall", is_predicted[has_label], groups[has_label]),
            **_estimate_f1("f1", predictions, groups, np.array([index] if group_count else [], np.intp)),
            "count": int(has_label.sum()),
            "groups": group_count,
            "too_few": group_count < MIN_GROUPS,
        }
        if predictions.is_multilabel:
            metrics[name] |= _estimate_rate("sensitivity", is_predicted[has_label], groups[has_label])
            metrics[name] |= _estimate_rate("specificity", ~is_predicted[~has_label], groups[~has_label])
    return metrics


def _estimate_rate(name: str, successes: NDArray[np.bool], groups: Indices) -> Metrics:
    rate = float(successes.mean()) if successes.size else None
    return {name: rate, f"{name}_interval": compute_confidence_interval(successes, groups)}


def _estimate_f1(name: str, predictions: LabeledPredictions, groups: Indices, classes: Indices) -> Metrics:
    """Return the mean F1 of `classes`, and its interval.

    A class's F1 is its success rate if a sample counts once for having it, and once for being predicted to have it.
    """
    has_label, is_predicted = predictions.has_label[:, classes], predictions.is_predicted[:, classes]
    rows, strata = np.hstack([has_label.nonzero(), is_predicted.nonzero()])
    successes = (has_label & is_predicted)[rows, strata]
    f1 = float(np.mean(np.bincount(strata, successes) / np.bincount(strata))) if classes.size else None
    return {name: f1, f"{name}_interval": compute_confidence_interval(successes, groups[rows], strata)}
