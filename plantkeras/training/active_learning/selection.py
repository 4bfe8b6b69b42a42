"""Selects the images to label, by greedy variance reduction under a Gaussian process on their embeddings.

Each step takes the image whose label would most reduce the posterior variance, summed over all images. That favors
typical images, which covary with many others, and avoids those near one that is labeled or already selected.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dger
from sklearn.utils.extmath import randomized_svd

from plantkeras.predictions import Prediction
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
    uncertainties: Sequence[float] = (),
    groups: Sequence[str] | None = None,
    labeled: Sequence[int] = (),
    scale_groups: Sequence[slice] = (),
) -> list[int]:
    """Select the rows that are most worth labeling. The result is deterministic, and no argument is modified.

    Args:
        embeddings: Shape (n, dimension), for the whole pool, including its labeled images.
        count: The number of rows to select.
        uncertainties: `compute_uncertainty` of each row. Without them, all rows have equal weights.
        groups: An id for each row, equal for the views of one leaf. The default is a group for each row.
        labeled: The rows that already have a label.
        scale_groups: The column ranges that each share one scale, as in the linear head.

    Returns:
        The rows, best first, with at most one from each group and none from a labeled row's group. There are fewer
        than `count` if no other group is left.
    """
    _, group_indices = np.unique(range(len(embeddings)) if groups is None else groups, return_inverse=True)
    weights = 1 / np.bincount(group_indices)[group_indices]  # Repeated views do not make a leaf more typical.
    if uncertainties:
        weights *= np.add(uncertainties, BASE_WEIGHT if len(labeled) >= MIN_LABELED_COUNT else UNADAPTED_BASE_WEIGHT)

    covariance, labeled = _compute_kernel(embeddings, scale_groups), list(labeled)
    noisy_block = covariance[np.ix_(labeled, labeled)] + NOISE_VARIANCE * np.eye(len(labeled))
    covariance -= covariance[:, labeled] @ np.linalg.solve(noisy_block, covariance[labeled])
    is_candidate, selected = ~np.isin(group_indices, group_indices[labeled]), list[int]()
    while len(selected) < count and is_candidate.any():
        variances = covariance.diagonal() + NOISE_VARIANCE
        gains = np.einsum("ij,ij,j->i", covariance, covariance, weights) / variances
        selected.append(row := int(np.where(is_candidate, gains, -np.inf).argmax()))
        is_candidate &= group_indices != group_indices[row]
        # A rank-one update, which BLAS does in place on the transpose.
        column = covariance[row].copy()
        covariance = dger(-1 / variances[row], column, column, a=covariance.T, overwrite_a=True).T
    return selected


def compute_uncertainty(prediction: Prediction) -> float:
    """Return 1 minus the margin between the two most probable answers: two classes, or any label's yes and no."""
    if prediction.labels is not None:
        return 1 - min(abs(2 * probability - 1) for probability in prediction.probabilities.values())
    *_, second, first = sorted([0, 0, *prediction.probabilities.values()])
    return 1 - (first - second)


def _compute_kernel(embeddings: Floats, scale_groups: Sequence[slice]) -> NDArray[np.float64]:
    """Return an RBF kernel (n, n) on the directions of the standardized embeddings' leading principal components."""
    mean, std = compute_mean_and_std(embeddings, scale_groups)
    standardized = embeddings - mean
    standardized /= std
    left, singular_values, _ = randomized_svd(standardized, COMPONENT_COUNT, n_iter=4, random_state=0)
    features = (left * singular_values**SINGULAR_VALUE_EXPONENT).astype(np.float64)
    features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return np.exp(features @ features.T - 1)
