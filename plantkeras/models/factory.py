"""Build a recipe's network, and split it into backbone and head for training and export."""

from itertools import accumulate, pairwise, starmap
from typing import Any

import keras

from plantkeras.compat import get_producer
from plantkeras.errors import InputError
from plantkeras.layers import Verdict
from plantkeras.models.registry import REGISTRY, create_model
from plantkeras.recipes import Recipe


def build_network(recipe: Recipe, num_classes: int, precision: str = "float32") -> keras.Model:
    """Build the model of `recipe` under the dtype policy `precision`. `recipe.seed` determines its initial weights.

    If `num_classes` is 0, its layer `logits` has one unused unit.
    """
    arguments: dict[str, Any] = {"image_size": recipe.image_size, "views": recipe.views, **recipe.network}
    if recipe.aspect_ratio > 1:
        arguments["aspect_ratio"] = recipe.aspect_ratio
    if recipe.pretrained:
        arguments["pretrained"] = True
    previous_policy = keras.config.dtype_policy()
    keras.utils.set_random_seed(recipe.seed)
    keras.config.set_dtype_policy(precision)
    try:
        return create_model(recipe.model, max(num_classes, 1), **arguments)
    finally:
        keras.config.set_dtype_policy(previous_policy)


def copy_backbone_weights(source: keras.Model, target: keras.Model, advice: str) -> None:
    """Copy the weights of every layer but `logits` from `source` to `target`.

    Layers are matched by name, and the remainder by class in graph order: keras-hub appends a suffix to some
    names on every load, and Keras numbers unnamed layers by what the process has built before.

    Raises:
        InputError: If a layer has no match of the same shape. The message ends with `advice`.
    """
    by_name = {layer.name: layer for layer in source.layers}
    target_names = {layer.name for layer in target.layers}
    unmatched = [layer for layer in source.layers if layer.name not in target_names]
    for layer in target.layers:
        if layer.weights and layer.name != "logits":
            match = by_name.get(layer.name) or next((other for other in unmatched if type(other) is type(layer)), None)
            unmatched = [other for other in unmatched if other is not match]
            weights = match.get_weights() if match else []
            if [array.shape for array in weights] != [tuple(weight.shape) for weight in layer.weights]:
                raise InputError(f'the layer "{layer.name}" has a different shape in the earlier run. {advice}')
            layer.set_weights(weights)


def get_embedding_norm_layer(network: keras.Model) -> keras.layers.BatchNormalization | None:
    """Return the `features` layer if it is a batch normalization, which belongs to the head, and otherwise None."""
    features = network.get_layer("features")
    return features if isinstance(features, keras.layers.BatchNormalization) else None


def list_embedding_parts(network: keras.Model) -> list[slice]:
    """Return the column range of each tensor that the embedding concatenates, or else one range for all."""
    embedding = _get_backbone_outputs(network)["vector"]
    layer, inputs = get_producer(embedding)
    widths = [each.shape[-1] for each in (inputs if isinstance(layer, keras.layers.Concatenate) else [embedding])]
    return list(starmap(slice, pairwise(accumulate(widths, initial=0))))


def list_scale_groups(network: keras.Model, recipe: Recipe) -> list[slice]:
    """Return the column ranges of the embedding that each share one scale, or none if every column has its own."""
    spec = REGISTRY.get(recipe.model)  # A stored run's builder may be the user's own, and not imported.
    return list_embedding_parts(network) if spec and not spec.scales_columns else []


def get_ood_dimension(network: keras.Model) -> int:
    """Return the number of leading columns of the embedding that the OOD detector reads."""
    layer = _find_layer(network, "ood_features") or network.get_layer("features")
    return int(layer.output.shape[-1])


def extract_backbone(network: keras.Model) -> keras.Model:
    """Return the submodel of `network` from its images to a dict: the embedding `vector`, and any `patches`."""
    return keras.Model(network.input, _get_backbone_outputs(network))


def extract_head(network: keras.Model, verdict: Verdict | None = None) -> keras.Model:
    """Return the submodel of `network` that takes the outputs of its backbone by name, sharing its layers.

    Its outputs are those of `verdict`, or without one the list of the normalized embedding and the logits.
    """
    boundary = _get_backbone_outputs(network)
    inputs = {name: keras.Input(tensor.shape[1:], name=name) for name, tensor in boundary.items()}
    # Without a normalization `features` is an input of the submodel, which Keras rejects as an output.
    features = keras.layers.Identity()(network.get_layer("features").output)
    outputs = keras.Model(tuple(boundary.values()), [features, network.output])(tuple(inputs.values()))
    return keras.Model(inputs, verdict(outputs) if verdict else outputs)


def _get_backbone_outputs(network: keras.Model) -> dict[str, keras.KerasTensor]:
    norm_layer = get_embedding_norm_layer(network)
    outputs = {"vector": norm_layer.input if norm_layer else network.get_layer("features").output}
    return outputs | ({"patches": layer.input} if (layer := _find_layer(network, "patch_norm")) else {})


def _find_layer(network: keras.Model, name: str) -> keras.Layer | None:
    return next((layer for layer in network.layers if layer.name == name), None)
