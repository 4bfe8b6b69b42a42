"""MobileNetV3-large (Howard et al. 2019), pooled from every stage."""

from collections.abc import Sequence

import keras
from keras import layers

from plantkeras.compat import flatten_layers
from plantkeras.layers import MomentPooling
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.inputs import single_view_input
from plantkeras.models.parts import AspectRatio, logits
from plantkeras.models.pretrained import load_backbone
from plantkeras.models.registry import register

IMAGENET_PRESET = "timm/mobilenetv3_large_100.ra_in1k"
STAGE_ENDS = ("block_0_0", "block_1_1", "block_2_2", "block_3_3", "block_4_1", "block_5_2", "block_6_0")


@register(min_size=32, tiny={"image_size": 32})
def mobilenet_v3(
    num_classes: int,
    *,
    image_size: int = 224,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    pretrained: bool = False,
) -> keras.Model:
    """Build MobileNetV3-large, with each stage's pooled moments as its embedding. `pretrained` loads ImageNet."""
    inputs, x = single_view_input(image_size, views, aspect_ratio, multiple=16)
    pooled = []
    for layer in list_mobilenet_layers(pretrained):
        x = layer(x)
        if layer.name in STAGE_ENDS:
            pooled.append(MomentPooling(name=f"{layer.name}_moments")(x))
    x = create_batch_norm("features")(layers.Concatenate(name="pool")(pooled))
    return keras.Model(inputs, logits(x, num_classes), name="mobilenet_v3")


def list_mobilenet_layers(pretrained: bool) -> list[layers.Layer]:
    """Return the stem's layers and the blocks of keras-hub's backbone, in order. `pretrained` loads ImageNet."""
    backbone = load_backbone(IMAGENET_PRESET) if pretrained else _create_backbone()
    for layer in backbone.layers:
        if isinstance(layer, layers.Activation):
            layer.name = "input_activation"  # Its default name depends on how many layers the process has built.
    for layer in flatten_layers(backbone):
        if isinstance(layer, layers.BatchNormalization):
            layer.trainable = not pretrained  # Fine-tuning keeps ImageNet's statistics.
    return list(backbone.layers[1:])


def _create_backbone() -> keras.Model:
    from keras_hub.models import MobileNetBackbone

    expansions = [[64, 72], [72, 120, 120], [240, 200, 184, 184], [480, 672], [672, 960, 960]]

    def repeat_per_block[T](*stages: T) -> list[list[T]]:
        return [[value] * len(blocks) for value, blocks in zip(stages, expansions, strict=True)]

    return MobileNetBackbone(
        stackwise_expansion=expansions,
        stackwise_num_blocks=[len(blocks) for blocks in expansions],
        stackwise_num_filters=repeat_per_block(24, 40, 80, 112, 160),
        stackwise_kernel_size=repeat_per_block(3, 5, 3, 3, 5),
        stackwise_padding=repeat_per_block(1, 2, 1, 1, 2),
        stackwise_num_strides=[[2, 1], [2, 1, 1], [2, 1, 1, 1], [1, 1], [2, 1, 1]],
        stackwise_se_ratio=repeat_per_block(None, 0.25, None, 0.25, 0.25),
        stackwise_activation=repeat_per_block("relu", "relu", "hard_swish", "hard_swish", "hard_swish"),
        output_num_filters=1024,
        depthwise_filters=16,
        depthwise_stride=1,
        depthwise_residual=True,
        last_layer_filter=960,
    )
