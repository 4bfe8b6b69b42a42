"""Out-of-distribution (OOD) detection. The score is an embedding's residual from the nearest class's PCA subspace."""

import math

import keras
import numpy as np

from plantkeras.heads.head_list import HeadList
from plantkeras.layers import Verdict
from plantkeras.utils.arrays import Floats
from plantkeras.utils.linalg import compute_mean_and_std, compute_principal_components

MAX_RANK = 16
MAX_COMPONENTS = 128
"""Over all classes."""
MIN_THRESHOLD = 1e-12
"""The score that a model outputs is divided by the threshold."""
ROUNDING_MARGIN = 1e-3
"""Without it one held-out image would lie on the threshold, where each runtime's rounding decides its status."""


def fit_ood_detector(heads: HeadList, embeddings: Floats, targets: Floats) -> Verdict:
    """Return the output layer of `heads`, with a mean and a PCA subspace for each stratum. It is not yet calibrated.

    Args:
        heads: The first assigns the strata.
        embeddings: Shape (n, dimension).
        targets: Shape (n, logits).
    """
    rank = int(np.clip(MAX_COMPONENTS // len(heads.metadata["classes"]), 1, MAX_RANK))
    labels, dimension = heads.encode_strata(targets), embeddings.shape[1]
    verdict = Verdict(rank=rank, dimension=dimension, name="verdict", **heads.metadata)
    verdict.build([embeddings.shape])
    mean, std = compute_mean_and_std(embeddings)
    class_means = np.zeros((heads.first.stratum_count, dimension), np.float32)
    subspaces = np.zeros((heads.first.stratum_count, rank, dimension), np.float32)
    for label in np.unique(labels):
        members = (embeddings[labels == label] - mean) / std
        class_means[label] = members.mean(axis=0)
        # A subspace of full rank would leave no residual.
        components, variances = compute_principal_components(members - class_means[label], min(rank, dimension // 2))
        subspaces[label, : len(components)] = components * (variances > 1e-6)[:, np.newaxis]

    verdict.mean.assign(mean)
    verdict.scale.assign(1 / std)
    verdict.centres.assign(class_means)
    verdict.directions.assign(subspaces.reshape(-1, dimension))
    return verdict


def compute_ood_scores(verdict: Verdict, embeddings: Floats) -> Floats:
    """Return the score of each of the `embeddings` (n, dimension), shape (n,). Higher is less familiar."""
    return keras.ops.convert_to_numpy(verdict.compute_ood_score(keras.ops.convert_to_tensor(embeddings)))


def select_ood_threshold(held_out_scores: Floats, coverage: float) -> float:
    """Return the conformal quantile that a new in-distribution score stays below with probability `coverage`."""
    rank = math.ceil((len(held_out_scores) + 1) * coverage)
    if rank <= len(held_out_scores):
        threshold = np.sort(held_out_scores)[rank - 1] * (1 + ROUNDING_MARGIN)
    else:
        threshold = held_out_scores.max() + held_out_scores.std()  # Too few samples to observe that quantile.
    return max(float(threshold), MIN_THRESHOLD)
