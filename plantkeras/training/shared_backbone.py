"""The converted backbone, whose one pass serves the heads and the mask decoder."""

from collections.abc import Container
from dataclasses import replace

import keras

from plantkeras.conversion.converter import ConvertedBackbone, convert_backbone
from plantkeras.heads.masks.decoder import extract_feature_maps
from plantkeras.models.factory import extract_backbone
from plantkeras.models.leaf_check import extract_segmented_maximum
from plantkeras.recipes.recipe import LiteRTPrecision


def convert_shared_backbone(network: keras.Model, precision: LiteRTPrecision, *, has_masks: bool) -> ConvertedBackbone:
    """Return the backbone of `network` at `precision`. If `has_masks`, it outputs the decoder's feature maps too."""
    outputs = extract_backbone(network).output | extract_segmented_maximum(network)
    outputs |= extract_feature_maps(network) if has_masks else {}
    return convert_backbone(keras.Model(network.input, outputs), precision)


def select_outputs(backbone: ConvertedBackbone, names: Container[str]) -> ConvertedBackbone:
    """Return `backbone` without the operators that the outputs `names` do not need. A flatbuffer keeps them all."""
    if isinstance(backbone, bytes):
        return backbone
    return replace(backbone, outputs={name: node for name, node in backbone.outputs.items() if name in names})
