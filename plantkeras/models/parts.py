"""Building blocks and argument types that several architectures share."""

from collections.abc import Callable
from functools import reduce
from typing import Annotated

from keras import KerasTensor, initializers, layers
from msgspec import Meta

DropRate = Annotated[float, Meta(ge=0, lt=1)]
AspectRatio = Annotated[float, Meta(ge=1)]
Width = Annotated[float, Meta(gt=0, le=4)]
"""The width multiplier: a factor on the number of filters and units in every layer."""

type Block = Callable[[KerasTensor], KerasTensor]
"""One or more layers. All calls share weights, and add the layers directly to the graph, without a nested model."""


def scale_channels(channels: int, width: float) -> int:
    """Return `channels` times the multiplier `width`, rounded, and at least 1."""
    return max(1, round(channels * width))


def chain(*blocks: Block) -> Block:
    """Return a block that applies `blocks` in order."""
    return lambda inputs: reduce(lambda x, block: block(x), blocks, inputs)


def make_conv(name: str, filters: int, size: int, strides: int = 1) -> Block:
    """Return a `size`×`size` convolution with "same" padding, He initialization and ReLU."""
    return layers.Conv2D(filters, size, strides, "same", activation="relu", kernel_initializer="he_normal", name=name)


def logits(features: KerasTensor, num_classes: int) -> KerasTensor:
    """Apply the Dense layer `logits` to `features`: (batch, dimension) to float32 (batch, num_classes)."""
    # Small weights start every class at about the same probability, which keeps the first steps stable.
    initializer = initializers.RandomNormal(stddev=0.01)
    return layers.Dense(num_classes, kernel_initializer=initializer, dtype="float32", name="logits")(features)


def add_dense_head(x: KerasTensor, num_classes: int, *, units: int, dropout: float) -> KerasTensor:
    """Apply the head of AlexNet and VGG to `x`: two dense layers of `units`, each with `dropout`, then the logits."""
    for name, dropout_name in ("fc6", "fc6_dropout"), ("fc7", "features"):
        x = layers.Dense(units, activation="relu", kernel_initializer="he_normal", name=name)(x)
        x = layers.Dropout(dropout, name=dropout_name)(x)
    return logits(x, num_classes)
