"""`KERAS_BACKEND=jax python -m reproduce.devices`: compare each layer and backbone on a GPU with the CPU.

The weights are random, and the arithmetic is float32. An error is ‖GPU − CPU‖ / ‖CPU‖. The exit code is 1 if any
exceeds `TOLERANCE`.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import keras
import numpy as np
from jax.flatten_util import ravel_pytree

from plantkeras import layers
from plantkeras.models.factory import build_network, extract_backbone
from plantkeras.recipes import load_recipe

TOLERANCE = 1e-3
LAYERS: list[Callable[[], keras.Layer]] = [
    partial(layers.DropConnectConv2D, 16),
    partial(layers.DropConnectDense, 16),
    layers.Grey,
    partial(layers.KernelMatrix, 3, 16),
    layers.LearnedELU,
    partial(layers.LocalResponseNormalization, alpha=1.0),
    layers.SignedSquareRoot,
]
RECIPES = "fast", "accurate", "apple", "mbcnn-ckm3", "m-alexnet-v1", "m-googlenet-v1"


def measure_layer_errors(device: Any) -> Iterator[tuple[str, float]]:
    """Yield the name and error of each of `LAYERS` in training mode: of its output, and then of its gradients."""
    inputs = np.random.default_rng(0).normal(size=(4, 12, 12, 3)).astype(np.float32)
    for create_layer in LAYERS:
        layer = create_layer()
        layer(inputs)

        def compute_gradients(trainable: Any, x: Any, others: Any, layer: keras.Layer = layer) -> Any:
            return jax.grad(lambda w, x: jax.numpy.sin(_call_layer(layer, True, w, x, others)).sum(), (0, 1))(
                trainable, x
            )

        yield f"{type(layer).__name__} output", _measure_error(partial(_call_layer, layer, True), layer, inputs, device)
        yield f"{type(layer).__name__} gradients", _measure_error(compute_gradients, layer, inputs, device)


def measure_backbone_error(recipe_name: str, device: Any) -> float:
    """Return the error of the outputs of the backbone of `recipe_name`, which include its pooling layers."""
    backbone = extract_backbone(build_network(load_recipe(recipe_name, {"pretrained": False}), 4))
    images = np.random.default_rng(0).uniform(0, 255, (2, *backbone.input_shape[1:])).astype(np.float32)
    return _measure_error(partial(_call_layer, backbone, False), backbone, images, device)


def _call_layer(layer: keras.Layer, training: bool, trainable: Any, inputs: Any, non_trainable: Any) -> Any:
    options = {"training": training} if layer.non_trainable_variables or layer.name.startswith("local") else {}
    return layer.stateless_call(trainable, non_trainable, inputs, **options)[0]


def _measure_error(function: Callable[..., Any], layer: keras.Layer, inputs: Any, device: Any) -> float:
    trainable, others = (
        [np.asarray(each) for each in group] for group in (layer.trainable_variables, layer.non_trainable_variables)
    )
    with jax.default_matmul_precision("highest"):
        expected, actual = (
            np.asarray(
                ravel_pytree(jax.jit(function)(*jax.device_put((trainable, inputs, others), each)))[0], np.float64
            )
            for each in (jax.devices("cpu")[0], device)
        )
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def main() -> int:
    device = jax.devices("gpu")[0]
    errors = dict(measure_layer_errors(device)) | {name: measure_backbone_error(name, device) for name in RECIPES}
    print(device.device_kind, *(f"{name}: {error:.1e}" for name, error in errors.items()), sep="\n")
    return not all(error <= TOLERANCE for error in errors.values())


if __name__ == "__main__":
    sys.exit(main())
