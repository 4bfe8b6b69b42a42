"""Copying backbone weights for `init_from`, on any Keras backend."""

import keras
import numpy as np
import pytest

from plantkeras.errors import InputError
from plantkeras.models.factory import copy_backbone_weights


def build_model(*layer_names):
    x = inputs = keras.Input((3,))
    for name in (*layer_names, "logits"):
        x = keras.layers.Dense(3, name=name)(x)
    return keras.Model(inputs, x)


def test_copy_backbone_weights_matches_renamed_layers_in_graph_order():
    source, target = build_model("first_0", "second", None), build_model("first", "second", None)
    copy_backbone_weights(source, target, "")
    np.testing.assert_equal(target.get_weights()[:-2], source.get_weights()[:-2])
    assert not np.array_equal(target.get_weights()[-2], source.get_weights()[-2])


def test_copy_backbone_weights_rejects_a_layer_without_a_counterpart():
    with pytest.raises(InputError, match='"third"'):
        copy_backbone_weights(build_model("first_0", "second"), build_model("first", "second", "third"), "")
