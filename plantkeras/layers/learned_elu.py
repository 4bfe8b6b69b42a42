"""The exponential linear unit (Clevert et al. 2016), with the learned α of Lin et al. (2019)."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable(package="plantkeras")
class LearnedELU(keras.layers.Layer):
    """Computes x where x > 0 and α(eˣ − 1) elsewhere. Each channel learns its own α, from `initial_alpha`."""

    def __init__(self, initial_alpha: float = 0.25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.initial_alpha = initial_alpha

    def build(self, input_shape: tuple) -> None:
        initializer = keras.initializers.Constant(self.initial_alpha)
        self.alpha = self.add_weight(shape=input_shape[-1:], initializer=initializer, name="alpha")

    def call(self, inputs: Any) -> Any:
        positive = ops.relu(inputs)
        # Adding -1, because TensorFlow turns exp(x) - 1 into expm1, which is much slower on a CPU.
        return positive + self.alpha * (ops.exp(inputs - positive) + -1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape
