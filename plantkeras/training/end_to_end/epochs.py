"""The rules of end-to-end training that hold on every Keras backend: batches, totals, history and early stopping."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from plantkeras.errors import InputError
from plantkeras.heads import HeadList
from plantkeras.recipes import Recipe
from plantkeras.utils.console import log_info

DIVERGENCE_THRESHOLD = 1e12
"""Above this loss, embeddings overflow float32 although the loss itself may stay finite."""
SIGNIFICANT_STANDARD_ERRORS = 2
"""The lead in validation accuracy, in standard errors, above which an earlier epoch replaces an annealed last one."""

type History = Sequence[dict[str, float]]
"""The rows of history.csv, one for each completed epoch."""


class StepTotals(NamedTuple):
    """Sums over samples, which add up across replicas and steps. A checkpoint stores them in this order."""

    loss_sum: float = 0.0
    weight_sum: float = 0.0
    correct_count: float = 0.0
    sample_count: float = 0.0

    @property
    def loss(self) -> float:
        return self.loss_sum / self.weight_sum

    @property
    def accuracy(self) -> float:
        return self.correct_count / self.sample_count


def compute_totals(heads: HeadList, logits: Any, targets: Any, weights: Any) -> Any:
    """Return the `StepTotals` of a batch as a tensor of shape (4,). Rows whose `weights` are 0 are padding."""
    losses, is_correct = heads.compute_loss(targets, logits)
    is_sample = ops.sign(weights)
    return ops.sum(ops.stack([losses * weights, weights, is_correct * is_sample, is_sample]), axis=1)


def has_weight_decay(weight: keras.Variable) -> bool:
    """Return whether the L2 penalty includes `weight`. It omits biases and normalization parameters."""
    return bool(weight.name == "kernel")


def compute_global_batch_size(batch_size: int, sample_count: int, replica_count: int) -> int:
    """Return the largest multiple of `replica_count` that exceeds neither `batch_size` nor `sample_count`."""
    result = min(batch_size, sample_count) // replica_count * replica_count
    if result < (minimum := 2 * replica_count):  # Batch normalization needs two samples on each replica.
        raise InputError(
            f"batch_size={batch_size} with {sample_count} training images is below the minimum of {minimum} "
            f"(2 per replica, replica_count={replica_count}). Use --set batch_size={minimum}, and as many images."
        )
    if result != batch_size:
        log_info(f"Using batch_size={result}, not {batch_size}, so that every replica gets an equal, full shard.")
    return result


def draw_batches(sample_count: int, batch_size: int, seed: int, epoch: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the shuffled row indices of `epoch` and an augmentation seed for each, both (steps, batch_size)."""
    rng = np.random.default_rng([seed, epoch])
    rows = rng.permutation(sample_count)[: sample_count // batch_size * batch_size].reshape(-1, batch_size)
    return rows, rng.integers(2**62, size=rows.shape)


def pad_batches(sample_count: int, batch_size: int) -> NDArray[Any]:
    """Return every row index once, in order, with shape (steps, batch_size). The last batch is padded with -1."""
    return np.pad(np.arange(sample_count), (0, -sample_count % batch_size), constant_values=-1).reshape(-1, batch_size)


def check_loss(loss: float, name: str) -> None:
    """Raise `FloatingPointError` if `loss` is NaN or reaches `DIVERGENCE_THRESHOLD`."""
    if not loss < DIVERGENCE_THRESHOLD:
        raise FloatingPointError(f"the {name} is {loss:.2g}, expected below {DIVERGENCE_THRESHOLD:g}")


def build_history_row(epoch: int, train: StepTotals, validation: StepTotals, learning_rate: float) -> dict[str, float]:
    """Return the row of history.csv for `epoch`, which counts from 1."""
    row = {"epoch": epoch, "loss": train.loss, "accuracy": train.accuracy}
    return row | {"val_loss": validation.loss, "val_accuracy": validation.accuracy, "learning_rate": learning_rate}


def find_best_epoch(history: History) -> int:
    """Return the epoch with the highest validation accuracy; among ties, the one with the lowest loss."""
    return int(max(history, key=lambda row: (row["val_accuracy"], -row["val_loss"]))["epoch"])


def select_epoch(history: History, recipe: Recipe, validation_count: int) -> int:
    """Return the epoch whose weights a finished run keeps: `find_best_epoch`, or the last one.

    A completed cosine schedule keeps its last epoch, unless the best one is significantly more accurate on the
    `validation_count` images. The maximum over many epochs overfits a small validation split.
    """
    best_epoch = find_best_epoch(history)
    if recipe.schedule != "cosine" or len(history) < recipe.epochs:
        return best_epoch
    best_accuracy = history[best_epoch - 1]["val_accuracy"]
    # Laplace smoothing gives an accuracy of 100% a nonzero standard error.
    smoothed = (best_accuracy * validation_count + 1) / (validation_count + 2)
    margin = SIGNIFICANT_STANDARD_ERRORS * math.sqrt(smoothed * (1 - smoothed) / validation_count)
    return best_epoch if best_accuracy - history[-1]["val_accuracy"] > margin else len(history)


def should_stop_early(history: History, patience: int) -> bool:
    """Return whether `patience` epochs have passed since the best one. A `patience` of 0 never stops."""
    return bool(patience and history) and len(history) >= find_best_epoch(history) + patience
