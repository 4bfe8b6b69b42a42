"""The weights of the linear head and the patch head, selected on their out-of-fold logits."""

from dataclasses import dataclass

import numpy as np

from plantkeras.heads import HeadList
from plantkeras.heads.calibration.scaling import Scaling
from plantkeras.heads.logit_head import LogitHead
from plantkeras.utils.arrays import Floats

MIN_ERROR_COUNT = 20
"""If the linear head makes fewer held-out errors, a gain could not be told from chance, and no patch head is fitted."""
PATCH_FRACTIONS = (0.2, 0.35, 0.5, 0.65, 0.8)
MIN_GAIN = 0.02
"""A blend must lower the linear head's held-out loss by this fraction."""


@dataclass(frozen=True)
class Blend:
    """The logits are the linear head's plus `patch_scale`, shape (logits,), times the patch head's.

    Attributes:
        fractions: The patch head's fraction of each head's calibrated logits.
        linear_to_blended: Maps the linear head's logits to blended logits of the same calibrated probability.
        summary: The held-out errors of each head, if both were fitted.
    """

    fractions: list[float]
    patch_scale: Floats
    linear_to_blended: Scaling | None = None
    summary: str = ""

    @classmethod
    def create_linear(cls, heads: HeadList) -> Blend:
        """Return the blend that ignores the patch head."""
        return cls([0.0] * len(heads.logit_heads), np.zeros(heads.logit_count, np.float32))

    @property
    def uses_patches(self) -> bool:
        return any(self.fractions)

    def combine_logits(self, linear_logits: Floats, patch_logits: Floats | None) -> Floats:
        """Return the blended logits. A row of `patch_logits` is NaN if the image's patches did not fit on disk."""
        if patch_logits is None or not self.linear_to_blended:
            return linear_logits
        blended = linear_logits + self.patch_scale * patch_logits
        return np.where(np.isnan(blended), self.linear_to_blended.apply(linear_logits), blended)


def select_blend(heads: HeadList, linear_logits: Floats, patch_logits: Floats, targets: Floats) -> Blend:
    """Return the blend of two layers' held-out logits (n, logits) with the lowest loss: zeros where none helps."""
    fractions, (patch_scale, scale, bias) = [], np.zeros((3, heads.logit_count), np.float32)
    for head, columns in heads.logit_heads:
        linear, patch, head_targets = linear_logits[:, columns], patch_logits[:, columns], targets[:, columns]
        fraction, patch_scale[columns] = _select_fraction(head, linear, patch, head_targets)
        fractions.append(fraction)
        before, after = (
            head.fit_scaling(each, head_targets, len(each)) for each in (linear, linear + patch_scale[columns] * patch)
        )
        scale[columns], bias[columns] = before.scale / after.scale, (before.bias - after.bias) / after.scale
    blended_logits = linear_logits + patch_scale * patch_logits
    counts = (count_errors(heads, logits, targets) for logits in (linear_logits, patch_logits, blended_logits))
    summary = "Errors on {:,} held-out images: linear head {:,}, patch head {:,}, selected blend {:,}."
    return Blend(fractions, patch_scale, Scaling(scale, bias, 0), summary.format(len(targets), *counts))


def _select_fraction(
    head: LogitHead, linear_logits: Floats, patch_logits: Floats, targets: Floats
) -> tuple[float, Floats]:
    linear, patch = (head.fit_scaling(logits, targets, len(targets)) for logits in (linear_logits, patch_logits))
    scales = {fraction: fraction / (1 - fraction) * patch.scale / linear.scale for fraction in (0.0, *PATCH_FRACTIONS)}
    losses = {0.0: (1 - MIN_GAIN) * linear.loss} | {
        fraction: head.fit_scaling(linear_logits + scales[fraction] * patch_logits, targets, len(targets)).loss
        for fraction in PATCH_FRACTIONS
    }
    best = min(losses, key=losses.__getitem__)
    return best, scales[best]


def count_errors(heads: HeadList, logits: Floats, targets: Floats) -> int:
    """Return the number of incorrect rows of `logits` (n, logits) after calibration, summed over `heads`."""
    count = 0
    for head, columns in heads.logit_heads:
        scaled = head.fit_scaling(logits[:, columns], targets[:, columns], len(targets)).apply(logits[:, columns])
        count += int(np.sum(1 - head.compute_loss(targets[:, columns], scaled)[1]))
    return count
