"""SavedModel export: serving signatures from encoded images to class names, which need only TensorFlow."""

import math
from pathlib import Path

import keras
import tensorflow as tf

from plantkeras.conversion.tracing import freeze_weights
from plantkeras.exporters.graph_decoding import decode_and_resize
from plantkeras.images.preprocessing import IMAGE_INPUT, SEGMENTED_INPUT
from plantkeras.predictions import STATUSES
from plantkeras.utils.files import write_atomically

BYTES_INPUTS = {IMAGE_INPUT: "image_bytes", SEGMENTED_INPUT: "segmented_bytes"}
MAX_CONSTANT_SIZE = 2**14
"""Larger weights are saved as variables. Each variable adds a fixed time to saving, and a constant a time per byte."""


def write_saved_model(model: keras.Model, directory: Path, *, int8: bool = False) -> None:
    """Write `model`, which ends in a `Verdict`, as a SavedModel in `directory`. `int8` quantizes its weights.

    `serving_default` takes JPEG or PNG files, shape (batch,), and `pixels` takes uint8 (batch, height, width, 3).
    Both return `label`, `confidence`, `probabilities`, `status` and, from format 2, `ood_score`.
    They also return any other output of `model`, and those that its heads name.
    `classes` and `class_names` list the classes.
    """
    shape = model.inputs[0].shape[1:3]
    names = [tensor.name for tensor in model.inputs]
    verdict = model.get_layer("verdict")
    classes = [name.encode(errors="replace") for name in verdict.classes]
    # Only constants can be stored in int8.
    call_model = freeze_weights(model, int8=int8, max_size=math.inf if int8 else MAX_CONSTANT_SIZE)

    @tf.function(autograph=False)
    def predict_pixels(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = call_model(inputs)
        named = {
            "status": tf.gather(STATUSES, outputs["status"]),
            "label": tf.gather(classes, tf.argmax(outputs["probabilities"], axis=1)),
            "confidence": tf.reduce_max(outputs["probabilities"], axis=1),
        }
        for head in verdict.heads:
            named |= head.name_outputs(outputs)
        return outputs | named

    pixels_signature = predict_pixels.get_concrete_function(
        **{name: tf.TensorSpec((None, *shape, 3), tf.uint8, name) for name in names}
    )

    @tf.function(autograph=False)
    def predict_bytes(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        def decode_batch(batch: tf.Tensor) -> tf.Tensor:
            return tf.map_fn(lambda data: decode_and_resize(data, shape), batch, fn_output_signature=tf.uint8)

        return pixels_signature(**{name: decode_batch(inputs[BYTES_INPUTS[name]]) for name in names})

    @tf.function(input_signature=[tf.TensorSpec((None,), tf.int32, "unused")], autograph=False)
    def get_class_names(unused: tf.Tensor) -> dict[str, tf.Tensor]:
        """Repeat the classes: TensorFlow Serving's REST API requires an input, and an output for each of its rows."""
        return {"classes": tf.tile([classes], [tf.size(unused), 1])}

    bytes_specs = {BYTES_INPUTS[name]: tf.TensorSpec((None,), tf.string, BYTES_INPUTS[name]) for name in names}
    signatures = {
        "serving_default": predict_bytes.get_concrete_function(**bytes_specs),
        "pixels": pixels_signature,
        "classes": tf.function(lambda: {"classes": tf.constant(classes)}, autograph=False).get_concrete_function(),
        "class_names": get_class_names.get_concrete_function(),
    }
    module = tf.Module()
    module.weights = list(pixels_signature.variables)
    with write_atomically(directory) as temporary:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(temporary), signatures, options)
