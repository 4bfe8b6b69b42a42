"""Second-order pooling: which channels respond at the same positions. It describes texture, such as a lesion's."""

from typing import Any

import keras
import numpy as np
from keras import ops

ITERATION_COUNT = 5
VARIANCE_FLOOR = 1e-4


@keras.saving.register_keras_serializable("plantkeras")
class CorrelationPooling(keras.layers.Layer):
    """Computes the square root of the channels' correlation matrix by Newton-Schulz iteration (Li et al. 2018).

    The root stops the few largest eigenvalues from dominating. The input has shape (batch, height, width, channels).
    The output is the upper triangle, shape (batch, channels * (channels + 1) / 2), always in float32.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)

    def call(self, x: Any) -> Any:
        _, height, width, channels = x.shape
        x = ops.reshape(x, (-1, height * width, channels))
        x -= ops.mean(x, 1, keepdims=True)
        x /= ops.sqrt(ops.mean(ops.square(x), 1, keepdims=True) + VARIANCE_FLOOR)
        # Dividing by the trace puts every eigenvalue below 1, where the iteration converges.
        root = ops.matmul(ops.transpose(x, (0, 2, 1)), x) / (height * width * channels)
        identity = np.eye(channels, dtype=np.float32)
        inverse_root = step = 1.5 * identity - 0.5 * root
        for _ in range(ITERATION_COUNT - 1):
            root = ops.matmul(root, step)
            step = 1.5 * identity - 0.5 * ops.matmul(inverse_root, root)
            inverse_root = ops.matmul(step, inverse_root)
        root = ops.reshape(ops.matmul(root, step), (-1, channels**2)) * channels**0.5
        return ops.take(root, np.flatnonzero(np.tri(channels).T).astype(np.int32), axis=1)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], input_shape[-1] * (input_shape[-1] + 1) // 2
