"""The convolutional kernel matrix of Lin et al. (2019)."""

from typing import Any

import keras
from keras import ops

from plantkeras.errors import InputError
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.layers.drop_connect import DropConnectConv2D
from plantkeras.layers.learned_elu import LearnedELU
from plantkeras.layers.local_response_normalization import LocalResponseNormalization


@keras.saving.register_keras_serializable(package="plantkeras")
class KernelMatrix(keras.layers.Layer):
    """CKM-n: n columns of n cells, each of which reads the mean of the column before.

    A cell is a DropConnect convolution, batch normalization, ELU and LRN. The output is the mean of the last column,
    with shape (batch, height, width, filters).

    Args:
        n: The number of columns, and of rows unless `plain`.
        filters: The number of output channels of each cell.
        kernel_size: The height and width of each cell's kernel.
        rate: The DropConnect rate.
        plain: Whether to build the control, PlainNet-n, which has one row.
    """

    def __init__(
        self,
        n: int = 3,
        filters: int = 96,
        kernel_size: int = 3,
        rate: float = 0.15,
        plain: bool = False,
        **kwargs: Any,
    ) -> None:
        if n < 1:
            raise InputError(f"KernelMatrix n={n} is out of range. Use 1 or more, such as 3.")
        super().__init__(**kwargs)
        self.n = n
        self.filters = filters
        self.rate = rate
        self.rows = 1 if plain else n
        self.columns = [
            Column(self.rows, filters, kernel_size, rate, dtype=self.dtype_policy, name=f"column{index + 1}")
            for index in range(n)
        ]

    def build(self, input_shape: tuple) -> None:
        for column in self.columns:
            column.build(input_shape)
            input_shape = self.compute_output_shape(input_shape)

    def call(self, inputs: Any, training: bool = False) -> Any:
        for column in self.columns:
            inputs = column(inputs, training=training)
        return inputs

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], self.filters)


class Column(keras.layers.Layer):
    """The cells of one column. They read the same input, so they are computed as one wide convolution."""

    def __init__(self, rows: int, filters: int, kernel_size: int, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rows = rows
        self.filters = filters
        policy = self.dtype_policy
        self.conv = DropConnectConv2D(rows * filters, kernel_size, rate, dtype=policy, name="conv")
        self.norm = create_batch_norm("norm", dtype=policy)
        self.elu = LearnedELU(dtype=policy, name="elu")
        self.lrn = LocalResponseNormalization(dtype=policy, name="lrn")

    def build(self, input_shape: tuple) -> None:
        self.conv.build(input_shape)
        self.norm.build(self.conv.compute_output_shape(input_shape))
        self.elu.build(self.conv.compute_output_shape(input_shape))

    def call(self, inputs: Any, training: bool = False) -> Any:
        x = self.elu(self.norm(self.conv(inputs, training=training), training=training))
        # One cell to a row, so that LRN does not mix the channels of different cells.
        cells = self.lrn(ops.reshape(x, (-1, self.filters)), training=training)
        merged = ops.mean(ops.reshape(cells, (-1, self.rows, self.filters)), axis=1)
        return ops.reshape(merged, (*ops.shape(inputs)[:-1], self.filters))
