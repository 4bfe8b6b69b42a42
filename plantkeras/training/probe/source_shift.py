"""Domain shift between a small source and the large ones: its detection, and the sample weights that it calls for."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from plantkeras.heads import HeadList
from plantkeras.heads.calibration.ood import compute_ood_scores, fit_ood_detector
from plantkeras.heads.logit_head import LogitHead
from plantkeras.splitting.folds import Fold
from plantkeras.utils.arrays import Floats, Indices, Mask

if TYPE_CHECKING:
    from plantkeras.training.probe.fit import ProbeData

OUTLIER_QUANTILE, MIN_OUTLIER_FRACTION = 0.95, 1 / 3
"""A source is shifted if this fraction of its OOD scores exceeds this quantile of the large sources' scores."""


class SourceMasks(NamedTuple):
    """The role of each of n rows. Each mask has shape (n,).

    Attributes:
        is_small: The row is from a small source.
        is_shifted: It is from a shifted small source, which the head is weighted toward and calibrated on.
        is_uncalibrated: It is from a shifted small source with a single class that a large source has too. A head can
            recognize such rows by their domain, so their errors measure nothing, and they stay out of distribution.
    """

    is_small: Mask
    is_shifted: Mask
    is_uncalibrated: Mask

    @classmethod
    def create_unshifted(cls, is_small: Mask) -> SourceMasks:
        return cls(is_small, np.zeros_like(is_small), np.zeros_like(is_small))

    def select_rows(self, rows: Indices) -> SourceMasks:
        return SourceMasks(*(mask[rows] for mask in self))


def detect_source_shift(heads: HeadList, data: ProbeData, fold: Fold) -> SourceMasks:
    """Test each small source against an OOD detector of the large sources. No error count is involved.

    Args:
        heads: Assign the strata.
        data: Its augmented rows are ignored, since an augmentation is a shift too.
        fold: The rows to fit the detector on, and those that give its reference scores.
    """
    ood_features, is_small, is_original = data.ood_features, data.sources.is_small, data.is_original
    train, held_out = (rows[is_original[rows] & ~is_small[rows]] for rows in fold)
    if not train.size or not held_out.size:
        return SourceMasks.create_unshifted(is_small)
    detector = fit_ood_detector(heads, ood_features[train], data.targets[train])
    threshold = np.quantile(compute_ood_scores(detector, ood_features[held_out]), OUTLIER_QUANTILE)
    names, is_shifted = np.array([each.sample.source for each in data.requests], object), np.zeros_like(is_small)
    for name in set(names[is_small]):
        is_outlier = compute_ood_scores(detector, ood_features[is_original & (names == name)]) > threshold
        is_shifted[names == name] = is_outlier.mean() >= MIN_OUTLIER_FRACTION
    strata = heads.encode_strata(data.targets)
    if len(shifted_strata := set(strata[is_shifted])) > 1:
        return SourceMasks(is_small, is_shifted, np.zeros_like(is_small))
    # A source that only adds one class is expected to look different, and is trained on like any other.
    return SourceMasks(is_small, np.zeros_like(is_small), is_shifted & (shifted_strata <= set(strata[~is_small])))


def compute_source_weights(head: LogitHead, targets: Floats, is_shifted: Mask, *, balance: bool) -> Floats:
    """Return sample weights (n,) that average 1 in the rows `is_shifted`, and have the same sum in the other rows.

    `balance` applies within each of the two.
    """
    weights = np.zeros(len(targets), np.float32)
    for mask in is_shifted, ~is_shifted:
        weights[mask] = head.compute_sample_weights(targets[mask], balance=balance) * is_shifted.sum() / mask.sum()
    return weights
