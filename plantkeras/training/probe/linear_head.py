"""The linear head on pooled embeddings: the choice of its solver, and its out-of-fold logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantkeras.recipes import Recipe
from plantkeras.tasks.base import Targets, Task
from plantkeras.tasks.multiclass import MulticlassTask
from plantkeras.training.probe.cross_validation import CANDIDATES, Fold, cross_validate
from plantkeras.training.probe.inputs import MAX_RANK
from plantkeras.training.probe.kernel_ridge import INITIAL_PENALTY, LinearKernel, RidgeProblem
from plantkeras.training.probe.logistic_regression import LinearHead, LogisticProblem, ProbeHyperparameters
from plantkeras.training.probe.primal_ridge import fit_primal_ridge
from plantkeras.training.probe.source_shift import compute_source_weights
from plantkeras.utils.arrays import Floats, Indices, Mask

LOGIT_GROWTH_EXPONENT = 0.28
"""A head's logits on new images grow as this power of its sample count: by 6% from four folds to all five.

The out-of-fold logits are scaled up to match, or the final head would pass the confidence threshold too often.
"""
ABSENT_CLASS_LOGIT = -100


@dataclass(frozen=True)
class LinearFit:
    """A head on all samples, the logits of each fold's held-out rows in turn, and what config.json stores."""

    head: LinearHead
    held_out_logits: Floats
    history: list[dict[str, float]]
    settings: dict[str, Any]


def fit_linear_head(
    recipe: Recipe, task: Task, kernel: LinearKernel, targets: Targets, folds: Sequence[Fold], is_target: Mask
) -> LinearFit:
    """Fit a head for each subtask of `task`, and return them as one, with the history of the first.

    Args:
        recipe: Its `penalty`, if set, selects the solver for narrow embeddings and fixes its penalty.
        task: Owns the loss.
        kernel: The solver's coordinates, shape (n, dimension).
        targets: Shape (n, logits).
        folds: From `make_grouped_folds`.
        is_target: The rows of shifted small sources, shape (n,).
    """
    fits = [
        _fit_subtask(recipe, subtask, kernel, targets[:, columns], folds, is_target)
        for subtask, columns in task.subtasks
    ]
    head = LinearHead(np.hstack([fit.head.kernel for fit in fits]), np.hstack([fit.head.bias for fit in fits]))
    settings = fits[0].settings | ({"severity": fits[1].settings} if len(fits) > 1 else {})
    return LinearFit(head, np.hstack([fit.held_out_logits for fit in fits]), fits[0].history, settings)


def _fit_subtask(
    recipe: Recipe, task: Task, kernel: LinearKernel, targets: Targets, folds: Sequence[Fold], is_target: Mask
) -> LinearFit:
    """Fit ridge regression, or logistic regression for a softmax on at most `MAX_RANK` columns.

    With target rows it is always ridge regression, at fixed settings: a few rows cannot select them, and their
    out-of-fold accuracy would be optimistic if they did.
    """
    coordinates, history = kernel.embeddings, list[dict[str, float]]()
    weights = task.compute_sample_weights(targets, balance=recipe.balance)
    penalty = recipe.penalty * len(targets) / coordinates.shape[1]  # On the scale of both ridge solvers.
    if has_target := weights[is_target].any():
        weights = compute_source_weights(task, targets, is_target, balance=recipe.balance)
        penalty = INITIAL_PENALTY
    is_wide = coordinates.shape[1] > MAX_RANK

    def get_problem(rows: Indices | slice) -> LogisticProblem:
        row_weights = task.compute_sample_weights(targets[rows], balance=recipe.balance)
        return LogisticProblem(coordinates[rows], task.encode_strata(targets[rows]), row_weights)

    settings: dict[str, Any]
    if (is_wide and not penalty) or has_target or not isinstance(task, MulticlassTask):
        fit = (
            RidgeProblem(kernel, task, targets, weights, folds).fit_heads(penalty)
            if is_wide
            else fit_primal_ridge(coordinates, task, targets, weights, folds, penalty)
        )
        head, pairs = fit.head, zip(folds, fit.fold_heads, strict=True)
        logits = np.concatenate([each.compute_logits(coordinates[fold.held_out]) for fold, each in pairs])
        history.append({"epoch": 1, **_score_logits(task, head.compute_logits(coordinates), targets, weights)})
        settings = {"solver": "ridge", "penalty": fit.penalty, "damping": None, "part_weights": fit.part_weights}
    else:
        candidates = [ProbeHyperparameters(recipe.penalty * len(targets))] if recipe.penalty else CANDIDATES
        selected, logits = cross_validate(get_problem, coordinates, targets, folds, candidates)
        problem = get_problem(slice(None))
        head = _add_absent_classes(problem.fit_head(selected, history), np.unique(problem.labels), task.logit_count)
        settings = {"solver": "logistic", **selected._asdict(), "part_weights": None}
    if isinstance(task, MulticlassTask):  # Scaling a binary logit would also move its threshold.
        logits *= (len(targets) / np.mean([len(fold.train) for fold in folds])) ** LOGIT_GROWTH_EXPONENT
    return LinearFit(head, logits, history, settings)


def _add_absent_classes(head: LinearHead, present: Indices, class_count: int) -> LinearHead:
    """Return `head`, whose columns are the classes `present`, with a very low constant logit for each other class."""
    kernel = np.zeros((len(head.kernel), class_count), np.float32)
    bias = np.full(class_count, ABSENT_CLASS_LOGIT, np.float32)
    kernel[:, present], bias[present] = head
    return LinearHead(kernel, bias)


def _score_logits(task: Task, logits: Floats, targets: Targets, weights: Floats) -> dict[str, float]:
    losses, is_correct = map(np.asarray, task.compute_loss(targets, logits))
    return {"loss": float(np.average(losses, weights=weights)), "accuracy": float(is_correct.mean())}
