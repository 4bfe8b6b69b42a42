"""ResNet-34 (He et al. 2016)."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.inputs import single_view_input
from plantkeras.models.parts import AspectRatio, Width, logits, scale_channels
from plantkeras.models.registry import register

STAGES = ((3, 64), (4, 128), (6, 256), (3, 512))
"""Residual blocks and filters in each stage."""


@register(min_size=32, tiny={"image_size": 32, "width": 1 / 16})
def resnet34(
    num_classes: int,
    *,
    image_size: int = 224,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    width: Width = 1.0,
) -> keras.Model:
    """Build ResNet-34, with a 1×1 projection on each shortcut that downsamples."""
    inputs, x = single_view_input(image_size, views, aspect_ratio)
    x = layers.ReLU(name="stem")(_add_conv_norm(x, "stem", scale_channels(64, width), 7, strides=2))
    x = layers.MaxPooling2D(3, 2, "same", name="stem_pool")(x)
    for stage, (blocks, filters) in enumerate(STAGES, 1):
        for block in range(1, blocks + 1):
            strides = 2 if stage > 1 and block == 1 else 1
            x = _add_residual_block(x, f"stage{stage}_block{block}", scale_channels(filters, width), strides)
    x = layers.GlobalAveragePooling2D(name="features")(x)
    return keras.Model(inputs, logits(x, num_classes), name="resnet34")


def _add_residual_block(x: KerasTensor, name: str, filters: int, strides: int) -> KerasTensor:
    shortcut = _add_conv_norm(x, f"{name}_shortcut", filters, 1, strides) if strides > 1 else x
    x = _add_conv_norm(x, f"{name}_a", filters, 3, strides)
    x = layers.ReLU(name=f"{name}_a")(x)
    x = _add_conv_norm(x, f"{name}_b", filters, 3)
    return layers.ReLU(name=name)(layers.Add(name=f"{name}_add")([x, shortcut]))


def _add_conv_norm(x: KerasTensor, name: str, filters: int, size: int, strides: int = 1) -> KerasTensor:
    options = {"use_bias": False, "kernel_initializer": "he_normal", "name": f"{name}_conv"}
    return create_batch_norm(f"{name}_norm")(layers.Conv2D(filters, size, strides, "same", **options)(x))
