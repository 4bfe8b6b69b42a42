"""A model and a data set so small that training takes a moment."""

import functools
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.training.end_to_end.checkpoints import TrainingState
from plantkeras.training.end_to_end.loop import fit_model
from plantkeras.training.input_pipeline.batching import LabeledDataset
from tests.synthetic_predictions import make_heads

DIMENSION, CLASS_COUNT = 6, 3
HEADS = make_heads("abc")


@functools.cache
def get_cpu_context(replica_count):
    """Return one strategy for each count: a second would reuse the keys of its collectives."""
    return DistributedContext(tf.distribute.MirroredStrategy([f"CPU:{index}" for index in range(replica_count)]))


def make_vectors(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count) % CLASS_COUNT)
    return (rng.normal(size=(count, DIMENSION)) + 2 * np.eye(DIMENSION)[labels]).astype(np.float32), labels


def make_dataset(vectors, labels, *, balance=False):
    def load_inputs(rows, seeds):
        return tf.data.Dataset.from_tensor_slices({"vector": vectors[rows]})

    targets = np.eye(CLASS_COUNT, dtype=np.float32)[labels]
    return LabeledDataset(load_inputs, targets, HEADS.compute_sample_weights(targets, balance=balance))


def build_toy_model(*, stochastic=False, precision="float32"):
    """`stochastic` adds the layers that depend on the replica: dropout and batch normalization."""
    keras.utils.set_random_seed(0)
    vector = keras.Input((DIMENSION,), name="vector")
    x = keras.layers.Dense(8, "tanh", dtype=precision)(vector)
    if stochastic:
        x = keras.layers.Dropout(0.3)(keras.layers.BatchNormalization(momentum=0.5)(x))
    return keras.Model(vector, keras.layers.Dense(CLASS_COUNT, dtype="float32")(x))


@dataclass
class FittedModel:
    model: keras.Model
    state: TrainingState

    def get_column(self, name):
        return [row[name] for row in self.state.history]

    @property
    def weights(self):
        return np.concatenate([weight.ravel() for weight in self.model.get_weights()])


def fit_toy_model(run_directory, *, replica_count=1, stochastic=False, **settings):
    """Train on 49 samples and validate on 17. Each leaves a remainder of one in batches of 8."""
    defaults = {"epochs": 3, "batch_size": 8, "learning_rate": 0.02, "precision": "float32"}
    recipe, run = Recipe(model="toy", **defaults | settings), Run(run_directory)
    distributed = get_cpu_context(replica_count)
    run.unfinished.mkdir(parents=True, exist_ok=True)
    with distributed.strategy.scope():
        model = build_toy_model(stochastic=stochastic, precision=recipe.precision)
    train, validation = make_dataset(*make_vectors(49), balance=True), make_dataset(*make_vectors(17, seed=1))
    return FittedModel(model, fit_model(model, HEADS, (train, validation), recipe, distributed, run))


def compute_reference_metrics(model):
    """Return the validation loss and accuracy, without any of the code under test."""
    vectors, labels = make_vectors(17, seed=1)
    logits = model(vectors).numpy()
    losses = keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    return float(np.mean(losses)), float(np.mean(logits.argmax(axis=1) == labels))


def limit_batch_memory(patch, max_row_count):
    """Make each dense layer fail at run time, as cuDNN does without memory, on more than `max_row_count` rows."""
    call = keras.layers.Dense.call

    def call_within_limit(layer, inputs, training=None):
        with tf.control_dependencies([tf.Assert(tf.shape(inputs)[0] <= max_row_count, ["No algorithm worked!"])]):
            return call(layer, tf.identity(inputs))

    patch.setattr(keras.layers.Dense, "call", call_within_limit)
