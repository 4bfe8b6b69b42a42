"""Calibration of logits: temperature scaling (Guo et al. 2017) and vector scaling, with label smoothing."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logsumexp, softmax

from plantkeras.utils.arrays import Floats

type Distribution = Callable[[Floats], tuple[Floats, Floats]]
"""An exponential family: from logits (n, k) to the log of its normalizer (n,) and the expected targets (n, k)."""

MIN_SCALE = 1e-3


class Scaling(NamedTuple):
    """A `scale` and a `bias` for each logit, shape (k,), and the mean cross-entropy that they give."""

    scale: Floats
    bias: Floats
    loss: float

    def apply(self, logits: Floats) -> NDArray[np.float32]:
        """Return the calibrated `logits`, shape (n, k)."""
        return np.asarray(logits * self.scale + self.bias, np.float32)


def fit_temperature(logits: Floats, targets: Floats, group_count: int) -> Scaling:
    """Return the common scale, 1 / temperature, with the lowest softmax cross-entropy.

    Args:
        logits: Held-out logits, shape (n, classes).
        targets: One-hot, of the same shape.
        group_count: The number of independent groups among the samples.
    """
    smoothing, class_count = compute_label_smoothing(group_count), logits.shape[1]
    smoothed = np.where(targets > 0, 1 - smoothing, smoothing / max(1, class_count - 1))

    def compute_loss(log_temperature: float) -> float:
        return -float((smoothed * log_softmax(logits / math.exp(log_temperature), axis=1)).sum(axis=1).mean())

    best = minimize_scalar(compute_loss, bounds=(-4, 8), method="bounded")
    return Scaling(np.full(class_count, math.exp(-best.x)), np.zeros(class_count), best.fun)


def fit_vector_scaling(logits: Floats, targets: Floats, group_count: int, distribution: Distribution) -> Scaling:
    """Return the positive scale and the bias of each logit that maximize the likelihood under `distribution`.

    For independent labels this is Platt scaling. The arguments are as in `fit_temperature`, with binary `targets`.
    Rows whose targets are negative are missing, and are ignored.
    """
    is_known, column_count = targets[:, 0] >= 0, logits.shape[1]
    logits, targets, group_count = logits[is_known], targets[is_known], min(group_count, int(is_known.sum()))
    if not len(logits):
        return Scaling(np.full(column_count, MIN_SCALE), np.zeros(column_count), 0.0)
    smoothing = 2 * compute_label_smoothing(group_count)
    smoothed = (1 - smoothing) * targets + smoothing * distribution(np.zeros((1, column_count)))[1]
    mean, std = logits.mean(axis=0, dtype=np.float64), logits.std(axis=0, dtype=np.float64).clip(1e-3)
    standardized = (logits - mean) / std

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        scaled = standardized * parameters[:column_count] + parameters[column_count:]
        log_normalizer, expected = distribution(scaled)
        residuals = expected - smoothed
        gradient = np.concatenate([(residuals * standardized).mean(axis=0), residuals.mean(axis=0)])
        return float(np.mean(log_normalizer - (smoothed * scaled).sum(axis=1))), gradient

    bounds = [(MIN_SCALE, None)] * column_count + [(None, None)] * column_count
    best = minimize(compute_loss, np.repeat([1.0, 0.0], column_count), jac=True, bounds=bounds, method="L-BFGS-B")
    scale = best.x[:column_count] / std
    return Scaling(scale, best.x[column_count:] - scale * mean, best.fun)


def compute_bernoulli_moments(logits: Floats) -> tuple[Floats, Floats]:
    """The `Distribution` of independent labels."""
    return np.logaddexp(0, logits).sum(axis=1), expit(logits)


def compute_adjacent_grade_moments(logits: Floats) -> tuple[Floats, Floats]:
    """The `Distribution` in which logit k is the log odds of grade k + 1 against k, and target k is `grade > k`."""
    grade_logits = np.cumulative_sum(logits, axis=1, include_initial=True)
    return logsumexp(grade_logits, axis=1), 1 - softmax(grade_logits, axis=1).cumsum(axis=1)[:, :-1]


def compute_label_smoothing(group_count: int) -> float:
    """Return Laplace's probability of an error after `group_count` correct predictions.

    Without it, held-out predictions with no errors would drive the temperature to zero.
    """
    return 1 / (group_count + 2)
