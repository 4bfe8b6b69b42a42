"""M-CNN (Abade et al. 2019): one stream for each view, with shared weights, fused before the dense layers."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from plantkeras.models.inputs import create_view_inputs
from plantkeras.models.papers.alexnets import create_alexnet_stream
from plantkeras.models.papers.inception import create_googlenet_stream
from plantkeras.models.parts import Block, DropRate, Width, add_dense_head, logits, scale_channels
from plantkeras.models.registry import register
from plantkeras.recipes.recipe import Count


@register(min_size=67, tiny={"image_size": 67, "width": 1 / 16, "units": 256})
def m_alexnet(
    num_classes: int,
    *,
    image_size: int = 256,
    views: Sequence[str] = ("colour", "grey"),
    stream_dropout: DropRate = 0.2,
    dropout: DropRate = 0.5,
    units: Count = 4096,
    batch_norm: bool = False,
    global_pooling: bool = False,
    width: Width = 1.0,
) -> keras.Model:
    """Build M-AlexNet. `stream_dropout` applies before the fusion, and `dropout` to the dense layers after it.

    The paper has neither `batch_norm`, which follows each convolution separately in each stream, nor `global_pooling`,
    which keeps the maximum of each of the last convolution's channels.
    """
    inputs, scaled = create_view_inputs(image_size, views)
    stream = create_alexnet_stream(width, batch_norm=batch_norm, global_pooling=global_pooling)
    x = _fuse_streams(stream, scaled, stream_dropout)
    x = add_dense_head(x, num_classes, units=scale_channels(units, width), dropout=dropout)
    return keras.Model(inputs, x, name="m_alexnet")


@register(min_size=32, tiny={"image_size": 32, "width": 1 / 16, "views": ("colour", "segmented")})
def m_googlenet(
    num_classes: int,
    *,
    image_size: int = 256,
    views: Sequence[str] = ("colour", "grey"),
    stream_dropout: DropRate = 0.2,
    dropout: DropRate = 0.25,
    width: Width = 1.0,
) -> keras.Model:
    """Build M-GoogLeNet. `stream_dropout` applies before the fusion, and `dropout` after it."""
    inputs, scaled = create_view_inputs(image_size, views)
    x = _fuse_streams(create_googlenet_stream(width), scaled, stream_dropout)
    x = layers.Dropout(dropout, name="features")(x)
    return keras.Model(inputs, logits(x, num_classes), name="m_googlenet")


def _fuse_streams(stream: Block, views: Sequence[KerasTensor], dropout: float) -> KerasTensor:
    """Apply `stream` and `dropout` to each of `views`, and concatenate the embeddings."""
    outputs = [layers.Dropout(dropout, name=f"stream{n}_dropout")(stream(view)) for n, view in enumerate(views, 1)]
    return layers.Concatenate(name="fusion")(outputs)
