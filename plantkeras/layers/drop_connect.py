"""DropConnect (Wan et al. 2013): dropout on weights instead of activations."""

import math
from typing import Any

import keras
from keras import ops

from plantkeras.errors import InputError

LEVELS = 256


class DropConnect(keras.layers.Layer):
    """The base class: a kernel and a bias, with a new random mask on the kernel at each training step.

    Kept weights are scaled up in training, so the unmasked kernel, which inference uses, is their expectation.

    Args:
        rate: The fraction of weights to drop, in [0, 1). It is rounded to a multiple of 1/256.
        seed: The seed of the masks.
    """

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        if not 0 <= rate < 1:
            raise InputError(f"DropConnect rate={rate} is out of range. Use at least 0 and less than 1, such as 0.5.")
        super().__init__(**kwargs)
        self.rate = rate
        self.seed_generator = keras.random.SeedGenerator(seed)

    def add_kernel_and_bias(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(shape=shape, initializer="he_normal", name="kernel")
        self.bias = self.add_weight(shape=shape[-1:], initializer="zeros", name="bias")

    def apply_kernel(self, inputs: Any, kernel: Any) -> Any:
        raise NotImplementedError

    def call(self, inputs: Any, training: bool = False) -> Any:
        threshold = min(round(self.rate * LEVELS), LEVELS - 1)
        if not training or not threshold:
            return self.apply_kernel(inputs, self.kernel) + self.bias
        mask = ops.cast(self._draw_random_bytes() >= threshold, self.compute_dtype)
        return self.apply_kernel(inputs, self.kernel * mask) * (LEVELS / (LEVELS - threshold)) + self.bias

    def _draw_random_bytes(self) -> Any:
        """Return a random byte for each weight. Sampling is most of the layer's cost, so each int32 gives four."""
        count = math.prod(self.kernel.shape)
        words = keras.random.randint((math.ceil(count / 4),), -(2**31), 2**31 - 1, seed=self.seed_generator)
        return ops.reshape(ops.view(words, "uint8")[:count], self.kernel.shape)


@keras.saving.register_keras_serializable(package="plantkeras")
class DropConnectDense(DropConnect):
    """A dense layer with DropConnect and no activation: (..., channels) to (..., units)."""

    def __init__(self, units: int, rate: float = 0.5, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.units = units

    def build(self, input_shape: tuple) -> None:
        self.add_kernel_and_bias((input_shape[-1], self.units))

    def apply_kernel(self, inputs: Any, kernel: Any) -> Any:
        return ops.matmul(inputs, kernel)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], self.units)


@keras.saving.register_keras_serializable(package="plantkeras")
class DropConnectConv2D(DropConnect):
    """A convolution with DropConnect, "same" padding and no activation. Returns (batch, height, width, filters)."""

    def __init__(self, filters: int, kernel_size: int = 3, rate: float = 0.5, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.filters = filters
        self.kernel_size = kernel_size

    def build(self, input_shape: tuple) -> None:
        self.add_kernel_and_bias((self.kernel_size, self.kernel_size, input_shape[-1], self.filters))

    def apply_kernel(self, inputs: Any, kernel: Any) -> Any:
        return ops.conv(inputs, kernel, padding="same", data_format="channels_last")

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], self.filters)
