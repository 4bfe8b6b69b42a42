"""Effect sizes with bootstrap confidence intervals, from out-of-fold predictions under several seeds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.utils.arrays import Indices

RESAMPLE_COUNT = 2000
NEGLIGIBLE_GAIN = 0.02
"""An effect whose interval includes 0 is still bounded if the interval ends at or below this."""


class OutOfFold(NamedTuple):
    """One experiment's test predictions for n images.

    Attributes:
        predicted: Class indices, shape (seeds, n).
        folds: The index of the fold that tested each image, shape (n,).
    """

    predicted: Indices
    folds: Indices


class Estimate(NamedTuple):
    """A `value`, and its bootstrap `resamples` of shape (`RESAMPLE_COUNT`,)."""

    value: float
    resamples: NDArray[np.float64]

    @property
    def interval(self) -> list[float]:
        """The percentile interval at `CONFIDENCE_LEVEL`."""
        tail = (1 - CONFIDENCE_LEVEL) / 2
        return list(np.quantile(self.resamples, [tail, 1 - tail]).tolist())

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.resamples - other.resamples)


def estimate_metrics(
    metric: str, labels: Indices, groups: Indices, experiments: Mapping[str, OutOfFold]
) -> dict[str, Estimate]:
    """Return the `metric` of each of `experiments`, over the pooled predictions of its seeds.

    A resample draws groups with replacement, and then the seeds of each fold. Every experiment gets the same groups,
    so the difference of two estimates is a paired effect.

    Args:
        metric: "accuracy" or "macro_f1".
        labels: The true class indices, shape (n,).
        groups: Group indices, shape (n,).
        experiments: The predictions by experiment name.
    """
    rng, group_count, images = np.random.default_rng(0), groups.max() + 1, np.arange(labels.size)
    group_weights = rng.multinomial(group_count, np.full(group_count, 1 / group_count), RESAMPLE_COUNT)
    estimates = {}
    for name, (predicted, folds) in experiments.items():
        all_seeds = rng.integers(len(predicted), size=(RESAMPLE_COUNT, len(predicted), folds.max() + 1))
        resamples = [
            _compute_metric(metric, labels, predicted[seeds[:, folds], images], weights[groups])
            for seeds, weights in zip(all_seeds, group_weights, strict=True)
        ]
        estimates[name] = Estimate(
            _compute_metric(metric, labels, predicted, np.ones_like(labels)), np.array(resamples)
        )
    return estimates


def _compute_metric(metric: str, labels: Indices, predicted: Indices, weights: Indices) -> float:
    """Return `metric` of `predicted` (seeds, n) with image `weights` (n,). scikit-learn is too slow to resample."""
    class_count, weights = labels.max() + 1, np.broadcast_to(weights, predicted.shape)
    cells = np.bincount((labels * class_count + predicted).ravel(), weights.ravel(), class_count**2)
    confusion = cells.reshape(class_count, class_count)
    if metric == "accuracy":
        return float(confusion.trace() / confusion.sum())
    is_present = confusion.any(axis=1)
    return float(np.mean(2 * confusion.diagonal()[is_present] / (confusion.sum(0) + confusion.sum(1))[is_present]))


def format_verdict(effect: Estimate) -> str:
    """Return the verdict on the claim that `effect` is positive, in Markdown."""
    lower, upper = effect.interval
    if lower > 0:
        return "**holds**"
    if upper < 0:
        return "**fails**"
    return f"no gain above {100 * upper:.1f} points" if upper <= NEGLIGIBLE_GAIN else "undecided"
