"""The solver for binary targets on a narrow embedding: ridge regression, with every logit in one solve."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from plantkeras.tasks.base import Targets, Task
from plantkeras.training.probe.cross_validation import Fold
from plantkeras.training.probe.kernel_ridge import TARGET_SCALE, RidgeFit
from plantkeras.training.probe.logistic_regression import LinearHead
from plantkeras.utils.arrays import Floats

PENALTIES = (0.03, 0.3, 3.0)
"""Relative to the mean squared norm of an embedding."""
_BATCH_SIZE = 4096


def fit_primal_ridge(
    embeddings: Floats, task: Task, targets: Targets, weights: Floats, folds: Sequence[Fold], penalty: float = 0
) -> RidgeFit:
    """Return the heads of standardized `embeddings` (n, dimension), at the penalty with the lowest held-out loss.

    A `penalty` above 0 is used instead, on the scale of `PENALTIES`.
    """
    (row_count, dimension), scores = embeddings.shape, TARGET_SCALE * (targets - task.neutral_target)

    def compute_moments(rows: Sequence[int]) -> Floats:
        """Return the weighted products of the embeddings and a constant, with themselves and with the targets."""
        total = np.zeros((dimension + 1, dimension + 1 + targets.shape[1]))
        for start in range(0, len(rows), _BATCH_SIZE):
            batch = rows[start : start + _BATCH_SIZE]
            columns = np.hstack([embeddings[batch], np.ones((len(batch), 1), np.float32), scores[batch]])
            total += (columns[:, : dimension + 1].T * weights[batch]) @ columns
        return total

    def solve_head(moments: Floats, relative_penalty: float) -> LinearHead:
        system = moments[:, : dimension + 1] + np.diag(np.r_[np.full(dimension, relative_penalty * dimension), 1e-6])
        solution = scipy.linalg.solve(system, moments[:, dimension + 1 :], assume_a="pos", check_finite=False)
        return LinearHead(solution[:-1].astype(np.float32), solution[-1].astype(np.float32))

    penalties = [penalty] if penalty else PENALTIES
    total, held_out = compute_moments(range(row_count)), np.concatenate([fold.held_out for fold in folds])
    fold_moments = (total - compute_moments(np.setdiff1d(np.arange(row_count), fold.train).tolist()) for fold in folds)
    by_fold = [[solve_head(moments, each) for each in penalties] for moments in fold_moments]
    fits = {}
    for each, heads in zip(penalties, zip(*by_fold, strict=True), strict=True):
        logits = [head.compute_logits(embeddings[fold.held_out]) for fold, head in zip(folds, heads, strict=True)]
        fits[task.fit_scaling(np.concatenate(logits), targets[held_out], len(held_out)).loss] = each, list(heads)
    selected, fold_heads = fits[min(fits)]
    return RidgeFit(solve_head(total, selected), fold_heads, selected, None)
