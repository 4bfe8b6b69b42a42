"""The confidence threshold that keeps the error rate of `ok` predictions within `max_error` on new images."""

from typing import NamedTuple

import numpy as np

from plantkeras.evaluation.intervals import encode_groups
from plantkeras.heads.labeled_predictions import LabeledPredictions

MIN_CONFIDENCE = 0.75
"""A prediction below this is never `ok`, however accurate the rest are."""
ABSTAIN_ALWAYS = 2.0
"""A threshold that no probability reaches."""
STANDARD_DEVIATIONS = 1.645
"""The margin on the error count: the normal distribution's 95% quantile.

The same held-out predictions select the head and the threshold, so their error count is optimistic.
"""


class OperatingPoint(NamedTuple):
    """A threshold, with the number of held-out predictions that it marks `ok` and of errors among those."""

    max_error: float
    min_confidence: float
    ok_count: int
    error_count: int


class RiskCoverageCurve:
    """An upper estimate of the error rate on new images, for each confidence threshold.

    It is the larger of two: the error count with a sampling margin, and the count that the probabilities expect.

    Args:
        held_out: Temperature-scaled predictions. Those with the status `unfamiliar` are never `ok`.
        label_smoothing: The probability that temperature scaling withheld from every prediction.
    """

    def __init__(self, held_out: LabeledPredictions, label_smoothing: float) -> None:
        self.sample_count = len(held_out.samples)
        familiar = held_out.select(held_out.status != "unfamiliar")
        order = np.argsort(-familiar.confidence, kind="stable")
        confidence, is_error = familiar.confidence[order], ~familiar.is_correct[order]
        groups = encode_groups(familiar.samples)[order]
        # Errors within a group are correlated, so the count's variance is the sum of each group's squared count.
        variance_increments, group_errors = np.zeros(len(order)), np.zeros(groups.max() + 1)
        for index in np.flatnonzero(is_error):
            variance_increments[index] = 2 * group_errors[groups[index]] + 1
            group_errors[groups[index]] += 1
        # One unseen error, as in conformal risk control, weighted between one image and one whole group.
        unseen_errors = np.sqrt(len(groups) / len(group_errors))
        errors, counts = np.cumsum(is_error), np.arange(1, len(order) + 1)
        counted = errors + unseen_errors + STANDARD_DEVIATIONS * np.sqrt(np.cumsum(variance_increments))
        expected = np.cumsum((1 - label_smoothing - confidence).clip(0))
        is_threshold = (confidence >= MIN_CONFIDENCE) & (np.diff(confidence, append=-1) < 0)
        self._confidence, self._counts, self._errors = (column[is_threshold] for column in (confidence, counts, errors))
        self._risk = (np.maximum(counted, expected) / counts)[is_threshold]

    def select_threshold(self, max_error: float) -> OperatingPoint:
        """Return the point with the most `ok` predictions whose estimated error rate is at most `max_error`."""
        if not (feasible := np.flatnonzero(self._risk <= max_error)).size:
            return OperatingPoint(max_error, ABSTAIN_ALWAYS, 0, 0)
        last = feasible[-1]
        # Halfway to the next held-out prediction, so that rounding in an export does not move a sample across it.
        threshold = (self._confidence[last] + np.append(self._confidence, MIN_CONFIDENCE)[last + 1]) / 2
        return OperatingPoint(max_error, float(threshold), int(self._counts[last]), int(self._errors[last]))
