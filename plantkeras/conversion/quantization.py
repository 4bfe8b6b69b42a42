"""Weight-only int8 quantization: the one rule that selects the weights, for every model format."""

import math
from collections.abc import Iterator, Sequence

import keras
import numpy as np
from numpy.typing import NDArray

from plantkeras.compat import flatten_layers

MIN_QUANTIZED_SIZE = 2048
"""Tensors with fewer elements stay float32: they take little space, and the embedding is most sensitive to them."""
CHANNEL_AXES = {"kernel": -1, "pointwise_kernel": -1, "directions": 0}
"""The axis of the output channels, by the name of each kind of weight that is quantized."""


def quantize_weights(model: keras.Model) -> Iterator[tuple[keras.Variable, NDArray[np.int8], NDArray[np.float32]]]:
    """Yield each weight of `model` that is stored in int8, with its values and scales from `quantize_per_channel`."""
    axes: dict[int, int | list[int]] = {
        id(weight): CHANNEL_AXES[weight.name] for weight in model.weights if weight.name in CHANNEL_AXES
    }
    for layer in flatten_layers(model):
        if layer.name == "logits":  # It has the embedding normalization folded into it, so its range is too wide.
            del axes[id(layer.kernel)]
        elif isinstance(layer, keras.layers.EinsumDense):  # Attention has a head axis too.
            kernel_labels, output_labels = layer.equation.partition(",")[2].split("->")
            axes[id(layer.kernel)] = [axis for axis, label in enumerate(kernel_labels) if label in output_labels]
    for weight in model.weights:
        if id(weight) in axes and math.prod(weight.shape) >= MIN_QUANTIZED_SIZE:
            yield weight, *quantize_per_channel(weight.numpy(), axes[id(weight)])


def round_kernels(model: keras.Model) -> None:
    """Round the large kernels of `model` to their int8 values, so that storing them in int8 changes no output."""
    for weight, quantized, scales in quantize_weights(model):
        weight.assign(quantized * scales)


def quantize_per_channel(
    weights: NDArray[np.float32], axis: int | Sequence[int]
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return symmetric int8 values and a scale for each channel along `axis`, whose product approximates `weights`."""
    other_axes = tuple(np.delete(np.arange(weights.ndim), np.asarray(axis)).tolist())
    scales = np.maximum(abs(weights).max(axis=other_axes, keepdims=True), 1e-20) / 127
    return np.rint(weights / scales).astype(np.int8), scales.astype(np.float32)
