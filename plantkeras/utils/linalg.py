"""Standardization and PCA of a matrix with one row for each sample."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from plantkeras.utils.arrays import Floats

MAX_PCA_ROWS = 4096
"""The leading components hardly change with more samples than this."""


def compute_mean_and_std(rows: Floats, scale_groups: Sequence[slice] = ()) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of each column. A floor keeps a near-constant one from becoming noise.

    If `scale_groups` divide the columns, each group shares one deviation, which gives it its default part weight.
    """
    variance = rows.var(axis=0, dtype=np.float32)
    variance[:] = variance + 1e-3 * np.median(variance) + 1e-5 * variance.mean() + 1e-12
    for group, weight in zip(scale_groups, compute_default_part_weights(scale_groups), strict=True):
        variance[group] = variance[group].sum() / (weight * len(variance))
    return rows.mean(axis=0), np.sqrt(variance)


def compute_default_part_weights(parts: Sequence[slice]) -> NDArray[np.float64]:
    """Return each part's fraction of the variance: between equal fractions and fractions proportional to width."""
    weights = np.sqrt([part.stop - part.start for part in parts])
    return np.asarray(weights / weights.sum())


def compute_principal_components(centered: Floats, max_count: int) -> tuple[Floats, Floats]:
    """Return up to `max_count` components of `centered` (n, d), shape (count, d), and their variances (count,)."""
    rows = centered[:: -(-len(centered) // MAX_PCA_ROWS)]
    count = max(1, min(max_count, len(rows) - 1, rows.shape[1]))
    _, values, components = randomized_svd(rows, count, n_iter=1, power_iteration_normalizer="none", random_state=0)
    return components, values**2 / len(rows)
