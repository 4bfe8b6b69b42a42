"""Serialization, mixed precision and argument validation of the papers' layers."""

import keras
import numpy as np
import pytest
from keras import ops

from plantkeras import layers
from plantkeras.errors import InputError

SHAPE = (2, 5, 6, 3)
CASES = {
    "conv": (layers.DropConnectConv2D, {"filters": 4, "kernel_size": 5, "rate": 0.3, "seed": 1}, 4),
    "dense": (layers.DropConnectDense, {"units": 7, "rate": 0.3}, 7),
    "elu": (layers.LearnedELU, {"initial_alpha": 0.5}, 3),
    "grey": (layers.Grey, {}, 3),
    "lrn": (layers.LocalResponseNormalization, {"size": 3, "alpha": 0.5, "beta": 0.6, "k": 1.5}, 3),
    "matrix": (layers.KernelMatrix, {"n": 2, "filters": 4, "kernel_size": 1, "rate": 0.2}, 4),
    "plain": (layers.KernelMatrix, {"n": 2, "filters": 4, "plain": True}, 4),
}
parametrize_layers = pytest.mark.parametrize(("layer_class", "arguments", "channels"), CASES.values(), ids=CASES)
X = np.random.default_rng(0).normal(size=SHAPE).astype("float32")


@parametrize_layers
def test_layer_survives_save_and_load(layer_class, arguments, channels, tmp_path):
    inputs = keras.Input(SHAPE[1:])
    model = keras.Model(inputs, layer_class(**arguments)(inputs))
    model(X, training=True)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert arguments.items() <= loaded.layers[-1].get_config().items()
    assert loaded.output_shape[1:] == loaded(X).shape[1:] == (*SHAPE[1:-1], channels)
    np.testing.assert_array_equal(loaded(X), model(X))


@parametrize_layers
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_mixed_precision_matches_float32(layer_class, arguments, channels, dtype):
    reference, mixed = layer_class(**arguments), layer_class(**arguments, dtype=f"mixed_{dtype}")
    expected = reference(X)
    mixed(X)
    mixed.set_weights(reference.get_weights())
    np.testing.assert_allclose(ops.cast(mixed(X), "float32"), expected, atol=0.06)
    assert ops.dtype(mixed(X, training=True)) == dtype


@pytest.mark.parametrize(
    ("create_layer", "advice"),
    [
        (lambda: layers.DropConnectDense(4, rate=1.0), "less than 1"),
        (lambda: layers.DropConnectConv2D(4, rate=-0.1), "at least 0"),
        (lambda: layers.KernelMatrix(rate=float("nan")), "at least 0"),
        (lambda: layers.KernelMatrix(n=0), "1 or more"),
        (lambda: layers.LocalResponseNormalization(size=4), "odd"),
        (lambda: layers.LocalResponseNormalization(k=0), "positive"),
    ],
)
def test_invalid_layer_argument_error_states_valid_range(create_layer, advice):
    with pytest.raises(InputError, match=advice):
        create_layer()
