"""VGG16: the original, and the global average pooling variant of Yan et al. (2020)."""

from collections.abc import Sequence
from typing import Annotated, Literal

import keras
from keras import KerasTensor, layers
from msgspec import Meta

from plantkeras.errors import InputError
from plantkeras.layers import SquareRoot
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.inputs import single_view_input
from plantkeras.models.parts import AspectRatio, DropRate, Width, add_dense_head, logits, make_conv, scale_channels
from plantkeras.models.pretrained import load_backbone
from plantkeras.models.registry import register

IMAGENET_PRESET = "timm/vgg16.tv_in1k"
BLOCKS = ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512))
"""Convolutions and filters in each block."""


@register(min_size=32, tiny={"image_size": 32, "width": 1 / 16})
def vgg16_gap(
    num_classes: int,
    *,
    image_size: int = 227,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    pretrained: bool = False,
    blocks: Annotated[Sequence[Literal[1, 2, 3, 4, 5]], Meta(min_length=1)] = (5,),
    every_convolution: bool = False,
    root: bool = False,
    width: Width = 1.0,
) -> keras.Model:
    """Build VGG16 with global average pooling and batch normalization in place of its dense layers.

    Yan et al. (2020) pool only the last block. `blocks` lists the ones to pool. `every_convolution` pools each of
    their convolutions in place of their outputs. `root` takes the square root of the pooled activations, which stops
    a few large ones from dominating the embedding.
    """
    inputs, x = single_view_input(image_size, views, aspect_ratio, multiple=16)
    feature_maps = _add_conv_blocks(x, width)
    names = [
        name
        for block in sorted(set(blocks))
        for name in feature_maps
        if (name.startswith(f"block{block}_conv") if every_convolution else name == f"block{block}")
    ]
    pooled = [layers.GlobalAveragePooling2D(name=f"{name}_mean")(feature_maps[name]) for name in names]
    x = layers.Concatenate(name="pool")(pooled)
    x = create_batch_norm("features")(SquareRoot(name="root")(x) if root else x)
    model = keras.Model(inputs, logits(x, num_classes), name="vgg16_gap")
    return _load_imagenet_weights(model, width) if pretrained else model


@register(min_size=32, tiny={"image_size": 32, "width": 1 / 16})
def vgg16(
    num_classes: int,
    *,
    image_size: int = 227,
    views: Sequence[str] = ("colour",),
    pretrained: bool = False,
    dropout: DropRate = 0.5,
    width: Width = 1.0,
) -> keras.Model:
    """Build the original VGG16 (Simonyan and Zisserman 2015). `pretrained` covers the convolutions only."""
    inputs, x = single_view_input(image_size, views)
    x = layers.Flatten(name="flatten")(_add_conv_blocks(x, width)["block5"])
    x = add_dense_head(x, num_classes, units=scale_channels(4096, width), dropout=dropout)
    model = keras.Model(inputs, x, name="vgg16")
    return _load_imagenet_weights(model, width) if pretrained else model


def _add_conv_blocks(x: KerasTensor, width: float) -> dict[str, KerasTensor]:
    """Apply the five convolutional blocks to `x`, and return the output of each block and convolution by name."""
    outputs = {}
    for block, (convolutions, filters) in enumerate(BLOCKS, 1):
        for index in range(1, convolutions + 1):
            name = f"block{block}_conv{index}"
            outputs[name] = x = make_conv(name, scale_channels(filters, width), 3)(x)
        outputs[f"block{block}"] = x = layers.MaxPooling2D(2, name=f"block{block}_pool")(x)
    return outputs


def _load_imagenet_weights(model: keras.Model, width: float) -> keras.Model:
    """Set the convolution weights of `model` in place, and return it."""
    if width != 1:
        raise InputError(f"ImageNet weights do not fit width={width}. Use width=1, or pretrained=false.")
    backbone = load_backbone(IMAGENET_PRESET)
    for layer in model.layers:
        if isinstance(layer, layers.Conv2D):
            layer.set_weights(backbone.get_layer(layer.name).get_weights())
    return model
