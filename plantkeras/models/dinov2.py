"""The DINOv2 vision transformer (Oquab et al. 2023), pooled from several blocks."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import keras
from keras import KerasTensor, layers
from msgspec import Meta

from plantkeras.errors import InputError
from plantkeras.layers import MomentPooling
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.inputs import single_view_input
from plantkeras.models.parts import AspectRatio, logits
from plantkeras.models.pretrained import load_backbone
from plantkeras.models.registry import register

Variant = Literal["small", "base"]
Blocks = Annotated[Sequence[Annotated[int, Meta(ge=1, le=12)]], Meta(min_length=1)]

PATCH_SIZE, HEAD_SIZE = 14, 64
HEAD_COUNTS = {"small": 6, "base": 12}


@register(min_size=2 * PATCH_SIZE, tiny={"image_size": 2 * PATCH_SIZE, "blocks": (1, 2), "skew": True})
def dinov2(
    num_classes: int,
    *,
    image_size: int = 224,
    aspect_ratio: AspectRatio = 1.0,
    views: Sequence[str] = ("colour",),
    pretrained: bool = False,
    blocks: Blocks = (3, 6, 9, 12),
    skew: bool = False,
    deviation_only: bool = False,
    focus: Annotated[float, Meta(ge=0, le=1)] = 0.0,
) -> keras.Model:
    """Build DINOv2-small, with the pooled tokens of `blocks` (numbered from 1) concatenated as its embedding.

    `image_size` must be a multiple of 14. `MomentPooling` describes `skew`, `deviation_only` and `focus`.
    """
    if image_size % PATCH_SIZE:
        nearest = round(image_size / PATCH_SIZE) * PATCH_SIZE
        raise InputError(f"dinov2 needs a multiple of {PATCH_SIZE}, not {image_size=}. Use image_size={nearest}.")
    inputs, x = single_view_input(image_size, views, aspect_ratio, PATCH_SIZE)
    options = {"skew": skew, "deviation_only": deviation_only, "focus": focus, "columns": x.shape[2] // PATCH_SIZE}
    pooled = [
        MomentPooling(class_token=True, name=f"block{number}_moments", **options)(tokens)
        for number, tokens in compute_block_tokens(x, blocks, pretrained).items()
    ]
    x = create_batch_norm("features")(layers.Concatenate(name="pool")(pooled))
    return keras.Model(inputs, logits(x, num_classes), name="dinov2")


def compute_block_tokens(
    images: KerasTensor, blocks: Sequence[int], pretrained: bool, variant: Variant = "small"
) -> dict[int, KerasTensor]:
    """Apply DINOv2 to normalized `images`. Return the normalized tokens (batch, 1 + patches, channels) of `blocks`."""
    backbone = create_backbone(images, max(blocks), pretrained, variant)
    x, tokens = embed_patches(backbone, images), {}
    for number, block in enumerate(backbone.encoder.layers[: max(blocks)], 1):
        x = block(x)
        if number in blocks:
            tokens[number] = backbone.layernorm(x)
    return tokens


def embed_patches(backbone: keras.Model, images: KerasTensor) -> KerasTensor:
    """Apply the embedding layer of `backbone` to `images` of any shape, giving (batch, 1 + patches, channels)."""
    layer, (height, width) = backbone.embeddings, images.shape[1:3]
    if layer.image_shape != (height, width):  # keras-hub's backbone must be square, but this layer need not be.
        source, layer = layer, type(layer).from_config(layer.get_config() | {"image_shape": (height, width)})
        layer.build(images.shape)
        store: dict[str, Any] = {}
        source.save_own_variables(store)
        layer.load_own_variables(store)  # This resamples the position embeddings.
        layer.patch_embeddings.set_weights(source.patch_embeddings.get_weights())
    # keras-hub resamples these as it saves and loads, so trained values would not survive a reload.
    layer.interpolated_position_embeddings.trainable = False
    # The layer infers its token count from the height alone. The reshape corrects the static shape.
    return keras.ops.reshape(layer(images), (-1, 1 + height * width // PATCH_SIZE**2, layer.hidden_dim))


def create_backbone(images: KerasTensor, depth: int, pretrained: bool, variant: Variant = "small") -> keras.Model:
    """Return keras-hub's backbone for square inputs of the height of `images`, with `depth` blocks at least."""
    shape, head_count = (images.shape[1], images.shape[1], 3), HEAD_COUNTS[variant]
    if pretrained:
        return load_backbone(f"facebook/dinov2-{variant}", image_shape=shape)
    from keras_hub.models import DINOV2Backbone

    width = head_count * HEAD_SIZE
    return DINOV2Backbone(PATCH_SIZE, depth, width, head_count, intermediate_dim=4 * width, image_shape=shape)
