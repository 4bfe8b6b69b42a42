"""The linear layer on pooled embeddings: a ridge regression for each head that has logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantkeras.heads import HeadList
from plantkeras.recipes import Recipe
from plantkeras.splitting.folds import Fold
from plantkeras.training.probe.ridge import INITIAL_PENALTY, LinearHead, LinearKernel, RidgeProblem
from plantkeras.training.probe.source_shift import compute_source_weights
from plantkeras.utils.arrays import Floats, Mask


@dataclass(frozen=True)
class LinearFit:
    """A layer on all samples, the logits of each fold's held-out rows in turn, and each head's settings and loss."""

    head: LinearHead
    held_out_logits: Floats
    settings: list[dict[str, Any]]
    losses: list[dict[str, float]]


def fit_linear_head(
    recipe: Recipe, heads: HeadList, kernel: LinearKernel, targets: Floats, folds: Sequence[Fold], is_shifted: Mask
) -> LinearFit:
    """Fit the columns of each of `heads`.

    Args:
        recipe: Its `penalty`, if set, is not selected by cross-validation.
        heads: Own the targets and their weights.
        kernel: The solver's coordinates, shape (n, dimension).
        targets: Shape (n, logits).
        folds: From `create_calibration_folds`.
        is_shifted: The rows of shifted small sources, shape (n,). They are too few to select the settings, and their
            out-of-fold accuracy would be optimistic if they did, so with any the settings are fixed.
    """
    (row_count, dimension), logit_count = kernel.embeddings.shape, heads.logit_count
    layer = LinearHead(np.zeros((dimension, logit_count), np.float32), np.zeros(logit_count, np.float32))
    result = LinearFit(layer, np.zeros((sum(len(fold.held_out) for fold in folds), logit_count), np.float32), [], [])
    # The final layer sees more samples than a fold's. Unless the held-out logits grow to match, its predictions would
    # pass the confidence threshold too often.
    sample_ratio = row_count / np.mean([len(fold.train) for fold in folds])
    for head, columns in heads.logit_heads:
        head_targets, penalty = targets[:, columns], recipe.penalty * row_count / dimension
        weights = head.compute_sample_weights(head_targets, balance=recipe.balance)
        if weights[is_shifted].any():
            weights = compute_source_weights(head, head_targets, is_shifted, balance=recipe.balance)
            penalty = INITIAL_PENALTY
        fit = RidgeProblem(kernel, head, head_targets, weights, folds).fit_head(penalty)
        layer.kernel[:, columns], layer.bias[columns] = fit.head
        result.held_out_logits[:, columns] = fit.held_out_logits * sample_ratio**head.logit_growth_exponent
        result.settings.append(
            {"solver": "ridge", "penalty": fit.penalty, "damping": None, "part_weights": fit.part_weights}
        )
        losses, is_correct = head.compute_loss(head_targets, fit.head.compute_logits(kernel.embeddings))
        result.losses.append(
            {"loss": float(np.average(losses, weights=weights)), "accuracy": float(np.mean(is_correct))}
        )
    return result
