"""The output layer of a model that was trained with masks."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from plantkeras.layers.verdict import UNFAMILIAR
from plantkeras.predictions import MIN_LEAF_FRACTION


@keras.saving.register_keras_serializable("plantkeras")
class MaskVerdict(keras.layers.Layer):
    """Converts a decoder's logits to a label mask and the diseased percentage, and abstains if there is no leaf.

    Inputs:
        A list of the logits of leaf and of lesion, shape (batch, height, width, 2), and the `status` of a `Verdict`.

    Outputs:
        A dict of int32 `mask` (0 background, 1 leaf, 2 lesion), shape (batch, height, width), `percent_diseased`,
        shape (batch,), and `status`, which is `unfamiliar` if leaves cover under `MIN_LEAF_FRACTION` of the image.
    """

    def call(self, inputs: Sequence[Any]) -> dict[str, Any]:
        logits, status = inputs
        is_positive = ops.cast(logits > 0, "float32")
        leaf = is_positive[..., 0]
        lesion = leaf * is_positive[..., 1]
        leaf_area, lesion_area = ops.sum(leaf, axis=(1, 2)), ops.sum(lesion, axis=(1, 2))
        has_leaf = leaf_area >= MIN_LEAF_FRACTION * logits.shape[1] * logits.shape[2]
        return {
            "mask": ops.cast(leaf + lesion, "int32"),
            "percent_diseased": 100 * lesion_area / ops.maximum(leaf_area, 1),
            "status": ops.where(has_leaf, status, UNFAMILIAR),
        }
