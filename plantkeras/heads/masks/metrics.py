"""Segmentation metrics: intersection over union (IoU), and the agreement of percent diseased."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import MIN_GROUPS, encode_groups
from plantkeras.predictions import Prediction
from plantkeras.segmentation.masks import LESION, LabelMask
from plantkeras.utils.arrays import Mask


class Overlap(NamedTuple):
    """The pixel counts of two masks."""

    intersection: int
    union: int

    @classmethod
    def from_masks(cls, first: Mask, second: Mask) -> Overlap:
        return cls(int(np.count_nonzero(first & second)), int(np.count_nonzero(first | second)))


@dataclass(frozen=True)
class MaskScore:
    """A model's result on one sample with a mask. `leaf` includes the lesions."""

    sample: Sample
    status: str
    true_percent: float
    predicted_percent: float
    leaf: Overlap
    lesion: Overlap

    @classmethod
    def from_masks(cls, sample: Sample, prediction: Prediction, expected: LabelMask, actual: LabelMask) -> MaskScore:
        """Compare the label masks `expected` and `actual`, which have the same shape."""
        true_percent = 100 * int(np.count_nonzero(expected == LESION)) / max(1, int(np.count_nonzero(expected)))
        leaf, lesion = (
            Overlap.from_masks(expected > 0, actual > 0),
            Overlap.from_masks(expected == LESION, actual == LESION),
        )
        return cls(sample, prediction.status, true_percent, prediction.percent_diseased or 0, leaf, lesion)

    @property
    def error(self) -> float:
        """The predicted minus the true percentage."""
        return self.predicted_percent - self.true_percent


def compute_iou(overlaps: Sequence[Overlap]) -> float | None:
    """Return the summed intersections over the summed unions of `overlaps`, or None if every union is empty."""
    union = sum(overlap.union for overlap in overlaps)
    return sum(overlap.intersection for overlap in overlaps) / union if union else None


def compute_concordance(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Return Lin's concordance correlation coefficient, or None if `second` does not vary."""
    if not np.ptp(second):
        return None
    covariance = np.cov(first, second, bias=True)
    return float(2 * covariance[0, 1] / (covariance.trace() + (np.mean(first) - np.mean(second)) ** 2))


def compute_segmentation_metrics(scores: Sequence[MaskScore]) -> dict[str, Any]:
    """Return the `segmentation` object of metrics.json. Every sample counts, whatever its status."""
    errors = [score.error for score in scores]
    group_count = int(encode_groups([score.sample for score in scores]).max()) + 1
    return {
        "lesion_iou": compute_iou([score.lesion for score in scores]),
        "leaf_iou": compute_iou([score.leaf for score in scores]),
        "concordance": compute_concordance(
            [score.predicted_percent for score in scores], [score.true_percent for score in scores]
        ),
        "mean_absolute_error": float(np.mean(np.abs(errors))),
        "bias": float(np.mean(errors)),
        "count": len(scores),
        "groups": group_count,
        "too_few": group_count < MIN_GROUPS,
    }
