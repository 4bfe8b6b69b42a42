"""Grouped folds: those of `--folds`, and those that select and calibrate the heads of a frozen backbone."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plantkeras.errors import InputError
from plantkeras.utils.arrays import Indices, Mask

FOLD_COUNT = 5
CALIBRATION_SAMPLE_COUNT = 8000
"""No further fold is fitted once this many samples are held out."""


class Fold(NamedTuple):
    train: Indices
    held_out: Indices


def split_grouped_folds(strata: Indices, groups: Sequence[str], fold_count: int, seed: int) -> list[Fold]:
    """Return `fold_count` folds that divide no group. They are stratified, unless that would leave one empty."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    folds = []
    if fold_count <= np.bincount(strata).max():
        splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of strata smaller than fold_count.
            folds = [Fold(train, rows) for train, rows in splitter.split(strata, strata, groups) if len(rows)]
    if len(folds) < fold_count:
        folds = [Fold(train, rows) for train, rows in GroupKFold(fold_count).split(strata, strata, groups)]
    return folds


def create_calibration_folds(
    labels: Indices, groups: Sequence[str], seed: int, is_small: Mask | None = None
) -> list[Fold]:
    """Return up to `FOLD_COUNT` folds that hold out no class that they cannot learn.

    The rows `is_small` are stratified separately, and are held out beyond `CALIBRATION_SAMPLE_COUNT`.
    """
    is_small = np.zeros(len(labels), bool) if is_small is None else is_small
    strata, folds = labels + is_small * (labels.max() + 1), list[Fold]()
    fold_count, min_class_count = (
        min(FOLD_COUNT, len(set(groups)), int(np.bincount(strata).max())),
        min(2, len(set(labels))),
    )
    for train, held_out in split_grouped_folds(strata, groups, fold_count, seed):
        held_out = held_out[np.isin(labels[held_out], labels[train])]
        if sum(len(fold.held_out) for fold in folds) >= CALIBRATION_SAMPLE_COUNT:
            held_out = held_out[is_small[held_out]]
        if len(held_out) and len(set(labels[train])) >= min_class_count:
            folds.append(Fold(train, held_out))
    if not folds:
        raise InputError(f"{len(set(groups))} groups are too few to cross-validate. Add images of more leaves.")
    return folds
