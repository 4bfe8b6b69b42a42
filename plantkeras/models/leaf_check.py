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


def apply_leaf_check(features: dict[str, KerasTensor], outputs: dict[str, KerasTensor]) -> dict[str, KerasTensor]:
    """Return a model's `outputs` with the rule, if `features` has the result of `extract_segmented_maximum`."""
    if _NAME not in features:
        return outputs
    return outputs | {"status": ops.where(ops.max(features[_NAME], axis=1) > 0, outputs["status"], UNFAMILIAR)}
