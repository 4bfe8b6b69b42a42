"""MobileNetV3's moments and the peaks inside DINOv2's MLPs: an embedding for few labels and a change of domain."""

from collections.abc import Sequence
from typing import Annotated

import keras
from keras import KerasTensor, layers
from msgspec import Meta

from plantkeras.layers import PeakPooling
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.dinov2 import Blocks, create_backbone, embed_patches
from plantkeras.models.hybrid import resize_to_patches
from plantkeras.models.inputs import single_view_input
from plantkeras.models.mobilenet_wide import PATCH_STRIDE, pool_mobilenet
from plantkeras.models.parts import AspectRatio, logits
from plantkeras.models.registry import register


# The MLP units are sparse: standardizing one that lab images leave inactive would amplify noise in field images.
@register(min_size=32, tiny={"image_size": 32, "blocks": (1,)}, scales_columns=False)
def mobilenet_dinov2_peaks(
    num_classes: int,
    *,
    image_size: int = 320,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    pretrained: bool = False,
    transformer_scale: Annotated[float, Meta(gt=0, le=1)] = 0.7,
    blocks: Blocks = (8, 9, 10, 11, 12),
    focus: Annotated[float, Meta(ge=0, le=1)] = 0.35,
) -> keras.Model:
    """Build the backbones of `mobilenet_dinov2`, and pool the maximum of each MLP unit of DINOv2's `blocks`.

    `PeakPooling` describes `focus`. The OOD detector reads MobileNetV3's stage means and the last class token.
    """
    inputs, x = single_view_input(image_size, views, aspect_ratio, PATCH_STRIDE)
    mobilenet = pool_mobilenet(x, pretrained)

    x, (_, columns) = resize_to_patches(x, image_size * transformer_scale, aspect_ratio)
    backbone = create_backbone(x, max(blocks), pretrained)
    x, peaks = embed_patches(backbone, x), []
    for number, block in enumerate(backbone.encoder.layers[: max(blocks)], 1):
        if number in blocks:
            x, hidden = _apply_block(block, x, f"block{number}")
            peaks.append(PeakPooling(columns, focus, name=f"block{number}_peaks")(hidden))
        else:
            x = block(x)
    ood_features = layers.Concatenate(name="ood_features")([mobilenet.stage_means, backbone.layernorm(x)[:, 0]])
    x = create_batch_norm("features")(layers.Concatenate(name="pool")([ood_features, mobilenet.moments, *peaks]))
    return keras.Model(inputs, logits(x, num_classes), name="mobilenet_dinov2_peaks")


def _apply_block(block: layers.Layer, x: KerasTensor, prefix: str) -> tuple[KerasTensor, KerasTensor]:
    """Apply the layers of a keras-hub `block` one by one. Return its output and the activations inside its MLP."""

    def apply_layers(x: KerasTensor, *sublayers: layers.Layer) -> KerasTensor:
        for layer in sublayers:
            layer.name = f"{prefix}_{layer.name}"
            x = layer(x)
        return x

    attended = apply_layers(x, block.norm1, block.attention, block.layer_scale1)
    x = layers.Add(name=f"{prefix}_attention_residual")([attended, x])
    hidden = apply_layers(x, block.norm2, block.mlp.fc1)
    output = apply_layers(hidden, block.mlp.fc2, block.layer_scale2)
    return layers.Add(name=f"{prefix}_mlp_residual")([output, x]), hidden
