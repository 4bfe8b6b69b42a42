"""M-bCNN, the matrix-based network of Lin et al. (2019)."""

from collections.abc import Sequence
from typing import Annotated

import keras
import numpy as np
from keras import KerasTensor, layers
from msgspec import Meta

from plantkeras.layers import BalancedStart, DropConnectDense, KernelMatrix, LearnedELU, LocalResponseNormalization
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.inputs import single_view_input
from plantkeras.models.parts import DropRate, Width, logits, scale_channels
from plantkeras.models.registry import register
from plantkeras.recipes.recipe import Count


@register(min_size=67, tiny={"image_size": 67, "n": 2, "width": 1 / 16, "units": 256})
def mbcnn(
    num_classes: int,
    *,
    image_size: int = 256,
    views: Sequence[str] = ("colour",),
    n: Annotated[int, Meta(ge=1, le=16)] = 3,
    plain: bool = False,
    dropconnect: tuple[DropRate, DropRate] = (0.15, 0.5),
    matrix_dropconnect: bool = True,
    balanced_start: bool = False,
    units: Count = 4096,
    width: Width = 1.0,
) -> keras.Model:
    """Build M-bCNN-CKM-n, or with `plain` its control, which has PlainNet-n in place of each kernel matrix.

    `dropconnect` gives the rates of CKM5 and F9, and the layers between interpolate linearly.
    Without `matrix_dropconnect`, only the dense layers F8 and F9 apply theirs. `units` is the size of those two.
    `balanced_start` initializes Conv1 with `BalancedStart`.
    """
    rates = dict(enumerate(np.linspace(*dropconnect, 5).tolist(), 5))
    inputs, x = single_view_input(image_size, views)
    x = _add_conv(x, "conv1", scale_channels(96, width), 11, 4, BalancedStart() if balanced_start else "he_normal")
    x = _add_conv(x, "conv2", scale_channels(96, width), 3)
    x = _add_pooling(x, "s2")
    x = _add_conv(x, "conv3", scale_channels(256, width), 5)
    x = _add_conv(x, "conv4", scale_channels(96, width), 3)
    x = _add_pooling(x, "s4")
    for depth in 5, 6, 7:
        rate = rates[depth] if matrix_dropconnect else 0.0
        x = KernelMatrix(n, scale_channels(96, width), rate=rate, plain=plain, name=f"ckm{depth}")(x)
    x = _add_pooling(x, "s7")
    x = layers.Flatten(name="flatten")(x)
    x = DropConnectDense(scale_channels(units, width), rates[8], name="f8")(x)
    x = LearnedELU(name="f8_elu")(x)
    x = DropConnectDense(scale_channels(units, width), rates[9], name="f9")(x)
    x = LearnedELU(name="features")(x)
    return keras.Model(inputs, logits(x, num_classes), name="mbcnn")


def _add_conv(
    x: KerasTensor,
    name: str,
    filters: int,
    size: int,
    strides: int = 1,
    initializer: keras.Initializer | str = "he_normal",
) -> KerasTensor:
    """Apply a convolution, batch normalization, ELU and LRN. A strided convolution is not padded."""
    padding = "same" if strides == 1 else "valid"
    x = layers.Conv2D(filters, size, strides, padding, kernel_initializer=initializer, name=name)(x)
    x = create_batch_norm(f"{name}_norm")(x)
    x = LearnedELU(name=f"{name}_elu")(x)
    return LocalResponseNormalization(name=f"{name}_lrn")(x)


def _add_pooling(x: KerasTensor, name: str) -> KerasTensor:
    return LearnedELU(name=f"{name}_elu")(layers.MaxPooling2D(3, 2, name=name)(x))
