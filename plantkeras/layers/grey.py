"""Grayscale conversion inside the model graph."""

from typing import Any

import keras
from keras import ops

from plantkeras.images.preprocessing import LUMA


@keras.saving.register_keras_serializable(package="plantkeras")
class Grey(keras.layers.Layer):
    """Converts RGB of shape (..., 3) to luma, repeated in three channels to share weights with a color stream."""

    def call(self, images: Any) -> Any:
        luma_matrix = ops.convert_to_tensor([[weight] * 3 for weight in LUMA], self.compute_dtype)
        return ops.matmul(images, luma_matrix)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape
