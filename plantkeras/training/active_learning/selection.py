"""Selects the images to label, by greedy variance reduction under a Gaussian process on their embeddings.

Each step takes the image whose label would most reduce the posterior variance, summed over all images. That favors
typical images, which covary with many others, and avoids those near one that is labeled or already selected.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from plantkeras.utils.arrays import Floats
from plantkeras.utils.linalg import compute_mean_and_std

COMPONENT_COUNT = 100
SINGULAR_VALUE_EXPONENT = 0.8
"""1 keeps each principal component's variance, and 0 whitens."""
NOISE_VARIANCE = 0.2
MIN_LABELED_COUNT = 10
BASE_WEIGHT, UNADAPTED_BASE_WEIGHT = 0.5, 2.0
"""Added to each image's uncertainty, which is from 0 to 1. The second applies below `MIN_LABELED_COUNT` labeled rows:
a model from another domain is confidently wrong, and following its uncertainty is worse than random selection."""


def select_images(
    embeddings: Floats,
    count: int,
    *,
    probabilities: Floats | None = None,
    groups: Sequence[object] | None = None,
    labeled: Sequence[int] = (),
    is_multilabel: bool = False,
    scale_groups: Sequence[slice] = (),
) -> list[int]:
    """Select the rows that are most worth labeling. The result is deterministic, and no argument is modified.

    Args:
        embeddings: Shape (n, dimension), for the whole pool, including its labeled images.
        count: The number of rows to select.
        probabilities: A model's class probabilities, shape (n, classes). None weights all rows equally.
        groups: A hashable id for each row, equal for the views of one leaf. The default is a group for each row.
        labeled: The rows that already have a label.
        is_multilabel: Whether `probabilities` are independent.
        scale_groups: The column ranges that each share one scale, as in the linear head.

    Returns:
        The rows, best first, with at most one from each group and none from a labeled row's group. There are fewer
        than `count` if no other group is left.
    """
    codes: dict[object, int] = {}
    group_indices = np.array(
        [codes.setdefault(id_, len(codes)) for id_ in (range(len(embeddings)) if groups is None else groups)]
    )
    weights = 1 / np.bincount(group_indices)[group_indices]  # Repeated views do not make a leaf more typical.
    if probabilities is not None:
        base_weight = BASE_WEIGHT if len(labeled) >= MIN_LABELED_COUNT else UNADAPTED_BASE_WEIGHT
        weights *= base_weight + _compute_uncertainty(probabilities, is_multilabel)

    is_candidate = ~np.isin(group_indices, group_indices[list(labeled)])
    count = min(count, len(set(group_indices[is_candidate])))
    posterior, selected = _Posterior(_compute_kernel(embeddings, scale_groups), weights, len(labeled) + count), []
    for row in labeled:
        posterior.observe_row(row)
    for _ in range(count):
        selected.append(row := int(np.where(is_candidate, posterior.compute_gains(), -np.inf).argmax()))
        posterior.observe_row(row)
        is_candidate &= group_indices != group_indices[row]
    return selected


def _compute_uncertainty(probabilities: Floats, is_multilabel: bool) -> Floats:
    """Return 1 minus the margin between each row's two most probable answers, shape (n,)."""
    if is_multilabel:
        return 1 - np.abs(2 * probabilities - 1).min(axis=1)
    second, first = np.sort(np.pad(probabilities, [(0, 0), (1, 0)]), axis=1)[:, -2:].T
    return 1 - (first - second)


def _compute_kernel(embeddings: Floats, scale_groups: Sequence[slice] = ()) -> NDArray[np.float64]:
    """Return an RBF kernel (n, n) on the directions of the standardized embeddings' leading principal components."""
    mean, std = compute_mean_and_std(embeddings, scale_groups)
    standardized = embeddings - mean
    standardized /= std
    left, singular_values, _ = randomized_svd(standardized, COMPONENT_COUNT, n_iter=4, random_state=0)
    features = (left * singular_values**SINGULAR_VALUE_EXPONENT).astype(np.float64)
    features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return np.exp(features @ features.T - 1)


class _Posterior:
    """The covariance C = `kernel` - Fᵀ F after at most `max_rank` noisy observations, each of which adds a row to F."""

    def __init__(self, kernel: NDArray[np.float64], weights: NDArray[np.float64], max_rank: int) -> None:
        self._kernel, self._weights = kernel, weights
        self._factor, self._rank = np.empty((max_rank, len(kernel))), 0
        self._variances = kernel.diagonal().copy()
        self._squared_norms = np.einsum("i,ij,ij->j", weights, kernel, kernel)  # Of each column of C, weighted.

    def compute_gains(self) -> NDArray[np.float64]:
        """Return the decrease in the weighted sum of variances from observing each row, shape (n,)."""
        return self._squared_norms / (self._variances + NOISE_VARIANCE)

    def observe_row(self, row: int) -> None:
        """Subtract the rank-one term u uᵀ from C, in one product of `kernel` with a vector."""
        factor = self._factor[: self._rank]
        update = (self._kernel[row] - factor[:, row] @ factor) / np.sqrt(self._variances[row] + NOISE_VARIANCE)
        weighted = self._weights * update
        projected = self._kernel @ weighted - (factor @ weighted) @ factor
        self._squared_norms += update * (update * (weighted @ update) - 2 * projected)
        self._variances -= update**2
        self._factor[self._rank] = update
        self._rank += 1
