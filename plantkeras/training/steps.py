"""Training and evaluation steps under any strategy. `model.fit` fails under MultiWorkerMirroredStrategy."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from plantkeras.compat import override_seed_generators
from plantkeras.data.batching import Indices, LabeledDataset
from plantkeras.distributed.strategy import DistributedContext
from plantkeras.exporters.tracing import call_with_named_inputs
from plantkeras.tasks.base import Task
from plantkeras.training.epochs import StepTotals, compute_totals, has_weight_decay, pad_batches
from plantkeras.training.winograd import override_convolutions

type Batch = tuple[Any, tf.Tensor, tf.Tensor]
"""Inputs by name, targets and weights."""


class StepRunner:
    """Runs the steps of `model` on every replica.

    Attributes:
        train_step: Takes a distributed batch and the step number, and returns `StepTotals` as a tensor of shape (4,).
    """

    def __init__(
        self, model: keras.Model, task: Task, distributed: DistributedContext, *, weight_decay: float = 0, seed: int = 0
    ) -> None:
        self._model, self._task, self._distributed = model, task, distributed
        self._weight_decay, self._seed = weight_decay, seed
        self.train_step = self._distribute_step(self._train_replica)
        self._evaluate_step = self._distribute_step(lambda batch: self._compute_totals(batch, training=False))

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
        with override_convolutions(self._model) if self._distributed.prefers_winograd else nullcontext():
            logits = call_with_named_inputs(self._model, inputs, training=training)
        return compute_totals(self._task, logits, targets, weights)

    def _train_replica(self, batch: Batch, step: tf.Tensor) -> tf.Tensor:
        optimizer, weights = self._model.optimizer, self._model.trainable_weights
        replica, replica_count = tf.distribute.get_replica_context(), self._distributed.replica_count
        with tf.GradientTape() as tape, override_seed_generators(self._model, self._make_seed_source(step)):
            totals = self._compute_totals(batch, training=True)
            loss_sum, _, _, sample_count = tf.unstack(totals)
            loss = loss_sum / (sample_count * replica_count)
            if self._weight_decay:
                norms = [tf.nn.l2_loss(weight.value) for weight in weights if has_weight_decay(weight)]
                loss += self._weight_decay * tf.add_n(norms) / replica_count
            loss = optimizer.scale_loss(loss)
        # `unconnected_gradients="zero"` fails on Keras variables, whose `dtype` is a string.
        gradients = [
            tf.zeros(weight.shape, weight.dtype) if gradient is None else gradient
            for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True)
        ]
        optimizer.apply(replica.all_reduce("SUM", gradients), weights)
        # Keras keeps moving averages for each replica, so each would validate a different model.
        if replica_count > 1 and (
            averages := [each for each in self._model.weights if each.name.startswith("moving_")]
        ):
            values = [tf.identity(average.value) for average in averages]  # A bare read has no device.
            for average, mean in zip(averages, replica.all_reduce("MEAN", values), strict=True):
                average.assign(mean)
        return totals

    def _make_seed_source(self, step: tf.Tensor) -> Callable[..., tf.Tensor]:
        """Make each random mask a function of the seed, the step, the replica and the layer's position.

        Keras's generators give all replicas the same mask, and their state would have to be checkpointed.
        Replicas are traced in turn, and none yields to the next during a forward pass.
        """
        replica = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, step.dtype)
        counter, rng = step * self._distributed.replica_count + replica, np.random.default_rng(self._seed)
        return lambda ordered=True: tf.stack([tf.constant(rng.integers(2**31), step.dtype), counter])
