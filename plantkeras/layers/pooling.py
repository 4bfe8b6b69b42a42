"""Moment and peak pooling. A channel's spatial variance and maximum reveal small lesions that its mean hides."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

EPSILON = 1e-6
"""Keeps the gradient of a square root finite at zero."""


@keras.saving.register_keras_serializable("plantkeras")
class SquareRoot(keras.layers.Layer):
    """Computes the elementwise square root of pooled activations. Negative inputs are clipped to zero."""

    def call(self, x: Any) -> Any:
        return ops.sqrt(ops.relu(x) + EPSILON)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape


@keras.saving.register_keras_serializable("plantkeras")
class SignedSquareRoot(keras.layers.Layer):
    """Computes sign(x) √|x| elementwise. It is linear below 0.01, where the root would amplify rounding errors."""

    def call(self, x: Any) -> Any:
        return x / ops.sqrt(ops.sqrt(ops.square(x) + 1e-4))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape


@keras.saving.register_keras_serializable("plantkeras")
class MomentPooling(keras.layers.Layer):
    """Concatenates each channel's spatial mean and standard deviation.

    The input is a feature map (batch, height, width, channels) or row-major patches (batch, tokens, channels).
    The output has shape (batch, k * channels), for k statistics.

    Args:
        class_token: Whether the first token is a class token. It is not pooled, and comes first in the output.
        skew: Whether to append the third central moment over the variance, which responds to a few outlying positions.
        deviation_only: Whether to omit the class token and the mean, for invariance to global shifts such as lighting.
        focus: The standard deviation of a centered Gaussian weighting, as a fraction of the side. 0 weights uniformly.
        columns: The width of the grid of patches, which `focus` needs. 0 assumes a square grid.
    """

    def __init__(
        self,
        *,
        class_token: bool = False,
        skew: bool = False,
        deviation_only: bool = False,
        focus: float = 0.0,
        columns: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.class_token, self.skew, self.deviation_only, self.focus = class_token, skew, deviation_only, focus
        self.columns = columns

    def call(self, x: Any) -> Any:
        class_tokens, x = ([x[:, 0]], x[:, 1:]) if self.class_token else ([], x)
        mean = self._compute_mean(x)
        centered = x - mean
        squares = ops.square(centered)
        variance = self._compute_mean(squares) + EPSILON
        moments = [mean, ops.sqrt(variance)]
        if self.skew:
            moments.append(self._compute_mean(squares * centered) / variance)
        moments = [ops.reshape(moment, (-1, x.shape[-1])) for moment in moments]
        return ops.concatenate(moments[1:] if self.deviation_only else [*class_tokens, *moments], axis=-1)

    def _compute_mean(self, x: Any) -> Any:
        spatial_shape = x.shape[1:-1]
        if self.focus:
            columns = spatial_shape[1] if len(spatial_shape) == 2 else self.columns or math.isqrt(spatial_shape[0])
            weights = _compute_gaussian_window(math.prod(spatial_shape) // columns, columns, self.focus)
            weights /= weights.mean()
            x = x * ops.convert_to_tensor(weights.reshape(*spatial_shape, 1), x.dtype)
        return ops.mean(x, tuple(range(1, 1 + len(spatial_shape))), keepdims=True)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], (self.skew + (1 if self.deviation_only else 2 + self.class_token)) * input_shape[-1]


@keras.saving.register_keras_serializable("plantkeras")
class PeakPooling(keras.layers.Layer):
    """Computes each channel's maximum over the patches, after a centered Gaussian window, and at least 0.

    The input is a class token, which is ignored, and row-major patches: (batch, 1 + patches, channels).
    The output has shape (batch, channels).

    Args:
        columns: The width of the grid of patches.
        focus: The standard deviation of the window, as a fraction of the side. 0 applies no window.
    """

    def __init__(self, columns: int, focus: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns, self.focus = columns, focus

    def call(self, x: Any) -> Any:
        x = x[:, 1:]
        if self.focus:
            window = _compute_gaussian_window(x.shape[1] // self.columns, self.columns, self.focus)
            x = x * ops.convert_to_tensor(window.reshape(-1, 1), x.dtype)
        return ops.relu(ops.max(x, axis=1))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], input_shape[-1]


def _compute_gaussian_window(rows: int, columns: int, focus: float) -> np.ndarray:
    """Return weights (rows, columns) that are 1 at the center, with a deviation of `focus` times each side."""
    offsets = [(np.arange(side) + 0.5) / side - 0.5 for side in (rows, columns)]
    return np.exp(-np.add.outer(offsets[0] ** 2, offsets[1] ** 2) / (2 * focus**2))
