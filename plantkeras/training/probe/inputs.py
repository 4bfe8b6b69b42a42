"""The inputs of a linear probe: standardized embeddings, which are projected as they load if they would not fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from plantkeras.training.probe import ridge
from plantkeras.utils.arrays import Floats, Indices
from plantkeras.utils.linalg import compute_default_part_weights, compute_mean_and_std

type EmbeddingLoader = Callable[[Indices], Floats]
"""Returns a new array with the embeddings of some rows."""

_BATCH_SIZE = 2048
_JITTER = 1e-3
"""Keeps the Gram matrix of a basis with duplicate rows invertible, relative to its diagonal."""


class ProbeInputs(NamedTuple):
    """Standardized embeddings: their `coordinates` for the solver, and their leading columns for the OOD detector."""

    coordinates: Floats
    ood_features: Floats


@dataclass(frozen=True)
class ProbeTransform:
    """The affine map from an embedding to a solver's coordinates.

    Attributes:
        mean: Shape (dimension,).
        std: Shape (dimension,).
        projection: Shape (rank, dimension), for standardized embeddings. None keeps every column.
        ood_dimension: The number of leading columns that the OOD detector reads.
    """

    mean: Floats
    std: Floats
    projection: Floats | None
    ood_dimension: int

    def load_inputs(self, load_embeddings: EmbeddingLoader, rows: Indices) -> ProbeInputs:
        """Return the inputs of `rows`. With a projection, only one batch of embeddings is in memory at a time."""
        if self.projection is None:
            return self.transform_in_place(load_embeddings(rows))
        widths = len(self.projection), self.ood_dimension
        result = ProbeInputs(*(np.empty((len(rows), width), np.float32) for width in widths))
        for start in range(0, len(rows), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            result.coordinates[batch], result.ood_features[batch] = self.transform_in_place(
                load_embeddings(rows[batch])
            )
        return result

    def transform_in_place(self, embeddings: Floats) -> ProbeInputs:
        """Return the inputs for `embeddings`, which are overwritten."""
        embeddings -= self.mean
        embeddings /= self.std
        coordinates = embeddings if self.projection is None else embeddings @ self.projection.T
        return ProbeInputs(coordinates, embeddings[:, : self.ood_dimension])

    def restore_kernel(self, kernel: Floats) -> Floats:
        """Return the kernel for standardized embeddings that equals `kernel` (rank, classes) for coordinates."""
        return kernel if self.projection is None else self.projection.T @ kernel


def fit_probe_transform(
    load_embeddings: EmbeddingLoader,
    row_count: int,
    parts: Sequence[slice],
    ood_dimension: int,
    seed: int,
    *,
    scale_groups: Sequence[slice] = (),
    basis_rows: Sequence[int] = (),
) -> tuple[ProbeTransform, ProbeInputs]:
    """Return the transform of `row_count` embeddings whose columns are `parts`, and their inputs.

    If rows and columns both exceed `ridge.MAX_RANK`, the embeddings are projected on the span of that many random rows,
    which is Nyström's approximation of the linear kernel. Up to half of them are taken from `basis_rows`.
    `compute_mean_and_std` describes `scale_groups`.
    """
    rows, max_rank = np.arange(row_count), ridge.MAX_RANK
    if min(row_count, parts[-1].stop) <= max_rank:
        embeddings = load_embeddings(rows)
        transform = ProbeTransform(*compute_mean_and_std(embeddings, scale_groups), None, ood_dimension)
        return transform, transform.transform_in_place(embeddings)

    order = np.random.default_rng(seed).permutation(rows)
    preferred = order[np.isin(order, basis_rows)][: max_rank // 2]
    basis = load_embeddings(np.sort(np.r_[preferred, order[~np.isin(order, preferred)]][:max_rank]))
    mean, std = compute_mean_and_std(basis, scale_groups)
    # The coordinates get a mean variance of about 1, like the standardized embeddings that the penalties suit.
    scales = np.sqrt(max_rank * ridge.expand_part_weights(parts, compute_default_part_weights(parts)))
    basis -= mean
    basis *= scales / std
    gram = (basis @ basis.T).astype(np.float64) + _JITTER * max_rank * np.eye(max_rank)
    inverse_factor = scipy.linalg.inv(scipy.linalg.cholesky(gram, lower=True), assume_a="lower triangular")
    basis *= scales
    transform = ProbeTransform(mean, std, inverse_factor.astype(np.float32) @ basis, ood_dimension)
    del basis
    return transform, transform.load_inputs(load_embeddings, rows)
