"""Batches of inputs, targets and weights, in any order of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from plantkeras.utils.arrays import Indices


@dataclass(frozen=True)
class LabeledDataset:
    """A data set of n rows with random access.

    Attributes:
        load_inputs: Returns the inputs of some rows, given an augmentation seed for each or None.
        targets: Shape (n, ...).
        weights: Loss weights, shape (n,).
    """

    load_inputs: Callable[[Indices, Indices | None], tf.data.Dataset]
    targets: NDArray[Any]
    weights: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.targets)

    def build_batches(self, batch_size: int, rows: Indices, seeds: Indices | None = None) -> tf.data.Dataset:
        """Return batches of (inputs, targets, weights) for `rows`. Row -1 is padding, with a weight of 0."""
        weights = np.where(rows < 0, np.float32(0), self.weights[rows])
        columns = map(tf.data.Dataset.from_tensor_slices, (self.targets[rows], weights))
        return tf.data.Dataset.zip(self.load_inputs(rows, seeds), *columns).batch(batch_size, True).prefetch(2)
