"""Call a Keras model inside a TensorFlow graph, without XLA."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from plantkeras.compat import flatten_layers
from plantkeras.conversion.quantization import quantize_weights


def call_with_named_inputs(model: keras.Model, inputs: Mapping[str, tf.Tensor], *, training: bool = False) -> Any:
    """Call `model` on `inputs`, batches of any numeric dtype by input name, and return its outputs.

    Grouped convolutions are permanently switched to equivalent operators that need no XLA.
    """
    for layer in flatten_layers(model):
        if isinstance(layer, keras.layers.Conv2D) and layer.groups > 1:
            layer.convolution_op = partial(_convolve_groups, layer)
    tensors = [tf.cast(inputs[tensor.name], tf.float32) for tensor in model.inputs]
    return model(tf.nest.pack_sequence_as(model.input, tensors), training=training)


def freeze_weights(model: keras.Model, *, int8: bool = False, max_size: float = math.inf) -> Callable[..., Any]:
    """Return a function that calls `model` on named inputs with constant weights.

    With `int8`, those of `quantize_weights` are stored in int8. One with over `max_size` elements stays a variable.
    """
    weights = [(weight, weight.numpy()) for weight in model.weights if math.prod(weight.shape) <= max_size]
    quantized = {id(weight): (values, scales) for weight, values, scales in quantize_weights(model)} if int8 else {}

    def make_constant(weight: keras.Variable, value: np.ndarray) -> tf.Tensor:
        if id(weight) in quantized:
            values, scales = quantized[id(weight)]
            return tf.cast(tf.constant(values), tf.float32) * scales
        return tf.constant(value)

    def call_model(inputs: dict[str, tf.Tensor]) -> Any:
        with keras.StatelessScope([(weight, make_constant(weight, value)) for weight, value in weights]):
            return call_with_named_inputs(model, inputs)

    return call_model


def _convolve_groups(layer: keras.layers.Conv2D, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Convolve `x` without XLA, which Keras uses for groups, but which is slow on a CPU and which a server may lack."""
    options = {"strides": layer.strides, "padding": layer.padding, "dilation_rate": layer.dilation_rate}
    if kernel.shape[2] == 1:
        return ops.depthwise_conv(x, ops.reshape(kernel, (*layer.kernel_size, layer.groups, -1)), **options)
    groups = zip(ops.split(x, layer.groups, -1), ops.split(kernel, layer.groups, -1), strict=True)
    return ops.concatenate([ops.conv(*group, **options) for group in groups], -1)
