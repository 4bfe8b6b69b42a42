"""Winograd convolution (Lavin and Gray 2016), which speeds up float32 training steps on a CPU.

The image is cut into overlapping square tiles. In a transformed basis, a tile's convolution is an element-wise product,
so a tile of 8×8 gives 36 outputs of a 3×3 kernel with 64 multiplications for each pair of channels, in place of 324.
Every step is a matrix product or a gather, so TensorFlow derives the gradients.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from plantkeras.compat import flatten_layers
from plantkeras.layers import DropConnectConv2D

INTERPOLATION_POINTS = (0, 1, -1, 2, -1 / 2, 1 / 2, -2)
"""A tile of size n uses the first n − 1, and infinity. More points would raise the relative error above 1e-4."""
TRANSFORM_COST = 100
"""The time to transform and move one value, in multiply-adds of a matrix product."""
DIRECT_COST = 1.2
"""The time of one multiply-add of TensorFlow's convolution and its gradients, in the same unit."""
MAX_TRANSFORMED_VALUES = 1 << 25
"""The limit on one transformed tensor (128 MiB), since the transformed input is kept for the backward pass."""


@contextmanager
def override_convolutions(model: keras.Model) -> Iterator[None]:
    """Make each float32 convolution of `model` with stride 1 and "same" padding use `convolve` where that is faster."""
    methods = [(layer, name) for layer in flatten_layers(model) if (name := _get_convolution_method_name(layer))]
    for layer, name in methods:
        setattr(layer, name, _wrap_convolution(getattr(layer, name)))
    try:
        yield
    finally:
        for layer, name in methods:
            delattr(layer, name)


def choose_tile_size(input_shape: tuple[int, ...], kernel_shape: tuple[int, ...]) -> int | None:
    """Return the tile size with the lowest estimated time, or None if a direct convolution is faster."""
    batch_size, height, width, _ = input_shape
    kernel_size, kernel_width, channels, filters = kernel_shape
    if kernel_size != kernel_width or kernel_size % 2 == 0:
        return None
    costs: dict[int | None, float] = {None: DIRECT_COST * batch_size * height * width * math.prod(kernel_shape)}
    for tile_size in range(kernel_size + 1, len(INTERPOLATION_POINTS) + 2):
        stride = tile_size - kernel_size + 1
        row_count = tile_size**2 * batch_size * math.ceil(height / stride) * math.ceil(width / stride)
        if row_count * max(channels, filters) <= MAX_TRANSFORMED_VALUES:
            value_count = row_count * (channels + filters) + tile_size**2 * channels * filters
            costs[tile_size] = row_count * channels * filters + TRANSFORM_COST * value_count
    return min(costs, key=costs.__getitem__)


def convolve(inputs: tf.Tensor, kernel: tf.Tensor, tile_size: int) -> tf.Tensor:
    """Return `tf.nn.conv2d(inputs, kernel, 1, "SAME")` for a square kernel of odd size. All shapes must be static."""
    batch_size, height, width, channels = inputs.shape
    kernel_size, _, _, filters = kernel.shape
    stride, margin, area = tile_size - kernel_size + 1, kernel_size // 2, tile_size**2
    input_transform, kernel_transform, output_transform = _compute_transforms(tile_size, kernel_size)

    padding = [(margin, margin + -side % stride) for side in (height, width)]
    padded = tf.pad(inputs, [(0, 0), *padding, (0, 0)])
    pixel_indices = np.arange(math.prod(padded.shape[:3]), dtype=np.int32).reshape(padded.shape[:3])
    windows = np.lib.stride_tricks.sliding_window_view(pixel_indices, (tile_size, tile_size), axis=(1, 2))
    tile_indices = windows[:, ::stride, ::stride].transpose(3, 4, 0, 1, 2)  # (tile, tile, batch, rows, columns)
    tiles = tf.gather(tf.reshape(padded, (-1, channels)), tile_indices.ravel())

    products = _multiply_matrices(  # (area, tiles, channels) @ (area, channels, filters)
        tf.reshape(_apply_transform(input_transform, tiles), (area, -1, channels)),
        tf.reshape(_apply_transform(kernel_transform, kernel), (area, channels, filters)),
    )
    outputs = tf.reshape(_apply_transform(output_transform, products), (-1, filters))

    output_indices = np.arange(outputs.shape[0], dtype=np.int32).reshape(stride, stride, *tile_indices.shape[2:])
    output_indices = output_indices.transpose(2, 3, 0, 4, 1).reshape(batch_size, -1, width + -width % stride)
    return tf.gather(outputs, output_indices[:, :height, :width])


@tf.function(jit_compile=True, autograph=False)
def _multiply_matrices(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Return a batch of matrix products. On a CPU, XLA's is up to twice as fast as TensorFlow's own."""
    return tf.matmul(left, right)


def _apply_transform(transform: NDArray[np.float32], values: tf.Tensor) -> tf.Tensor:
    """Multiply the leading axes of `values`, which are the positions in a tile, by `transform`."""
    return tf.matmul(transform, tf.reshape(values, (transform.shape[1], -1)))


def _compute_transforms(tile_size: int, kernel_size: int) -> list[NDArray[np.float32]]:
    """Return the Toom-Cook matrices Bᵀ, G and Aᵀ. Kronecker products make them act on flattened square tiles."""

    def build_vandermonde(column_count: int) -> NDArray[Any]:
        finite_rows = np.vander(INTERPOLATION_POINTS[: tile_size - 1], column_count, increasing=True)
        return np.vstack([finite_rows, np.eye(column_count)[-1]])

    matrices = (
        np.linalg.inv(build_vandermonde(tile_size)).T,
        build_vandermonde(kernel_size),
        build_vandermonde(tile_size - kernel_size + 1).T,
    )
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in matrices]


def _get_convolution_method_name(layer: keras.Layer) -> str | None:
    """Return the name of the method from inputs and a kernel to their convolution, if `convolve` can replace it."""
    if layer.compute_dtype != "float32":
        return None
    if isinstance(layer, DropConnectConv2D):
        return "apply_kernel"
    if isinstance(layer, keras.layers.Conv2D):
        options = layer.strides, layer.dilation_rate, layer.padding, layer.groups, layer.data_format
        return "convolution_op" if options == ((1, 1), (1, 1), "same", 1, "channels_last") else None
    return None


def _wrap_convolution(convolve_directly: Callable[[Any, Any], tf.Tensor]) -> Callable[[Any, Any], tf.Tensor]:
    def convolve_fastest(inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
        if inputs.shape.is_fully_defined() and (tile_size := choose_tile_size(inputs.shape, kernel.shape)):
            return convolve(inputs, tf.convert_to_tensor(kernel), tile_size)
        return convolve_directly(inputs, kernel)

    return convolve_fastest
