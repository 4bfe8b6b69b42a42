"""AlexNet (Krizhevsky et al. 2012), and AlexNet with Inception (after Liu et al. 2018)."""

from collections.abc import Sequence
from itertools import count

import keras
from keras import layers

from plantkeras.layers import BalancedStart, LocalResponseNormalization
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.inputs import single_view_input
from plantkeras.models.papers.inception import create_inception_module
from plantkeras.models.parts import Block, DropRate, Width, add_dense_head, chain, logits, scale_channels
from plantkeras.models.registry import register
from plantkeras.recipes.recipe import Count


@register(min_size=67, tiny={"image_size": 67, "width": 1 / 16, "units": 256})
def alexnet(
    num_classes: int,
    *,
    image_size: int = 227,
    views: Sequence[str] = ("colour",),
    dropout: DropRate = 0.5,
    units: Count = 4096,
    width: Width = 1.0,
) -> keras.Model:
    """Build AlexNet with ungrouped convolutions. `units` and `dropout` apply to its two hidden dense layers."""
    inputs, x = single_view_input(image_size, views)
    x = create_alexnet_stream(width)(x)
    x = add_dense_head(x, num_classes, units=scale_channels(units, width), dropout=dropout)
    return keras.Model(inputs, x, name="alexnet")


@register(min_size=67, tiny={"image_size": 67, "width": 1 / 16})
def alexnet_inception(
    num_classes: int,
    *,
    image_size: int = 227,
    views: Sequence[str] = ("colour",),
    dropout: DropRate = 0.4,
    width: Width = 1.0,
) -> keras.Model:
    """Build AlexNet with two Inception modules, global pooling and `dropout` in place of its dense layers."""
    inputs, x = single_view_input(image_size, views)
    x = layers.MaxPooling2D(3, 2, name="pool5")(_create_convolutions(width)(x))
    x = create_inception_module("3a", width)(x)
    x = create_inception_module("3b", width)(x)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    x = layers.Dropout(dropout, name="features")(x)
    return keras.Model(inputs, logits(x, num_classes), name="alexnet_inception")


def create_alexnet_stream(width: float, *, batch_norm: bool = False, global_pooling: bool = False) -> Block:
    """Return AlexNet's backbone: from a normalized image to an embedding of shape (batch, dimension)."""
    if global_pooling:
        return chain(_create_convolutions(width, batch_norm), layers.GlobalMaxPooling2D(name="pool5"))
    pooling = layers.MaxPooling2D(3, 2, name="pool5")
    return chain(_create_convolutions(width, batch_norm), pooling, layers.Flatten(name="flatten"))


def _create_convolutions(width: float, batch_norm: bool = False) -> Block:
    def create_conv(name: str, filters: int, size: int, strides: int = 1) -> Block:
        padding, initializer = ("same", "he_normal") if strides == 1 else ("valid", BalancedStart())
        options = {"activation": None if batch_norm else "relu", "kernel_initializer": initializer, "name": name}
        conv = layers.Conv2D(scale_channels(filters, width), size, strides, padding, **options)
        return chain(conv, _create_stream_norm(name), layers.ReLU(name=f"{name}_relu")) if batch_norm else conv

    return chain(
        create_conv("conv1", 96, 11, strides=4),
        LocalResponseNormalization(name="lrn1"),
        layers.MaxPooling2D(3, 2, name="pool1"),
        create_conv("conv2", 256, 5),
        LocalResponseNormalization(name="lrn2"),
        layers.MaxPooling2D(3, 2, name="pool2"),
        create_conv("conv3", 384, 3),
        create_conv("conv4", 384, 3),
        create_conv("conv5", 256, 3),
    )


def _create_stream_norm(name: str) -> Block:
    """Return a block that adds a new batch normalization on each call, because each view has its own statistics."""
    stream_numbers = count(1)
    return lambda x: create_batch_norm(f"{name}_stream{next(stream_numbers)}_norm")(x)
