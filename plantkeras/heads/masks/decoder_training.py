"""Training of the mask decoder, on crops of the frozen feature maps of augmented images.

The backbone sees whole images, as it does at inference. A buffer holds the maps of the latest ones, and each step
crops them where the lesions and leaves are. Memory is therefore constant, whatever the number of masks.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import cv2
import keras
import numpy as np
import tensorflow as tf
from keras import ops
from numpy.typing import NDArray

from plantkeras.heads.masks.augmentation import MaskedImage, draw_augmented_image
from plantkeras.heads.masks.decoder import MAX_STRIDE, STRIDES, build_decoder, get_lateral_layer
from plantkeras.images.codec import RGBImage
from plantkeras.utils.arrays import Floats
from plantkeras.utils.console import track_progress
from plantkeras.utils.linalg import compute_mean_and_std
from plantkeras.utils.parallel import map_in_threads

type FeatureExtractor = Callable[[RGBImage], Mapping[str, Floats]]
"""Returns the feature maps of one model input, by the names in `STRIDES`."""

BATCH_SIZE, CROP_SIZE = 12, 64
BUFFER_SIZE, STEPS_PER_IMAGE = 32, 2
LESION_CROP_FRACTION, LEAF_CROP_FRACTION = 0.4, 0.4
"""The fractions of crops that are around a lesion pixel and a leaf pixel. The rest are anywhere."""
LEARNING_RATE, WEIGHT_DECAY = 1e-2, 0.05
CROSS_ENTROPY_WEIGHT, DICE_SMOOTHING = 2, 10
LESION_LOGIT_OFFSET = 1.0
"""Added after training. Without it, the lesion area of held-out leaves is underestimated by up to a tenth."""
_WHITENING_POSITION_COUNT = 400
_WHITENING_EPSILONS = {"stride2": 0.02, "stride4": 0.1, "stride8": 0.2, "stride16": 0.2}


class _Example(NamedTuple):
    """An augmented image's feature maps and coverage, and the flat indices of its lesion pixels and leaf pixels."""

    feature_maps: Mapping[str, Floats]
    coverage: NDArray[np.uint8]
    lesion_indices: NDArray[np.intp]
    leaf_indices: NDArray[np.intp]


class _Whitening(NamedTuple):
    """The map `(x - mean) @ matrix`, which decorrelates the channels of a feature map."""

    mean: Floats
    matrix: Floats


def fit_mask_decoder(
    images: Sequence[MaskedImage], extract_features: FeatureExtractor, step_count: int, seed: int
) -> tuple[keras.Model, list[float]]:
    """Train a decoder for `step_count` steps.

    Args:
        images: The training images with their masks, at the shape of the model's input.
        extract_features: The frozen backbone.
        step_count: The number of batches.
        seed: Determines the initial weights, the augmentation and the crops.

    Returns:
        The decoder for whole images, and the loss of each step.
    """
    rng, example_count = np.random.default_rng(seed), BUFFER_SIZE + step_count // STEPS_PER_IMAGE
    order = np.concatenate([rng.permutation(len(images)) for _ in range(math.ceil(example_count / len(images)))])

    def create_example(position: int) -> _Example:
        pixels, coverage = draw_augmented_image(images, order[position], np.random.default_rng([seed, position]))
        feature_maps = extract_features(pixels)
        height, width, _ = feature_maps["stride16"].shape
        coverage = np.asarray(cv2.resize(coverage, (width * MAX_STRIDE, height * MAX_STRIDE)), np.uint8)
        return _Example(feature_maps, coverage, *(np.flatnonzero(coverage[..., index] > 64) for index in (1, 0)))

    examples = map_in_threads(create_example, range(example_count))
    buffer = deque(islice(examples, BUFFER_SIZE), BUFFER_SIZE)
    shapes = {key: feature_map.shape for key, feature_map in buffer[0].feature_maps.items()}
    whitenings = {key: _fit_whitening([each.feature_maps[key] for each in buffer], key, rng) for key in STRIDES}

    keras.utils.set_random_seed(seed)
    size = min(CROP_SIZE, *buffer[0].coverage.shape[:2])
    crop_shapes = {key: (size // stride, size // stride, shapes[key][-1]) for key, stride in STRIDES.items()}
    crop_decoder, losses = build_decoder(crop_shapes, (size, size)), []
    run_step = _create_train_step(crop_decoder, whitenings, step_count)
    for step in track_progress(range(step_count), "Training the mask decoder", unit="step"):
        if step % STEPS_PER_IMAGE == STEPS_PER_IMAGE - 1:
            buffer.append(next(examples))
        crops = [_crop_example(buffer[index], size, rng) for index in rng.integers(BUFFER_SIZE, size=BATCH_SIZE)]
        losses.append(float(run_step({key: np.stack([crop[key] for crop in crops]) for key in crops[0]})))

    decoder = build_decoder(shapes, images[0].pixels.shape[:2])
    decoder.set_weights(crop_decoder.get_weights())
    for key, (mean, matrix) in whitenings.items():
        kernel, bias = get_lateral_layer(decoder, key).get_weights()
        kernel = matrix @ kernel
        get_lateral_layer(decoder, key).set_weights([kernel, bias - mean @ kernel[0, 0]])
    decoder.get_layer("mask_logits").bias.assign_add(np.array([0, LESION_LOGIT_OFFSET], np.float32))
    return decoder, losses


def compute_mask_loss(coverage: Any, logits: Any) -> Any:
    """Return the cross-entropy of both logits, plus the Dice loss of the lesions over the whole batch."""
    probabilities, lesions = ops.sigmoid(logits[..., 1]), coverage[..., 1]
    dice = (2 * ops.sum(probabilities * lesions) + DICE_SMOOTHING) / (ops.sum(probabilities + lesions) + DICE_SMOOTHING)
    return CROSS_ENTROPY_WEIGHT * ops.mean(ops.binary_crossentropy(coverage, logits, from_logits=True)) + 1 - dice


def _create_train_step(
    decoder: keras.Model, whitenings: Mapping[str, _Whitening], step_count: int
) -> Callable[[Mapping[str, NDArray[Any]]], Any]:
    warmup_steps = step_count // 10
    schedule = keras.optimizers.schedules.CosineDecay(
        LEARNING_RATE / 25, step_count - warmup_steps, warmup_target=LEARNING_RATE, warmup_steps=warmup_steps
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=WEIGHT_DECAY, beta_2=0.99, global_clipnorm=1.0)
    optimizer.build(decoder.trainable_weights)

    @tf.function(autograph=False)
    def run_step(batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
        inputs = {key: tf.tensordot(batch[key] - mean, matrix, 1) for key, (mean, matrix) in whitenings.items()}
        with tf.GradientTape() as tape:
            loss = compute_mask_loss(ops.cast(batch["coverage"], "float32") / 255, decoder(inputs, training=True))
        optimizer.apply(tape.gradient(loss, decoder.trainable_weights), decoder.trainable_weights)
        return loss

    return run_step


def _fit_whitening(feature_maps: Sequence[Floats], key: str, rng: np.random.Generator) -> _Whitening:
    """Return the regularized ZCA whitening of `feature_maps`. It amplifies hue, which varies less than brightness."""
    rows = np.concatenate(
        [rng.choice(each.reshape(-1, each.shape[-1]), _WHITENING_POSITION_COUNT) for each in feature_maps]
    )
    mean, std = compute_mean_and_std(rows)
    variances, components = np.linalg.eigh(np.cov((rows - mean) / std, rowvar=False))
    matrix = components / np.sqrt(variances + _WHITENING_EPSILONS[key]) @ components.T
    return _Whitening(mean, (matrix / std[:, np.newaxis]).astype(np.float32))


def _crop_example(example: _Example, size: int, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
    """Return a random square of `size` pixels from each feature map of `example` and from its `coverage`."""
    shape, choice = example.coverage.shape[:2], rng.random()
    if choice < LESION_CROP_FRACTION and example.lesion_indices.size:
        index = rng.choice(example.lesion_indices)
    elif choice < LESION_CROP_FRACTION + LEAF_CROP_FRACTION and example.leaf_indices.size:
        index = rng.choice(example.leaf_indices)
    else:
        index = rng.integers(math.prod(shape))
    top, left = (
        min(max(0, round((center - rng.uniform(0.2, 0.8) * size) / MAX_STRIDE) * MAX_STRIDE), side - size)
        for center, side in zip(divmod(int(index), shape[1]), shape, strict=True)
    )
    arrays: dict[str, NDArray[Any]] = {**example.feature_maps, "coverage": example.coverage}
    return {
        key: arrays[key][top // stride : (top + size) // stride, left // stride : (left + size) // stride]
        for key, stride in (STRIDES | {"coverage": 1}).items()
    }
