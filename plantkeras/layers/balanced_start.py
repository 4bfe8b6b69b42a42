"""The kernel initializer for the first convolution of a network that trains from scratch."""

from typing import Any

import keras
from keras import ops

TEXTURE_GAIN = 2
COLOR_GAIN = 4


@keras.saving.register_keras_serializable(package="plantkeras")
class BalancedStart(keras.initializers.HeNormal):
    """He-normal filters with zero response to uniform brightness, and amplified responses to texture and color.

    Brightness is most of an image's variance, so with plain He-normal filters it dominates the first epochs.
    """

    def __call__(self, shape: tuple[int, ...], dtype: str | None = None) -> Any:
        kernel = super().__call__(shape, dtype)
        gray = ops.mean(kernel, axis=2, keepdims=True)
        texture = gray - ops.mean(gray, axis=(0, 1), keepdims=True)
        return TEXTURE_GAIN * texture + COLOR_GAIN * (kernel - gray)
