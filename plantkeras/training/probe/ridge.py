"""The one linear solver: weighted ridge regression, with a penalty and a weight for each part of the embedding.

The kernel of two embeddings is 1 plus the weighted sum of each part's mean product. The constant gives the bias.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from plantkeras.heads.logit_head import LogitHead
from plantkeras.splitting.folds import Fold
from plantkeras.utils.arrays import Floats, Indices
from plantkeras.utils.linalg import compute_default_part_weights

MAX_RANK = 3072
"""Either the rows or the columns that the solver receives are at most this many."""
INITIAL_PENALTY = 0.1
"""Relative to the mean squared norm of an embedding."""
SEARCH_FACTOR, SEARCH_PASS_COUNT = 4.0, 2
MIN_GAIN = 0.01
"""A step must lower the held-out loss by this fraction. Smaller gains are noise, and would flatter the calibration."""
TARGET_SCALE = 10
"""Gives the scores about the scale of logits."""
_MIN_WEIGHT, _BATCH_SIZE = 1e-9, 4096


class LinearHead(NamedTuple):
    """`kernel` has shape (dimension, logits) and `bias` (logits,)."""

    kernel: Floats
    bias: Floats

    def compute_logits(self, embeddings: Floats) -> Floats:
        return embeddings @ self.kernel + self.bias


class RidgeFit(NamedTuple):
    """The head on all samples, the logits of each fold's held-out rows in turn, and the selected settings."""

    head: LinearHead
    held_out_logits: Floats
    penalty: float
    part_weights: list[float]


@dataclass(frozen=True)
class LinearKernel:
    """Standardized `embeddings` (n, dimension), whose columns are `parts`. Every head shares its Gram matrices."""

    embeddings: Floats
    parts: Sequence[slice]
    parent: tuple[LinearKernel, Indices] | None = None
    """The kernel that this is a subset of, and its rows there."""

    def select_rows(self, rows: Indices) -> LinearKernel:
        return LinearKernel(self.embeddings[rows], self.parts, (self, rows) if self.is_dual else None)

    @property
    def is_dual(self) -> bool:
        """Whether the solver's system has an equation for each row, and not for each column."""
        return len(self.embeddings) <= MAX_RANK

    @cached_property
    def gram_matrices(self) -> list[Floats]:
        if self.parent:
            kernel, rows = self.parent
            return [gram[np.ix_(rows, rows)] for gram in kernel.gram_matrices]
        return [(columns := self.embeddings[:, part]) @ columns.T / columns.shape[1] for part in self.parts]


class _Solution(NamedTuple):
    """The held-out `loss` and logits at `settings`, and the function that computes the head on all samples."""

    loss: float
    settings: Floats
    held_out_logits: Floats
    compute_head: Callable[[], LinearHead]


@dataclass(frozen=True)
class RidgeProblem:
    """The embeddings of n samples, with the targets (n, logits) and weights (n,) of one head."""

    kernel: LinearKernel
    head: LogitHead
    targets: Floats
    weights: Floats
    folds: Sequence[Fold]

    def fit_head(self, penalty: float = 0) -> RidgeFit:
        """Select the penalty and each part's weight by coordinate search on the held-out loss, and fit the head.

        A `penalty` above 0, on the scale of `INITIAL_PENALTY`, is used with the default weights instead.
        """
        settings = np.array([penalty or INITIAL_PENALTY, *compute_default_part_weights(self.kernel.parts)])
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
        part_weights = (best.settings[1:] / best.settings[1:].sum()).tolist()
        return RidgeFit(best.compute_head(), best.held_out_logits, float(best.settings[0]), part_weights)

    @cached_property
    def _scores(self) -> Floats:
        return TARGET_SCALE * (self.targets - self.head.neutral_target)

    def _solve(self, settings: Floats) -> _Solution:
        """Solve for `settings`, which are the penalty and then each part's weight."""
        solve_system = self._solve_dual if self.kernel.is_dual else self._solve_primal
        fold_logits, compute_head = solve_system(settings[0], settings[1:] / settings[1:].sum())
        logits, rows = np.concatenate(fold_logits), np.concatenate([fold.held_out for fold in self.folds])
        loss = self.head.fit_scaling(logits, self.targets[rows], len(rows)).loss
        return _Solution(loss, settings, logits.astype(np.float32), compute_head)

    def _solve_dual(self, penalty: float, part_weights: Floats) -> tuple[list[Floats], Callable[[], LinearHead]]:
        """One inverse of shape (n, n) gives the logits of every fold."""
        row_count = len(self.targets)
        system = np.ones((row_count, row_count))
        for weight, gram in zip(part_weights.tolist(), self.kernel.gram_matrices, strict=True):
            system += weight * gram
        system[np.diag_indices(row_count)] += penalty / self.weights.clip(_MIN_WEIGHT)
        inverse = scipy.linalg.inv(system, overwrite_a=True, check_finite=False, assume_a="pos")
        coefficients, fold_logits = inverse @ self._scores, []
        for train, held_out in self.folds:
            # The residuals of the omitted rows, under the head that is fitted without them (Pahikkala et al. 2006).
            omitted = np.setdiff1d(np.arange(row_count), train)
            residuals = np.linalg.solve(inverse[np.ix_(omitted, omitted)], coefficients[omitted])
            fold_logits.append(self._scores[held_out] - residuals[np.searchsorted(omitted, held_out)])

        def compute_head() -> LinearHead:
            duals, variances = coefficients.astype(np.float32), expand_part_weights(self.kernel.parts, part_weights)
            return LinearHead(self.kernel.embeddings.T @ duals * variances[:, np.newaxis], duals.sum(axis=0))

        return fold_logits, compute_head

    def _solve_primal(self, penalty: float, part_weights: Floats) -> tuple[list[Floats], Callable[[], LinearHead]]:
        """The same head, from the normal equations of each fold, shape (dimension + 1, dimension + 1)."""
        penalties = np.diag(penalty / np.r_[expand_part_weights(self.kernel.parts, part_weights), 1])

        def solve_head(moments: Floats) -> LinearHead:
            system, products = np.split(moments, [len(penalties)], axis=1)
            solution = scipy.linalg.solve(system + penalties, products, assume_a="pos", check_finite=False)
            return LinearHead(solution[:-1].astype(np.float32), solution[-1].astype(np.float32))

        total, *by_fold = self._moments
        pairs = zip(by_fold, self.folds, strict=True)
        fold_logits = [solve_head(each).compute_logits(self.kernel.embeddings[fold.held_out]) for each, fold in pairs]
        return fold_logits, lambda: solve_head(total)

    @cached_property
    def _moments(self) -> list[Floats]:
        """The weighted products of the inputs with themselves and with the scores: of all rows, then of each fold."""

        def iterate_products(rows: Indices) -> Iterator[Floats]:
            for batch in np.array_split(rows, len(rows) // _BATCH_SIZE + 1):
                inputs = np.hstack([self.kernel.embeddings[batch], np.ones((len(batch), 1), np.float32)])
                yield ((inputs.T * self.weights[batch]) @ np.hstack([inputs, self._scores[batch]])).astype(np.float64)

        rows = np.arange(len(self.targets))
        total = np.asarray(sum(iterate_products(rows)))
        return [total, *(total - sum(iterate_products(np.setdiff1d(rows, fold.train))) for fold in self.folds)]


def expand_part_weights(parts: Sequence[slice], part_weights: Floats) -> Floats:
    """Return each column's fraction of the variance, shape (dimension,)."""
    widths = [part.stop - part.start for part in parts]
    return np.repeat(part_weights / widths, widths).astype(np.float32)
