"""Local response normalization, LRN (Krizhevsky et al. 2012)."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from plantkeras.errors import InputError


@keras.saving.register_keras_serializable(package="plantkeras")
class LocalResponseNormalization(keras.layers.Layer):
    """Computes x / (k + alpha / size · Σx²)^beta, summed over a window of `size` channels on the last axis."""

    def __init__(self, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 2.0, **kwargs: Any) -> None:
        if size < 1 or size % 2 == 0:
            raise InputError(f"LRN size={size} is invalid. Use a positive odd number, such as 5.")
        if k <= 0 or alpha < 0:
            raise InputError(f"LRN k={k}, alpha={alpha} is out of range. Use positive numbers, such as 2 and 1e-4.")
        super().__init__(**kwargs)
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def call(self, inputs: Any, training: bool = False) -> Any:
        # In float16, the square of anything above 255 overflows.
        dtype = "float32" if self.compute_dtype == "float16" else self.compute_dtype
        # A product with a banded matrix sums each window, and is faster than shifting the channels.
        channels = np.arange(inputs.shape[-1])
        band = (abs(channels[:, None] - channels) <= self.size // 2) * (self.alpha / self.size)

        def normalize(x: Any) -> tuple[Any, Callable[..., Any]]:
            energy = self.k + ops.matmul(ops.square(x), ops.convert_to_tensor(band, dtype))
            divisor = self._raise_to_beta(energy)
            y = x / divisor

            def compute_gradient(upstream: Any) -> Any:
                scaled_band = ops.convert_to_tensor(2 * self.beta * band, dtype)
                return upstream / divisor - x * ops.matmul(upstream * y / energy, scaled_band)

            return y, compute_gradient

        # The custom gradient halves the passes over memory. Inference graphs omit it, which simplifies export.
        x = ops.cast(inputs, dtype)
        return ops.cast(ops.custom_gradient(normalize)(x) if training else normalize(x)[0], self.compute_dtype)

    def _raise_to_beta(self, energy: Any) -> Any:
        if self.beta != 0.75:
            return ops.power(energy, self.beta)
        root = ops.sqrt(energy)  # Two square roots are several times faster than a power.
        return root * ops.sqrt(root)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape
