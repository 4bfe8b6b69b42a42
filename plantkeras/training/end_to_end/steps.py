"""Training and evaluation steps under any strategy. `model.fit` fails under MultiWorkerMirroredStrategy."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from plantkeras.compat import override_seed_generators
from plantkeras.conversion.tracing import call_with_named_inputs
from plantkeras.heads import HeadList
from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.training.end_to_end.epochs import StepTotals, compute_totals, has_weight_decay, pad_batches
from plantkeras.training.end_to_end.winograd import override_convolutions
from plantkeras.training.input_pipeline.batching import LabeledDataset
from plantkeras.utils.arrays import Indices

type Batch = tuple[Any, tf.Tensor, tf.Tensor]
"""Inputs by name, targets and weights."""


class StepRunner:
    """Runs the steps of `model` on every replica.

    Attributes:
        train_step: Takes a distributed batch and the step number, and returns `StepTotals` as a tensor of shape (4,).
    """

    def __init__(
        self,
        model: keras.Model,
        heads: HeadList,
        distributed: DistributedContext,
        *,
        weight_decay: float = 0,
        seed: int = 0,
    ) -> None:
        self.model, self._heads, self._distributed = model, heads, distributed
        self._weight_decay, self._seed = weight_decay, seed
        self._micro_batch_size: int | None = None
        self.train_step = self._distribute_step(self._train_replica)
        self._evaluate_step = self._distribute_step(lambda batch: self._compute_totals(batch, training=False))

    def halve_micro_batch(self, batch_size: int) -> int | None:
        """Halve the rows of a global `batch_size` that a replica runs at once. Their gradients are then accumulated.

        Returns:
            The new number of rows, or None if it is already 2, which batch normalization needs.
        """
        if (size := self._micro_batch_size or batch_size // self._distributed.replica_count) <= 2:
            return None
        self._micro_batch_size = -(-size // 2)
        self.train_step = self._distribute_step(self._train_replica)
        return self._micro_batch_size

    def iterate_batches(self, dataset: LabeledDataset, rows: Indices, *seeds: Indices) -> Iterator[Batch]:
        """Return a distributed batch for each line of `rows` (steps, batch_size), augmented if `seeds` is given."""
        return self._distributed.distribute_batches(dataset.build_batches, rows, *seeds)

    def iterate_evaluation_batches(self, dataset: LabeledDataset, batch_size: int) -> Iterator[Batch]:
        """Return every sample exactly once, in equal batches of which the last is padded."""
        step_count, replica_count = -(-len(dataset) // batch_size), self._distributed.replica_count
        size = -(-len(dataset) // (step_count * replica_count)) * replica_count
        return self.iterate_batches(dataset, pad_batches(len(dataset), size))

    def evaluate_dataset(self, dataset: LabeledDataset, batch_size: int) -> StepTotals:
        """Return the totals over all of `dataset`."""
        if self._micro_batch_size:
            batch_size = self._micro_batch_size * self._distributed.replica_count
        totals = list(map(self._evaluate_step, self.iterate_evaluation_batches(dataset, batch_size)))
        return StepTotals(*np.sum(totals, axis=0, dtype=np.float64).tolist())

    def _distribute_step(self, step: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        strategy = self._distributed.strategy
        replica_step = tf.autograph.experimental.do_not_convert(lambda *arguments: step(*arguments))
        return tf.function(
            lambda *arguments: strategy.reduce("SUM", strategy.run(replica_step, arguments), axis=None), autograph=False
        )

    def _compute_totals(self, batch: Batch, *, training: bool) -> tf.Tensor:
        inputs, targets, weights = batch
        with override_convolutions(self.model) if self._distributed.prefers_winograd else nullcontext():
            logits = call_with_named_inputs(self.model, inputs, training=training)
        return compute_totals(self._heads, logits, targets, weights)

    def _train_replica(self, batch: Batch, step: tf.Tensor) -> tf.Tensor:
        optimizer, weights = self.model.optimizer, self.model.trainable_weights
        replica, replica_count = tf.distribute.get_replica_context(), self._distributed.replica_count
        sample_count = tf.reduce_sum(tf.sign(batch[2]))
        if self._micro_batch_size:
            totals, *gradients = self._accumulate_gradients(batch, step, sample_count, self._micro_batch_size)
        else:
            totals, *gradients = self._compute_gradients(batch, step, sample_count)
        with tf.control_dependencies(gradients):  # A step that runs out of memory is repeated, so it updates no weight.
            optimizer.apply(replica.all_reduce("SUM", gradients), weights)
        # Keras keeps moving averages for each replica, so each would validate a different model.
        if replica_count > 1 and (averages := [each for each in self.model.weights if each.name.startswith("moving_")]):
            values = [tf.identity(average.value) for average in averages]  # A bare read has no device.
            for average, mean in zip(averages, replica.all_reduce("MEAN", values), strict=True):
                average.assign(mean)
        return totals

    def _accumulate_gradients(
        self, batch: Batch, step: tf.Tensor, sample_count: tf.Tensor, size: int
    ) -> list[tf.Tensor]:
        """Return the sums of `_compute_gradients` over micro-batches of `size` rows. The last one is padded."""
        row_count = batch[2].shape[0]
        count = -(-row_count // size)

        def add_micro_batch(index: tf.Tensor, sums: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            rows = index * size + tf.range(size, dtype=step.dtype)
            inputs, targets, weights = tf.nest.map_structure(lambda each: tf.gather(each, rows % row_count), batch)
            micro_batch = inputs, targets, tf.where(rows < row_count, weights, 0)
            terms = self._compute_gradients(micro_batch, step * count + index, sample_count, 1 / count)
            return index + 1, list(map(tf.add, sums, terms, strict=True))

        shapes = [(len(StepTotals()),), *(weight.shape for weight in self.model.trainable_weights)]
        initial = tf.zeros_like(step), list(map(tf.zeros, shapes))
        return list(tf.while_loop(lambda index, _: index < count, add_micro_batch, initial, parallel_iterations=1)[1])

    def _compute_gradients(
        self, batch: Batch, step: tf.Tensor, sample_count: tf.Tensor, decay_fraction: float = 1
    ) -> list[tf.Tensor]:
        """Return the totals of `batch`, then its term of each gradient, on a replica with `sample_count` samples."""
        weights, replica_count = self.model.trainable_weights, self._distributed.replica_count
        with tf.GradientTape() as tape, override_seed_generators(self.model, self._make_seed_source(step)):
            totals = self._compute_totals(batch, training=True)
            loss = StepTotals(*tf.unstack(totals)).loss_sum / (sample_count * replica_count)
            if self._weight_decay:
                norms = [tf.nn.l2_loss(weight.value) for weight in weights if has_weight_decay(weight)]
                loss += decay_fraction * self._weight_decay * tf.add_n(norms) / replica_count
            loss = self.model.optimizer.scale_loss(loss)
        # `unconnected_gradients="zero"` fails on Keras variables, whose `dtype` is a string.
        return [totals] + [
            tf.zeros(weight.shape, weight.dtype) if gradient is None else gradient
            for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True)
        ]

    def _make_seed_source(self, step: tf.Tensor) -> Callable[..., tf.Tensor]:
        """Make each random mask a function of the seed, the step, the replica and the layer's position.

        Keras's generators give all replicas the same mask, and their state would have to be checkpointed.
        Replicas are traced in turn, and none yields to the next during a forward pass.
        """
        replica = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, step.dtype)
        counter, rng = step * self._distributed.replica_count + replica, np.random.default_rng(self._seed)
        return lambda ordered=True: tf.stack([tf.constant(rng.integers(2**31), step.dtype), counter])
