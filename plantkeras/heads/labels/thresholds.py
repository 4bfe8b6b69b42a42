"""The probability at which each label of a multi-label model is predicted."""

import numpy as np
from numpy.typing import NDArray

DEFAULT_THRESHOLD, MIN_THRESHOLD = 0.5, 0.2
MIN_F1_GAIN = 0.02
"""The default threshold makes the fewest errors, so a lower one must raise the label's F1 by this much."""


def select_label_thresholds(probabilities: NDArray[np.floating], targets: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return each label's threshold, shape (labels,): 0.5, or one that finds a rare or faint label more often.

    The expected F1 is highest at half the best F1 (Lipton et al. 2014). That varies far less between samples than the
    threshold at which one sample has its best F1.

    Args:
        probabilities: Calibrated and held out, shape (n, labels).
        targets: Binary, of the same shape.
    """

    def compute_f1(thresholds: NDArray[np.floating] | float) -> NDArray[np.floating]:
        is_predicted = (probabilities >= thresholds).astype(float)
        return np.asarray(2 * (targets * is_predicted).sum(axis=0) / (targets + is_predicted).sum(axis=0).clip(1))

    best_f1 = np.max([compute_f1(each) for each in np.linspace(0.05, DEFAULT_THRESHOLD, 10)], axis=0)
    lowered = np.maximum(best_f1 / 2, MIN_THRESHOLD)
    # A label that cannot be detected has its best F1 when it is always predicted.
    baseline_f1 = np.maximum(compute_f1(DEFAULT_THRESHOLD), compute_f1(0) + MIN_F1_GAIN)
    return np.where(compute_f1(lowered) >= baseline_f1 + MIN_F1_GAIN, lowered, DEFAULT_THRESHOLD)
