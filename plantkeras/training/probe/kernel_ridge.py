"""The solver for an embedding that is wider than the number of samples: ridge regression in its dual form.

One matrix inverse gives the head of every fold, so cross-validation can also weight each part of the embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from plantkeras.tasks.base import Targets, Task
from plantkeras.training.probe.cross_validation import Fold
from plantkeras.training.probe.logistic_regression import LinearHead
from plantkeras.utils.arrays import Floats, Indices
from plantkeras.utils.linalg import compute_default_part_weights

INITIAL_PENALTY = 0.1
"""Relative to the mean squared norm of an embedding."""
SEARCH_FACTOR, SEARCH_PASS_COUNT = 4.0, 2
MIN_GAIN = 0.01
"""A step must lower the held-out loss by this fraction. Smaller gains are noise, and would flatter the calibration."""
TARGET_SCALE = 10
"""Gives the scores about the scale of logits."""
_MIN_WEIGHT = 1e-9


@dataclass(frozen=True)
class RidgeFit:
    """The heads on all samples and on each fold's training samples, and the settings that were selected."""

    head: LinearHead
    fold_heads: list[LinearHead]
    penalty: float
    part_weights: list[float] | None


@dataclass(frozen=True)
class LinearKernel:
    """Standardized `embeddings` (n, dimension), whose columns are `parts`. Every subtask shares its Gram matrices."""

    embeddings: Floats
    parts: Sequence[slice]
    parent: tuple[LinearKernel, Indices] | None = None
    """The kernel that this is a subset of, and its rows there."""

    def select_rows(self, rows: Indices) -> LinearKernel:
        return LinearKernel(self.embeddings[rows], self.parts, (self, rows))

    @cached_property
    def gram_matrices(self) -> list[Floats]:
        if self.parent:
            kernel, rows = self.parent
            return [gram[np.ix_(rows, rows)] for gram in kernel.gram_matrices]
        return [(columns := self.embeddings[:, part]) @ columns.T / columns.shape[1] for part in self.parts]


@dataclass(frozen=True)
class RidgeProblem:
    """The embeddings of n samples, with their targets (n, logits) and weights (n,)."""

    kernel: LinearKernel
    task: Task
    targets: Targets
    weights: Floats
    folds: Sequence[Fold]

    def fit_heads(self, penalty: float = 0) -> RidgeFit:
        """Select the penalty and each part's weight by coordinate search on the held-out loss, and fit the heads.

        A `penalty` above 0, on the scale of `INITIAL_PENALTY`, is used with the default weights instead.
        """
        embeddings, parts = self.kernel.embeddings, self.kernel.parts
        settings = np.array([penalty or INITIAL_PENALTY, *compute_default_part_weights(parts)])
        best = self._solve(settings)
        # Only the ratios of the weights matter, so the largest stays fixed.
        coordinates = [index for index in range(len(settings)) if index != 1 + settings[1:].argmax()]
        for _ in range(0 if penalty else SEARCH_PASS_COUNT):
            previous = best
            for index in coordinates:
                for factor in SEARCH_FACTOR, 1 / SEARCH_FACTOR:
                    candidate = self._solve(best.settings * np.where(np.arange(len(settings)) == index, factor, 1))
                    if candidate.loss < (1 - MIN_GAIN) * best.loss:
                        best = candidate
                        break
            if best is previous:
                break

        part_weights = best.settings[1:] / best.settings[1:].sum()
        coefficients = np.concatenate(best.coefficients, axis=1).astype(np.float32)
        kernels = embeddings.T @ coefficients * expand_part_weights(parts, part_weights)[:, np.newaxis]
        columns = (np.split(each, len(best.coefficients), axis=-1) for each in (kernels, coefficients.sum(axis=0)))
        head, *fold_heads = map(LinearHead, *columns, strict=True)
        return RidgeFit(head, fold_heads, float(best.settings[0]), part_weights.tolist())

    def _solve(self, settings: NDArray[np.float64]) -> _Solution:
        """Solve for `settings`, which are the penalty and then each part's weight."""
        row_count, part_weights = len(self.targets), settings[1:] / settings[1:].sum()
        system = np.ones((row_count, row_count))  # The constant term gives the head its bias.
        for weight, gram in zip(part_weights.tolist(), self.kernel.gram_matrices, strict=True):
            system += weight * gram
        system[np.diag_indices(row_count)] += settings[0] / self.weights.clip(_MIN_WEIGHT)
        inverse = scipy.linalg.inv(system, overwrite_a=True, check_finite=False, assume_a="pos")
        targets = TARGET_SCALE * (self.targets - self.task.neutral_target).astype(np.float64)
        coefficients, scores = [inverse @ targets], []
        for train, held_out in self.folds:
            # The residuals of the omitted rows, under the head that is fitted without them (Pahikkala et al. 2006).
            omitted = np.setdiff1d(np.arange(row_count), train)
            residuals = np.linalg.solve(inverse[np.ix_(omitted, omitted)], coefficients[0][omitted])
            coefficients.append(coefficients[0] - inverse[omitted].T @ residuals)
            scores.append(targets[held_out] - residuals[np.searchsorted(omitted, held_out)])
        rows = np.concatenate([fold.held_out for fold in self.folds])
        scaling = self.task.fit_scaling(np.concatenate(scores), self.targets[rows], len(rows))
        return _Solution(settings, coefficients, scaling.loss)


@dataclass(frozen=True)
class _Solution:
    """Dual coefficients of shape (n, logits), for all samples and then for each fold, and the held-out loss."""

    settings: NDArray[np.float64]
    coefficients: list[NDArray[np.float64]]
    loss: float


def expand_part_weights(parts: Sequence[slice], part_weights: NDArray[np.float64]) -> Floats:
    """Return each column's fraction of the variance, shape (dimension,)."""
    widths = [part.stop - part.start for part in parts]
    return np.repeat(part_weights / widths, widths).astype(np.float32)
