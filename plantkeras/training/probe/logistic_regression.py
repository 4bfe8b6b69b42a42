"""The solver for a narrow embedding: logistic regression on whitened embeddings, by scikit-learn's L-BFGS."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from plantkeras.utils.arrays import Floats
from plantkeras.utils.linalg import compute_principal_components

WHITENED_COMPONENTS = 256
FOLD_TOLERANCE, FINAL_TOLERANCE = 1e-4, 1e-6


class ProbeHyperparameters(NamedTuple):
    """The settings that cross-validation chooses.

    Attributes:
        penalty: The L2 factor beside the summed loss.
        damping: Components with a variance well below this are not whitened. None whitens nothing.
    """

    penalty: float
    damping: float | None = None


class LinearHead(NamedTuple):
    """`kernel` has shape (dimension, classes) and `bias` (classes,), for the classes that occur in the labels."""

    kernel: Floats
    bias: Floats

    def compute_logits(self, embeddings: Floats) -> Floats:
        """Return the logits of `embeddings` (n, dimension), shape (n, classes)."""
        return embeddings @ self.kernel + self.bias


@dataclass(frozen=True)
class LogisticProblem:
    """Standardized embeddings (n, dimension) with their class indices (n,) and sample weights (n,)."""

    embeddings: Floats
    labels: NDArray[np.integer]
    weights: Floats

    def fit_head(self, settings: ProbeHyperparameters, history: list[dict[str, float]] | None = None) -> LinearHead:
        """Return the head that minimizes the penalized loss, for embeddings that are not whitened.

        With `history`, the fit is the final one: it converges further, and appends a row for each iteration.
        """
        # For two classes scikit-learn fits the difference of the two columns, whose penalty is half as large.
        alpha = settings.penalty / 2 if len(np.unique(self.labels)) == 2 else settings.penalty
        solver = LogisticRegression(alpha=alpha, solver="lbfgs", max_iter=1000, tol=FOLD_TOLERANCE)
        whitened = self._whiten(self.embeddings, settings.damping)
        if history is None:
            solver.fit(whitened, self.labels, self.weights)
        else:
            recorder = _HistoryRecorder(whitened, self.labels, self.weights, history)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # At float32's resolution.
                solver.set_params(tol=FINAL_TOLERANCE).set_callbacks(recorder).fit(whitened, self.labels, self.weights)
            if not history:
                recorder.record_iteration(solver)
        kernel, bias = _get_head(solver)
        return LinearHead(self._whiten(kernel.T, settings.damping).T, bias)

    @cached_property
    def _principal_components(self) -> tuple[Floats, Floats]:
        return compute_principal_components(self.embeddings, WHITENED_COMPONENTS)

    def _whiten(self, rows: Floats, damping: float | None) -> Floats:
        """Shrink the leading components, which are mostly light, pose and background.

        The penalty then costs the fine differences between diseases less. The map is linear and symmetric, so applying
        it to the kernel of a head for whitened embeddings gives the same head for plain ones.
        """
        if damping is None:
            return rows
        components, variances = self._principal_components
        factors = np.sqrt((variances[-1] + damping) / (variances + damping))
        change = ((rows @ components.T) * (factors - 1)) @ components
        return np.add(change, rows, out=change)


def _score_head(head: LinearHead, embeddings: Floats, labels: NDArray[np.integer], weights: Floats) -> dict[str, float]:
    """Return the weighted cross-entropy `loss` and the `accuracy` of `head`, as history.csv stores them."""
    logits = head.compute_logits(embeddings)
    loss = np.average(-log_softmax(logits, axis=1)[np.arange(len(logits)), labels], weights=weights)
    return {"loss": float(loss), "accuracy": float(np.mean(logits.argmax(axis=1) == labels))}


def _get_head(solver: LogisticRegression) -> LinearHead:
    kernel, bias = solver.coef_.T, solver.intercept_
    if len(bias) == 1:
        kernel, bias = np.hstack([-kernel, kernel]) / 2, np.hstack([-bias, bias]) / 2
    return LinearHead(kernel.astype(np.float32), bias.astype(np.float32))


@dataclass(eq=False)
class _HistoryRecorder(FitCallback):
    embeddings: Floats
    labels: NDArray[np.integer]
    weights: Floats
    history: list[dict[str, float]]

    def on_fit_task_end(self, estimator: Any, context: Any, *, fitted_estimator: Any = None) -> None:
        if fitted_estimator is not None and context.task_name == "lbfgs-iter":
            self.record_iteration(fitted_estimator)

    def record_iteration(self, solver: LogisticRegression) -> None:
        metrics = _score_head(_get_head(solver), self.embeddings, self.labels, self.weights)
        self.history.append({"epoch": len(self.history) + 1, **metrics})
