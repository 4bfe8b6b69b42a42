"""The rule that a model with a segmented view abstains if that view is black, because no leaf was found."""

import keras
from keras import KerasTensor, layers, ops

from plantkeras.images.preprocessing import SEGMENTED_INPUT
from plantkeras.layers.verdict import UNFAMILIAR

_NAME = "segmented_maximum"


def extract_segmented_maximum(model: keras.Model) -> dict[str, KerasTensor]:
    """Return each channel's maximum in the segmented input, shape (batch, 3), by name. Empty without that input."""
    segmented = next((tensor for tensor in model.inputs if tensor.name == SEGMENTED_INPUT), None)
    return {} if segmented is None else {_NAME: layers.GlobalMaxPooling2D(name=_NAME)(segmented)}


def add_leaf_check_to_head(head: keras.Model, network: keras.Model) -> keras.Model:
    """Return `head` with the rule, which reads a further output of the converted backbone of `network`."""
    inputs = {name: keras.Input((3,), name=name) for name in extract_segmented_maximum(network)}
    return keras.Model(head.input | inputs, _apply_rule(head.output, inputs[_NAME])) if inputs else head


def add_leaf_check_to_model(model: keras.Model) -> keras.Model:
    """Return the flat inference `model` with the rule."""
    maxima = extract_segmented_maximum(model)
    return keras.Model(model.input, _apply_rule(model.output, maxima[_NAME]), name=model.name) if maxima else model


def _apply_rule(outputs: dict[str, KerasTensor], maximum: KerasTensor) -> dict[str, KerasTensor]:
    return outputs | {"status": ops.where(ops.max(maximum, axis=1) > 0, outputs["status"], UNFAMILIAR)}
