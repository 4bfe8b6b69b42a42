"""Operations of ordinary Keras layers that the intermediate representation lacks, in terms of those that it has."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

SELU_ALPHA, SELU_SCALE = 1.6732632, 1.0507010


def _transpose_convolution(operation: tf.Operation, *inputs: tf.Tensor) -> tf.Tensor:
    """Insert zeros between and around the pixels of the image, and convolve it with the flipped kernel."""
    _, kernel, x = inputs
    strides, dilations = operation.get_attr("strides"), operation.get_attr("dilations")
    x = tf.pad(x, [(0, 0), (1, 0), (1, 0), (0, 0)])  # Index 0 now gives zeros.
    for axis in 1, 2:
        input_size, output_size = x.shape[axis] - 1, operation.outputs[0].shape[axis]
        margin = (kernel.shape[axis - 1] - 1) * dilations[axis]
        padding = max((input_size - 1) * strides[axis] + margin + 1 - output_size, 0)
        indices = np.zeros(output_size + margin, np.int32)
        indices[margin - padding // 2 :: strides[axis]][:input_size] = np.arange(1, input_size + 1)
        x = tf.gather(x, indices, axis=axis)
    return tf.nn.conv2d(x, tf.transpose(kernel[::-1, ::-1], (0, 1, 3, 2)), 1, "VALID", dilations=dilations)


def _compute_log_softmax(_: tf.Operation, x: tf.Tensor) -> tf.Tensor:
    x -= tf.reduce_max(x, -1, keepdims=True)
    return x - tf.math.log(tf.reduce_sum(tf.exp(x), -1, keepdims=True))


LOWERINGS: dict[str, Callable[..., tf.Tensor]] = {
    "Conv2DBackpropInput": _transpose_convolution,
    "Expm1": lambda _, x: tf.exp(x) - 1,
    "IsFinite": lambda _, x: abs(x) <= x.dtype.max,
    "LeakyRelu": lambda operation, x: tf.where(x > 0, x, operation.get_attr("alpha") * x),
    "LogSoftmax": _compute_log_softmax,
    "Pack": lambda operation, *inputs: tf.concat(
        [tf.expand_dims(x, operation.get_attr("axis")) for x in inputs], operation.get_attr("axis")
    ),
    "Selu": lambda _, x: SELU_SCALE * tf.where(x > 0, x, SELU_ALPHA * tf.nn.elu(x)),
    "Softplus": lambda _, x: tf.nn.relu(x) + tf.math.log(1 + tf.exp(-abs(x))),
    "Softsign": lambda _, x: x / (1 + abs(x)),
    "SquaredDifference": lambda _, x, y: tf.square(x - y),
}
"""By operation type, a function of the operation and its input tensors that computes its output."""
