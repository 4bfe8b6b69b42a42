"""Grad-CAM (Selvaraju et al. 2017): class activation heat maps for convolutional networks and transformers."""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from plantkeras.compat import get_producer
from plantkeras.images.codec import RGBImage


def make_batch(inputs: Mapping[str, RGBImage]) -> dict[str, tf.Tensor]:
    """Return each of one image's `inputs` as a float32 tensor of shape (1, height, width, 3)."""
    return {name: tf.cast(pixels[np.newaxis], tf.float32) for name, pixels in inputs.items()}


def build_submodel(model: keras.Model, outputs: Any) -> keras.Model:
    """Return a model that shares the weights of `model`, takes its inputs by name, and computes `outputs`."""
    return keras.Model({tensor.name: tensor for tensor in model.inputs}, outputs)


class GradCAM:
    """Sums the class activation maps of every block and stream that feeds the `logits` layer of `model`."""

    def __init__(self, model: keras.Model) -> None:
        logits = model.get_layer("logits").output
        self._model = build_submodel(model, (logits, _find_feature_maps(logits)))
        self._height, self._width = model.inputs[0].shape[1:3]

    def __call__(self, inputs: Mapping[str, RGBImage], logit_weights: NDArray[np.float32]) -> NDArray[np.floating]:
        """Return the heat map of a weighted sum of the logits: (height, width), from 0 (average or less) to 1."""
        heat_map = np.zeros((self._height, self._width), np.float32)
        for grid in map(np.asarray, self._compute_maps(make_batch(inputs), tf.constant(logit_weights))):
            heat_map += cv2.resize((grid - grid.mean()) * grid.size, (self._width, self._height))
        heat_map = np.maximum(cv2.GaussianBlur(heat_map, (0, 0), math.sqrt(heat_map.size) / 50), 0)
        return heat_map / (heat_map.max() or 1)

    @tf.function(autograph=False)
    def _compute_maps(self, inputs: Any, logit_weights: Any) -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            logits, feature_maps = self._model(inputs, training=False)
            score = tf.reduce_sum(logits * logit_weights)
        pairs = zip(feature_maps, tape.gradient(score, feature_maps), strict=True)
        return [_compute_relevance(*pair, self._width / self._height) for pair in pairs]


def _compute_relevance(feature_map: Any, gradient: Any, aspect_ratio: float) -> Any:
    """Return the relevance of each position in `feature_map`, shape (height, width).

    Grad-CAM weights each channel by its mean gradient, which is zero for a pooled standard deviation.
    Adding each position's own `gradient` includes that term, which is where small lesions appear.
    """
    activations, gradient = _reshape_to_grid(feature_map, aspect_ratio), _reshape_to_grid(gradient, aspect_ratio)
    centered = activations - tf.reduce_mean(activations, (0, 1))
    return tf.reduce_sum(centered * (tf.reduce_mean(gradient, (0, 1)) + gradient), -1)


def _find_feature_maps(tensor: keras.KerasTensor) -> list[keras.KerasTensor]:
    """Return the last tensor with more than one spatial position, on each path that leads to `tensor`."""
    layer, parents = get_producer(tensor)
    # A transformer's later blocks read its tokens from before the normalization.
    if math.prod(tensor.shape[1:-1]) > 1 and not isinstance(layer, keras.layers.LayerNormalization):
        return [tensor]
    return list({id(each): each for parent in parents for each in _find_feature_maps(parent)}.values())


def _reshape_to_grid(batch: Any, aspect_ratio: float) -> Any:
    """Return the first item of `batch` as (rows, columns, channels).

    A transformer's tokens, less any class token, form the grid whose shape is closest to `aspect_ratio`.
    """
    values = tf.cast(batch[0], tf.float32)
    if values.shape.rank == 3:
        return values
    counts = (values.shape[0] - 1, values.shape[0])
    grids = [(rows, count // rows) for count in counts for rows in range(1, count + 1) if count % rows == 0]
    rows, columns = min(grids, key=lambda grid: abs(math.log(grid[1] / grid[0] / aspect_ratio)))
    return tf.reshape(values[-rows * columns :], (rows, columns, -1))
