"""A light decoder from a backbone's feature maps to leaf and lesion logits, in the style of a feature pyramid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import keras
from keras import KerasTensor, layers

from plantkeras.compat import get_producer
from plantkeras.errors import InputError
from plantkeras.heads.masks.feature_layers import FEATURE_LAYERS
from plantkeras.layers import MaskVerdict
from plantkeras.models.parts import make_conv

STRIDES = {"stride2": 2, "stride4": 4, "stride8": 8, "stride16": 16}
"""The stride of each feature map, by the name of the backbone's output and of the decoder's input."""
MAX_STRIDE = max(STRIDES.values())
_WIDTHS = {"stride2": 16, "stride4": 16, "stride8": 32, "stride16": 32}
_DROPOUT_RATE = 0.1

type FeatureMaps = Mapping[str, KerasTensor]


def extract_feature_maps(network: keras.Model) -> FeatureMaps:
    """Return the decoder's inputs in the graph of `network`: its maps at each of `STRIDES`, with the image's colors.

    Where the input's sides are not multiples of `MAX_STRIDE`, the maps are resized to the next multiples.
    """
    tensors = _index_ancestors(network.get_layer("features").output)
    layer_names = FEATURE_LAYERS[network.name]
    if missing := [name for names in layer_names for name in names if name not in tensors]:
        raise InputError(f'--masks needs the layer "{missing[0]}", which the `network` settings omit. Remove them.')
    sides = [math.ceil(side / MAX_STRIDE) * MAX_STRIDE for side in network.inputs[0].shape[1:3]]
    colors, feature_maps = _resize(tensors["colour_scaled"], sides, "mask_colors"), {}
    for (key, stride), names in zip(STRIDES.items(), layer_names, strict=True):
        colors = layers.AveragePooling2D(2, name=f"mask_{key}_colors")(colors)
        parts = [_resize(tensors[name], [side // stride for side in sides], f"mask_{name}") for name in names]
        feature_maps[key] = layers.Concatenate(name=f"mask_{key}")([*parts, colors])
    return feature_maps


def build_decoder(shapes: Mapping[str, Sequence[int]], output_shape: Sequence[int]) -> keras.Model:
    """Return a decoder for feature maps of `shapes`, whose logits have shape (batch, *`output_shape`, 2)."""
    inputs = {key: keras.Input(tuple(shapes[key]), name=key) for key in STRIDES}
    return keras.Model(inputs, _apply_decoder(inputs, output_shape))


def get_lateral_layer(decoder: keras.Model, key: str) -> layers.Layer:
    """Return the 1×1 convolution of `decoder` that reads its input `key`, which no other weights read."""
    return decoder.get_layer(f"mask_{key}_lateral")


@dataclass(frozen=True)
class FittedDecoder:
    """The `FittedLayers` of the mask head: a trained `decoder`, and its loss by step."""

    decoder: keras.Model
    history: list[dict[str, float]]

    def count_parameters(self) -> int:
        return int(self.decoder.count_params())

    def add_outputs(self, features: dict[str, KerasTensor], outputs: dict[str, KerasTensor]) -> dict[str, KerasTensor]:
        logits = _apply_decoder(features, self.decoder.output.shape[1:3])
        tensors = _index_ancestors(logits)
        for layer in self.decoder.layers:
            if layer.weights:
                get_producer(tensors[layer.name])[0].set_weights(layer.get_weights())
        return {**outputs, **MaskVerdict(name="mask_verdict")([logits, outputs["status"]])}


def _apply_decoder(feature_maps: FeatureMaps, output_shape: Sequence[int]) -> KerasTensor:
    coarsest, *finer = reversed(STRIDES)
    x = layers.SpatialDropout2D(_DROPOUT_RATE, name="mask_dropout")(feature_maps[coarsest])
    x = make_conv(f"mask_{coarsest}_lateral", _WIDTHS[coarsest], 1)(x)
    for key in finer:
        lateral = layers.Conv2D(_WIDTHS[key], 1, name=f"mask_{key}_lateral")(feature_maps[key])
        x = layers.Conv2D(_WIDTHS[key], 1, name=f"mask_{key}_projection")(x)
        x = layers.Add(name=f"mask_{key}_sum")([_resize(x, lateral.shape[1:3], f"mask_{key}_upsampled"), lateral])
        x = layers.ReLU(name=f"mask_{key}_relu")(x)
        if key != finer[-1]:  # At the finest stride it would double the cost.
            x = make_conv(f"mask_{key}_conv", _WIDTHS[key], 3)(x)
    return _resize(layers.Conv2D(2, 1, name="mask_logits")(x), output_shape, "mask_upsampled_logits")


def _resize(x: KerasTensor, shape: Sequence[int], name: str) -> KerasTensor:
    return x if x.shape[1:3] == tuple(shape) else layers.Resizing(*shape, name=name)(x)


def _index_ancestors(tensor: KerasTensor) -> dict[str, KerasTensor]:
    """Return `tensor` and all that it depends on, by layer name. `Layer.output` may be in keras-hub's own graph."""
    tensors, stack = dict[int, KerasTensor](), [tensor]
    while stack:
        if id(current := stack.pop()) not in tensors:
            tensors[id(current)] = current
            stack += get_producer(current)[1]
    return {get_producer(each)[0].name: each for each in tensors.values()}
