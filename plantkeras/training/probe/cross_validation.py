"""Grouped cross-validation of a linear probe: its hyperparameters, and its out-of-fold logits."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold
from threadpoolctl import threadpool_limits

from plantkeras.errors import InputError
from plantkeras.heads.calibration.scaling import fit_temperature
from plantkeras.training.probe.logistic_regression import LogisticProblem, ProbeHyperparameters
from plantkeras.utils.arrays import Floats, Indices
from plantkeras.utils.parallel import CPU_COUNT, map_in_threads

FOLD_COUNT = 5
SELECTION_SAMPLE_COUNT, CALIBRATION_SAMPLE_COUNT = 1000, 8000
"""No further fold is fitted once this many samples are held out."""
CANDIDATES = (ProbeHyperparameters(10), ProbeHyperparameters(1, 30), ProbeHyperparameters(0.1, 3))


class Fold(NamedTuple):
    train: Indices
    held_out: Indices


def make_grouped_folds(
    labels: Indices, groups: Sequence[str], seed: int, is_small: NDArray[np.bool] | None = None
) -> list[Fold]:
    """Return stratified folds that divide no group, and hold out no class that they cannot learn.

    The rows `is_small` are stratified separately, and are held out beyond `CALIBRATION_SAMPLE_COUNT`.
    """
    is_small = np.zeros(len(labels), bool) if is_small is None else is_small
    strata = labels + is_small * (labels.max() + 1)
    fold_count = min(FOLD_COUNT, len(set(groups)), np.bincount(strata).max())
    splitter, folds = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed), list[Fold]()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of classes with fewer samples than folds.
        for train, held_out in splitter.split(strata, strata, groups):
            held_out = held_out[np.isin(labels[held_out], labels[train])]
            if sum(len(fold.held_out) for fold in folds) >= CALIBRATION_SAMPLE_COUNT:
                held_out = held_out[is_small[held_out]]
            if len(held_out) and len(set(labels[train])) > 1:
                folds.append(Fold(train, held_out))
    if not folds:
        raise InputError(f"{len(set(groups))} groups are too few to cross-validate. Add images of more leaves.")
    return folds


def cross_validate(
    get_problem: Callable[[Indices], LogisticProblem],
    embeddings: Floats,
    targets: Floats,
    folds: Sequence[Fold],
    candidates: Sequence[ProbeHyperparameters],
) -> tuple[ProbeHyperparameters, Floats]:
    """Select the candidate with the lowest cross-entropy after temperature scaling.

    Args:
        get_problem: Returns the training data of some rows.
        embeddings: Those that held-out rows are scored on, shape (n, dimension).
        targets: One-hot, shape (n, classes).
        folds: From `make_grouped_folds`.
        candidates: The hyperparameters to compare.

    Returns:
        The best candidate, and its logits for the held-out rows of each fold in turn, shape (held_out, classes).
    """

    def predict_folds(selected: Sequence[Fold], settings: Sequence[ProbeHyperparameters]) -> list[list[Floats]]:
        def predict_fold(fold: Fold) -> list[Floats]:
            problem, all_logits = get_problem(fold.train), []
            for head in map(problem.fit_head, settings):
                scores = head.compute_logits(embeddings[fold.held_out])
                # A class that the fold lacks gets the row's lowest logit. Under label smoothing, the final head's
                # `ABSENT_CLASS_LOGIT` would dominate the loss and raise the temperature.
                all_logits.append(np.repeat(scores.min(axis=1, keepdims=True), targets.shape[1], axis=1))
                all_logits[-1][:, np.unique(problem.labels)] = scores
            return all_logits

        # One thread for each fold is faster than multithreaded BLAS on these small products.
        with threadpool_limits(max(1, CPU_COUNT // max(1, len(selected))), "blas"):
            return list(map_in_threads(predict_fold, selected))

    count = 1 + int(np.searchsorted(np.cumsum([len(fold.held_out) for fold in folds]), SELECTION_SAMPLE_COUNT))
    held_out_targets = targets[np.concatenate([fold.held_out for fold in folds[:count]])]
    by_candidate = [np.concatenate(each) for each in zip(*predict_folds(folds[:count], candidates), strict=True)]
    best = int(np.argmin([fit_temperature(each, held_out_targets, len(each)).loss for each in by_candidate]))
    remaining = [logits for (logits,) in predict_folds(folds[count:], [candidates[best]])]
    return candidates[best], np.concatenate([by_candidate[best], *remaining])
