"""GoogLeNet (Szegedy et al. 2015) and its Inception module."""

from collections.abc import Sequence

import keras
from keras import layers

from plantkeras.layers import LocalResponseNormalization
from plantkeras.models.inputs import single_view_input
from plantkeras.models.parts import AspectRatio, Block, DropRate, Width, chain, logits, make_conv, scale_channels
from plantkeras.models.registry import register

# Filters of: the 1×1 branch, the reduction and the 3×3, the reduction and the 5×5, the pooling branch.
INCEPTION_FILTERS = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


@register(min_size=32, tiny={"image_size": 32, "width": 1 / 16})
def googlenet(
    num_classes: int,
    *,
    image_size: int = 224,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    dropout: DropRate = 0.4,
    width: Width = 1.0,
) -> keras.Model:
    """Build GoogLeNet without its auxiliary classifiers. `dropout` applies to the pooled embedding."""
    inputs, x = single_view_input(image_size, views, aspect_ratio)
    x = create_googlenet_stream(width)(x)
    x = layers.Dropout(dropout, name="features")(x)
    return keras.Model(inputs, logits(x, num_classes), name="googlenet")


def create_googlenet_stream(width: float) -> Block:
    """Return GoogLeNet's backbone: from a normalized image to an embedding of shape (batch, dimension)."""
    return chain(
        make_conv("conv1", scale_channels(64, width), 7, strides=2),
        layers.MaxPooling2D(3, 2, "same", name="pool1"),
        LocalResponseNormalization(k=1.0, name="lrn1"),
        make_conv("conv2_reduce", scale_channels(64, width), 1),
        make_conv("conv2", scale_channels(192, width), 3),
        LocalResponseNormalization(k=1.0, name="lrn2"),
        layers.MaxPooling2D(3, 2, "same", name="pool2"),
        *(create_inception_module(stage, width) for stage in ("3a", "3b")),
        layers.MaxPooling2D(3, 2, "same", name="pool3"),
        *(create_inception_module(stage, width) for stage in ("4a", "4b", "4c", "4d", "4e")),
        layers.MaxPooling2D(3, 2, "same", name="pool4"),
        *(create_inception_module(stage, width) for stage in ("5a", "5b")),
        layers.GlobalAveragePooling2D(name="pool5"),
    )


def create_inception_module(stage: str, width: float) -> Block:
    """Return four parallel branches, concatenated, with the filters of `INCEPTION_FILTERS[stage]` times `width`."""
    name = f"inception{stage}"
    one, reduce3, three, reduce5, five, project = (scale_channels(count, width) for count in INCEPTION_FILTERS[stage])
    branches = (
        make_conv(f"{name}_1x1", one, 1),
        chain(make_conv(f"{name}_3x3_reduce", reduce3, 1), make_conv(f"{name}_3x3", three, 3)),
        chain(make_conv(f"{name}_5x5_reduce", reduce5, 1), make_conv(f"{name}_5x5", five, 5)),
        chain(layers.MaxPooling2D(3, 1, "same", name=f"{name}_pool"), make_conv(f"{name}_project", project, 1)),
    )
    concatenate = layers.Concatenate(name=name)
    return lambda x: concatenate([branch(x) for branch in branches])
