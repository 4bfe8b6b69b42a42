"""An exact sign-flip test over groups, and Holm's correction."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def compute_sign_flip_p_value(gains: NDArray[np.integer]) -> float:
    """Return the exact two-sided p-value of the sum of `gains`, under the hypothesis that each sign is random.

    `gains` has shape (groups,): the difference in correct predictions within each group.
    With one sample per group, this is McNemar's exact test.
    """
    magnitudes = abs(gains[gains != 0])
    probabilities = np.ones(1)  # Of each possible sum of the positive gains.
    for magnitude in magnitudes:
        probabilities = (np.pad(probabilities, (0, magnitude)) + np.pad(probabilities, (magnitude, 0))) / 2
    totals = 2 * np.arange(probabilities.size) - magnitudes.sum()
    return min(1.0, float(probabilities[abs(totals) >= abs(gains.sum())].sum()))


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` in the same order with Holm's adjustment, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return list(np.minimum(adjusted, 1)[np.argsort(order)].tolist())
