"""MobileNetV3-large, pooled from the expanded activations inside its blocks and from its channels' correlations."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import KerasTensor, layers

from plantkeras.layers import CorrelationPooling, MomentPooling, SignedSquareRoot
from plantkeras.models.inputs import single_view_input
from plantkeras.models.mobilenet import STAGE_ENDS, list_mobilenet_layers
from plantkeras.models.parts import AspectRatio
from plantkeras.models.probe_heads import add_probe_heads
from plantkeras.models.registry import register

PATCH_STRIDE = 16
FIRST_POOLED_STAGE = 3
"""The expanded activations of earlier stages are the costliest to pool, and add nothing to their correlations."""


class MobileNetFeatures(NamedTuple):
    """The pooled outputs of one pass.

    Attributes:
        stage_means: The mean of each channel of stages 1 to 5, shape (batch, 416).
        texture: The moments inside the blocks and the correlations of stages 1 to 4, shape (batch, dimension).
        patches: Stages 1 to 4 at one stride, shape (batch, height / 16, width / 16, 256).
        moments: The part of `texture` without the correlations.
    """

    stage_means: KerasTensor
    texture: KerasTensor
    patches: KerasTensor
    moments: KerasTensor


@register(min_size=32, tiny={"image_size": 32})
def mobilenet_v3_wide(
    num_classes: int,
    *,
    image_size: int = 320,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    pretrained: bool = False,
) -> keras.Model:
    """Build MobileNetV3-large with the embedding of `pool_mobilenet`, a linear head and a patch head."""
    inputs, x = single_view_input(image_size, views, aspect_ratio, PATCH_STRIDE)
    stage_means, texture, patches, _ = pool_mobilenet(x, pretrained)
    return keras.Model(
        inputs, add_probe_heads([stage_means], [texture], patches, num_classes), name="mobilenet_v3_wide"
    )


def pool_mobilenet(x: KerasTensor, pretrained: bool) -> MobileNetFeatures:
    """Apply MobileNetV3-large to the normalized images `x`, shape (batch, height, width, 3), and pool it."""
    stages, moments = list[KerasTensor](), []
    for layer in list_mobilenet_layers(pretrained):
        if hasattr(layer, "expansion"):
            x, expanded = _apply_inverted_residual(layer, x)
            if len(stages) >= FIRST_POOLED_STAGE:
                moments.append(MomentPooling(name=f"{layer.name}_moments")(expanded))
        else:
            x = layer(x)
        if layer.name in STAGE_ENDS:
            stages.append(x)
    moments.append(MomentPooling(name="last_moments")(stages[-1]))
    rooted = SignedSquareRoot(name="moments_root")(layers.Concatenate(name="moments")(moments))
    correlations = [CorrelationPooling(name=f"stage{number}_correlations")(stages[number]) for number in (1, 2, 3, 4)]

    def pool_patches(number: int, stride: int) -> KerasTensor:
        return layers.AveragePooling2D(stride, padding="same", name=f"stage{number}_patches")(stages[number])

    patches = layers.Concatenate(name="patches")([pool_patches(1, 4), pool_patches(2, 2), *stages[3:5]])
    means = [
        layers.GlobalAveragePooling2D(name=f"{name}_mean")(x)
        for name, x in (("patches", patches), ("stage5", stages[5]))
    ]
    return MobileNetFeatures(
        layers.Concatenate(name="stage_means")(means),
        layers.Concatenate(name="texture")([rooted, *correlations]),
        patches,
        rooted,
    )


def _apply_inverted_residual(block: layers.Layer, inputs: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
    """Apply the layers of a keras-hub `block` one by one. Return its output and its depthwise activations."""

    def apply_layers(parent: layers.Layer, attributes: str, x: KerasTensor, prefix: str = block.name) -> KerasTensor:
        for attribute in attributes.split():
            layer = getattr(parent, attribute)
            layer.name = f"{prefix}_{attribute}"
            x = layer(x)
        return x

    x = apply_layers(block, "conv1 batch_normalization1 activation1", inputs)
    x = expanded = apply_layers(block, "pad conv2 batch_normalization2 activation2", x)
    if block.squeeze_excite:  # keras-hub cannot deserialize this layer, so its parts are applied too.
        prefix = f"{block.name}_se"
        means = layers.GlobalAveragePooling2D(keepdims=True, name=f"{prefix}_mean")(x)
        gates = apply_layers(block.squeeze_excite, "conv_reduce activation1 conv_expand gate", means, prefix)
        x = layers.Multiply(name=f"{prefix}_product")([x, gates])
    x = apply_layers(block, "conv3 batch_normalization3", x)
    if block.stride == 1 and block.infilters == block.filters:
        x = layers.Add(name=f"{block.name}_residual")([inputs, x])
    return x, expanded
