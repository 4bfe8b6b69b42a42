"""The weights of the linear head and the patch head, selected on their out-of-fold logits."""

from dataclasses import dataclass

import numpy as np

from plantkeras.heads.calibration.scaling import Scaling
from plantkeras.tasks.base import Targets, Task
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
        fractions: The patch head's fraction of each subtask's calibrated logits.
        linear_to_blended: Maps the linear head's logits to blended logits of the same calibrated probability.
        summary: The held-out errors of each head, if both were fitted.
    """

    fractions: list[float]
    patch_scale: Floats
    linear_to_blended: Scaling | None = None
    summary: str = ""

    @classmethod
    def create_linear(cls, task: Task) -> Blend:
        """Return the blend that ignores the patch head."""
        return cls([0.0] * len(task.subtasks), np.zeros(task.logit_count, np.float32))

    @property
    def uses_patches(self) -> bool:
        return any(self.fractions)

    def combine_logits(self, linear_logits: Floats, patch_logits: Floats | None) -> Floats:
        """Return the blended logits. A row of `patch_logits` is NaN if the image's patches did not fit on disk."""
        if patch_logits is None or not self.linear_to_blended:
            return linear_logits
        blended = linear_logits + self.patch_scale * patch_logits
        return np.where(np.isnan(blended), self.linear_to_blended.apply(linear_logits), blended)


def select_blend(task: Task, linear_logits: Floats, patch_logits: Floats, targets: Targets) -> Blend:
    """Return the blend of two heads' held-out logits (n, logits) with the lowest loss: zeros where none helps."""
    fractions, patch_scale = [], np.zeros(task.logit_count, np.float32)
    for subtask, part in task.subtasks:
        arguments = linear_logits[:, part], patch_logits[:, part], targets[:, part]
        fraction, patch_scale[part] = _select_fraction(subtask, *arguments)
        fractions.append(fraction)
    blended_logits = linear_logits + patch_scale * patch_logits
    linear, blended = (task.fit_scaling(logits, targets, len(targets)) for logits in (linear_logits, blended_logits))
    conversion = Scaling(linear.scale / blended.scale, (linear.bias - blended.bias) / blended.scale, linear.loss)
    counts = (count_errors(task, logits, targets) for logits in (linear_logits, patch_logits, blended_logits))
    summary = "Errors on {:,} held-out images: linear head {:,}, patch head {:,}, selected blend {:,}."
    return Blend(fractions, patch_scale, conversion, summary.format(len(targets), *counts))


def _select_fraction(task: Task, linear_logits: Floats, patch_logits: Floats, targets: Targets) -> tuple[float, Floats]:
    linear, patch = (task.fit_scaling(logits, targets, len(targets)) for logits in (linear_logits, patch_logits))
    scales = {fraction: fraction / (1 - fraction) * patch.scale / linear.scale for fraction in (0.0, *PATCH_FRACTIONS)}
    losses = {0.0: (1 - MIN_GAIN) * linear.loss} | {
        fraction: task.fit_scaling(linear_logits + scales[fraction] * patch_logits, targets, len(targets)).loss
        for fraction in PATCH_FRACTIONS
    }
    best = min(losses, key=losses.__getitem__)
    return best, scales[best]


def count_errors(task: Task, logits: Floats, targets: Targets) -> int:
    """Return the number of incorrect rows of `logits` (n, logits) after calibration, summed over the subtasks."""
    scaled = task.fit_scaling(logits, targets, len(targets)).apply(logits)
    return sum(int(np.sum(1 - each.compute_loss(targets[:, part], scaled[:, part])[1])) for each, part in task.subtasks)
