"""Two backbones on one image: MobileNetV3 for texture at full resolution, and DINOv2 for shape at fewer pixels."""

from collections.abc import Sequence
from typing import Annotated

import keras
from keras import KerasTensor, layers
from msgspec import Meta

from plantkeras.layers import MomentPooling
from plantkeras.models.dinov2 import PATCH_SIZE, Blocks, Variant, compute_block_tokens
from plantkeras.models.inputs import compute_input_shape, single_view_input
from plantkeras.models.mobilenet_wide import PATCH_STRIDE, pool_mobilenet
from plantkeras.models.parts import AspectRatio
from plantkeras.models.probe_heads import add_probe_heads
from plantkeras.models.registry import register

CLASS_TOKEN_COUNT = 2
"""Only the last pooled blocks give their class token: an early block's is mostly quantization noise."""


@register(min_size=32, tiny={"image_size": 32, "blocks": (1,)})
def mobilenet_dinov2(
    num_classes: int,
    *,
    image_size: int = 320,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    pretrained: bool = False,
    variant: Variant = "small",
    transformer_scale: Annotated[float, Meta(gt=0, le=1)] = 0.6,
    blocks: Blocks = (6, 8, 10, 12),
    skew: bool = True,
) -> keras.Model:
    """Build `mobilenet_v3_wide`, with the pooled tokens of DINOv2's `blocks` added to its embedding.

    DINOv2 reads the image resized by `transformer_scale`, to whole patches. `MomentPooling` describes `skew`.
    The patch head also reads the tokens of the middle one of `blocks`.
    """
    inputs, x = single_view_input(image_size, views, aspect_ratio, PATCH_STRIDE)
    stage_means, texture, patches, _ = pool_mobilenet(x, pretrained)

    x, grid = resize_to_patches(x, image_size * transformer_scale, aspect_ratio)
    tokens = compute_block_tokens(x, blocks, pretrained, variant)
    class_tokens = [each[:, 0] for each in tokens.values()][-CLASS_TOKEN_COUNT:]
    moments = [
        MomentPooling(class_token=True, skew=skew, name=f"block{number}_moments")(each)[:, each.shape[-1] :]
        for number, each in tokens.items()
    ]
    middle = list(tokens.values())[(len(tokens) - 1) // 2]
    token_grid = layers.Reshape((*grid, middle.shape[-1]), name="token_grid")(middle[:, 1:])
    token_patches = layers.Resizing(*patches.shape[1:3], name="token_patches")(token_grid)
    patches = layers.Concatenate(name="joint_patches")([patches, token_patches])
    parts = [texture, layers.Concatenate(name="token_moments")(moments)]
    outputs = add_probe_heads([stage_means, *class_tokens], parts, patches, num_classes)
    return keras.Model(inputs, outputs, name="mobilenet_dinov2")


def resize_to_patches(x: KerasTensor, side: float, aspect_ratio: float) -> tuple[KerasTensor, tuple[int, int]]:
    """Resize `x` to whole DINOv2 patches, with an area near `side` squared. Return it, and its rows and columns."""
    grid = compute_input_shape(max(2, round(side / PATCH_SIZE)), aspect_ratio)
    return layers.Resizing(*(count * PATCH_SIZE for count in grid), antialias=True, name="transformer_input")(x), grid
