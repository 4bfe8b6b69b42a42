"""Training of the patch head: multiple-instance learning on frozen patch embeddings, which stream from disk.

A lesion that covers a few patches hardly moves a pooled embedding. This head detects it before it pools.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from plantkeras.heads import HeadList
from plantkeras.models.probe_heads import PATCH_HEAD_COUNT, pool_patches
from plantkeras.splitting.folds import Fold
from plantkeras.training.embeddings.patch_file import Patches, PatchFile
from plantkeras.training.probe.ridge import LinearHead
from plantkeras.utils.arrays import Floats
from plantkeras.utils.console import track_progress
from plantkeras.utils.linalg import compute_mean_and_std

BATCH_SIZE, EPOCH_COUNT = 32, 8
MIN_STEP_COUNT, MAX_STEP_COUNT = 100, 600
KEPT_FRACTION = 0.5
"""Each step reads this fraction of the patches, which augments the data and halves the cost."""
LEARNING_RATE, WEIGHT_DECAY, DROPOUT_RATE, LABEL_SMOOTHING = 1e-2, 0.05, 0.3, 0.1
_STATISTICS_ROW_COUNT = 64


@dataclass(frozen=True)
class PatchFit:
    """A trained ensemble.

    Attributes:
        mean: Of each channel of the patches, shape (channels,).
        std: Likewise.
        dense: The weights of the layer `patch_dense`.
        head: The mean of the members' heads, from the layer `patch_features` to the logits.
        member_logits: Shape (rows, members, classes). Member k was trained without the held-out rows of fold k.
        encode: From patches (n, positions, channels) to the input of `head`.
    """

    mean: Floats
    std: Floats
    dense: list[Floats]
    head: LinearHead
    member_logits: Floats
    encode: Callable[[Patches], Floats]

    def compute_logits(self, patches: Patches) -> Floats:
        """Return the logits of the ensemble, shape (n, logits), for `patches` of shape (n, rows, columns, channels)."""
        return self.head.compute_logits(np.asarray(self.encode(patches.reshape(len(patches), -1, patches.shape[-1]))))


def fit_patch_head(
    patches: PatchFile, heads: HeadList, targets: Floats, weights: Floats, folds: Sequence[Fold], seed: int
) -> PatchFit:
    """Train every member in one pass over `patches`. Each member's loss omits the rows outside its fold's `train`.

    Args:
        patches: Has n rows, which `folds` index.
        heads: Owns the loss.
        targets: Shape (n, logits).
        weights: Sample weights, shape (n,).
        folds: At most `PATCH_HEAD_COUNT`. Any further members train on every row.
        seed: Determines the initial weights, the batches and the dropout.
    """
    rng, row_count, channels = np.random.default_rng(seed), len(targets), patches.shape[-1]
    sample = patches.read_rows(rng.permutation(row_count)[:_STATISTICS_ROW_COUNT])
    mean, std = compute_mean_and_std(sample.reshape(-1, channels).astype(np.float32))
    member_weights = np.repeat(weights[:, np.newaxis], PATCH_HEAD_COUNT, axis=1)
    for index, fold in enumerate(folds):
        member_weights[:, index] *= np.isin(np.arange(row_count), fold.train)

    keras.utils.set_random_seed(seed)
    inputs = keras.Input((None, 1, channels))
    encoder = keras.Model(inputs, pool_patches(inputs))
    classifier = _build_classifier(encoder.output.shape[-1], heads.logit_count)
    step_count = int(np.clip(EPOCH_COUNT * row_count // BATCH_SIZE, MIN_STEP_COUNT, MAX_STEP_COUNT))
    warmup_steps = step_count // 7
    schedule = keras.optimizers.schedules.CosineDecay(
        LEARNING_RATE / 25, step_count - warmup_steps, warmup_target=LEARNING_RATE, warmup_steps=warmup_steps
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=WEIGHT_DECAY)
    variables = [*encoder.trainable_weights, *classifier.trainable_weights]
    optimizer.build(variables)

    @tf.function(autograph=False, reduce_retracing=True)
    def encode_batch(batch: tf.Tensor) -> tf.Tensor:
        return encoder(ops.expand_dims((ops.cast(batch, "float32") - mean) * (1 / std), 2))

    @tf.function(autograph=False)
    def run_step(batch: tf.Tensor, batch_targets: tf.Tensor, batch_weights: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            logits = classifier(encode_batch.python_function(batch), training=True)
            loss = ops.mean(
                heads.compute_loss(batch_targets[:, np.newaxis], logits, LABEL_SMOOTHING)[0] * batch_weights
            )
        optimizer.apply(tape.gradient(loss, variables), variables)

    epoch_count, position_count = math.ceil(step_count * BATCH_SIZE / row_count), patches.shape[0]
    order = np.concatenate([rng.permutation(row_count) for _ in range(epoch_count)])[: step_count * BATCH_SIZE]
    for rows in track_progress(order.reshape(step_count, BATCH_SIZE), "Training the patch head", total=step_count):
        positions = rng.permutation(position_count)[: math.ceil(KEPT_FRACTION * position_count)]
        run_step(patches.read_rows(rows).take(positions, axis=1), targets[rows], member_weights[rows])

    # Pooling every patch raises the maxima, so the normalization is measured again.
    batches = np.array_split(np.arange(row_count), math.ceil(row_count / BATCH_SIZE))
    pooled = np.concatenate([encode_batch(patches.read_rows(rows)) for rows in batches])
    norm_layer = classifier.get_layer("norm")
    norm_layer.set_weights([pooled.mean(axis=0), pooled.var(axis=0)])

    # At inference the classifier is affine, so its responses to zero and to the unit vectors are its weights.
    responses = np.mean(classifier(np.eye(pooled.shape[1] + 1, pooled.shape[1], dtype=np.float32)), axis=1)
    head = LinearHead(responses[:-1] - responses[-1], responses[-1])
    return PatchFit(mean, std, encoder.get_weights(), head, np.asarray(classifier(pooled)), encode_batch)


def _build_classifier(width: int, class_count: int) -> keras.Model:
    """Return a model from pooled features (batch, width) to each member's logits (batch, members, class_count)."""
    inputs = keras.Input((width,))
    x = layers.BatchNormalization(center=False, scale=False, name="norm")(inputs)
    x = layers.Reshape((2, PATCH_HEAD_COUNT, -1))(layers.Dropout(DROPOUT_RATE)(x))
    dense = layers.EinsumDense(
        "bsmu,smuc->bmc", (PATCH_HEAD_COUNT, class_count), bias_axes="mc", kernel_initializer="zeros"
    )
    return keras.Model(inputs, dense(x))
