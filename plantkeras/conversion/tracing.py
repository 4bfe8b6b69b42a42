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
from plantkeras.conversion.quantization import MIN_QUANTIZED_SIZE, quantize_per_channel


def call_with_named_inputs(model: keras.Model, inputs: Mapping[str, tf.Tensor], *, training: bool = False) -> Any:
    """Call `model` on `inputs`, batches of any numeric dtype by input name, and return its outputs.

    Grouped convolutions with one channel in each group are permanently switched to the equivalent depthwise operator.
    """
    for layer in flatten_layers(model):
        if isinstance(layer, keras.layers.Conv2D) and layer.groups > 1 and layer.kernel.shape[2] == 1:
            layer.convolution_op = partial(_convolve_depthwise, layer)
    tensors = [tf.cast(inputs[tensor.name], tf.float32) for tensor in model.inputs]
    return model(tf.nest.pack_sequence_as(model.input, tensors), training=training)


def name_outputs(outputs: Any) -> dict[str, Any]:
    """Return the `outputs` of a model as a dict. A backbone's only output is named `vector`."""
    return dict(outputs) if isinstance(outputs, Mapping) else {"vector": outputs}


def freeze_weights(model: keras.Model, *, int8: bool = False, max_size: float = math.inf) -> Callable[..., Any]:
    """Return a function that calls `model` on named inputs with constant weights.

    With `int8`, large kernels other than that of `logits`, and the OOD subspaces, are stored quantized.
    A weight with more than `max_size` elements stays a variable.
    """
    weights = [(weight, weight.numpy()) for weight in model.weights if math.prod(weight.shape) <= max_size]
    channel_axes = _find_channel_axes(model) if int8 else {}

    def make_constant(weight: keras.Variable, value: np.ndarray) -> tf.Tensor:
        if id(weight) in channel_axes:
            quantized, scales = quantize_per_channel(value, channel_axes[id(weight)])
            return tf.cast(tf.constant(quantized), tf.float32) * scales
        return tf.constant(value)

    def call_model(inputs: dict[str, tf.Tensor]) -> Any:
        with keras.StatelessScope([(weight, make_constant(weight, value)) for weight, value in weights]):
            return call_with_named_inputs(model, inputs)

    return call_model


def round_kernels(model: keras.Model) -> None:
    """Round the large kernels of `model` to their int8 values, so that storing them in int8 changes no output."""
    channel_axes = _find_channel_axes(model)
    for weight in model.weights:
        if id(weight) in channel_axes:
            weight.assign(np.multiply(*quantize_per_channel(weight.numpy(), channel_axes[id(weight)])))


def _find_channel_axes(model: keras.Model) -> dict[int, list[int]]:
    """Return the axes of the output channels of each weight of `model` that is stored in int8, by its `id`."""
    axes = {
        id(weight): [0 if weight.name == "directions" else -1]
        for weight in model.weights
        if weight.name in ("kernel", "directions") and math.prod(weight.shape) >= MIN_QUANTIZED_SIZE
    }
    for layer in flatten_layers(model):
        if isinstance(layer, keras.layers.EinsumDense) and id(layer.kernel) in axes:  # Attention has a head axis too.
            kernel_labels, output_labels = layer.equation.partition(",")[2].split("->")
            axes[id(layer.kernel)] = [axis for axis, label in enumerate(kernel_labels) if label in output_labels]
    axes.pop(id(model.get_layer("logits").kernel), None)
    return axes


def _convolve_depthwise(layer: keras.layers.Conv2D, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Convolve `x` without XLA, which Keras uses for groups, but which is slow on a CPU and which a server may lack."""
    kernel = ops.reshape(kernel, (*layer.kernel_size, layer.groups, -1))
    return ops.depthwise_conv(x, kernel, layer.strides, layer.padding, dilation_rate=layer.dilation_rate)
