"""Guided backpropagation (Springenberg et al. 2015) and deconvolution (Zeiler and Fergus 2014).

Both backpropagate a class score to the pixels, and pass only positive gradients through each rectifier.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from numpy.typing import NDArray

from plantkeras.compat import flatten_layers
from plantkeras.explainability.grad_cam import build_submodel, make_batch
from plantkeras.images.codec import RGBImage
from plantkeras.layers import LearnedELU

type Activation = Callable[[Any], Any]

# Gates such as sigmoid and softmax are not rectifiers, and keep their true gradients.
_RECTIFIERS = [keras.activations.get(name) for name in ("relu", "relu6", "elu", "gelu", "silu", "hard_silu")]
_RECTIFIER_LAYERS = (layers.ReLU, layers.LeakyReLU, layers.PReLU, layers.ELU, LearnedELU)


class GuidedBackprop:
    """Computes pixel-level saliency maps.

    Args:
        model: A flat model with a `logits` layer.
        guided: True multiplies each gradient by the rectifier's slope. False ignores the slope, which is deconvolution.

    Attributes:
        suits_architecture: Whether the maps resemble the image. Deconvolution takes positions only from max pooling,
            and a transformer's gradients are noisy.
    """

    def __init__(self, model: keras.Model, *, guided: bool) -> None:
        self._model = build_submodel(model, model.get_layer("logits").output)
        self._rule = _apply_guided_rule if guided else _apply_deconvolution_rule
        types = {type(layer) for layer in flatten_layers(model)}
        self.suits_architecture = layers.MaxPooling2D in types or (guided and layers.LayerNormalization not in types)

    def __call__(self, inputs: Mapping[str, RGBImage], logit_weights: NDArray[np.float32]) -> NDArray[np.floating]:
        """Return the gradients of a weighted sum of the logits, shape (height, width, 3), summed over `inputs`."""
        gradients = self._compute_gradients(make_batch(inputs), tf.constant(logit_weights))
        return np.sum(tf.nest.flatten(gradients), axis=0)[0]

    @tf.function(autograph=False)
    def _compute_gradients(self, inputs: Any, logit_weights: Any) -> Any:
        with _override_rectifiers(self._model, self._rule), tf.GradientTape() as tape:
            tape.watch(inputs)
            score = tf.reduce_sum(self._model(inputs, training=False) * logit_weights)
        return tape.gradient(score, inputs)


@contextmanager
def _override_rectifiers(model: keras.Model, rule: Callable[[Activation, Any], Any]) -> Iterator[None]:
    """Wrap every rectifier of `model` in `rule`, including those fused into a layer or nested in a block."""
    with ExitStack() as stack:
        for layer in flatten_layers(model):
            attribute = "call" if isinstance(layer, _RECTIFIER_LAYERS) else "activation"
            function: Any = getattr(layer, attribute, None)
            if attribute == "call" or function in _RECTIFIERS:
                stack.callback(setattr, layer, attribute, function)
                setattr(layer, attribute, partial(rule, function))
        yield


def _apply_guided_rule(rectifier: Activation, x: Any) -> Any:
    # GELU and hard-swish have regions of negative slope, which would make the gradient negative again.
    return _clip_negative_gradients(rectifier(_clip_negative_gradients(x)))


def _apply_deconvolution_rule(rectifier: Activation, x: Any) -> Any:
    # The second term is zero in the forward pass, and carries the whole gradient in the backward pass.
    return tf.stop_gradient(rectifier(x)) + _clip_negative_gradients(x - tf.stop_gradient(x))


@tf.custom_gradient
def _clip_negative_gradients(x: Any) -> Any:
    return tf.identity(x), tf.nn.relu
