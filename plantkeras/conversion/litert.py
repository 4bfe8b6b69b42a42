"""TensorFlow's LiteRT converter, for networks with operators that `exporters.graph` lacks. It takes seconds longer."""

import contextlib
import io
import warnings

import keras
import tensorflow as tf

from plantkeras.compat import convert_to_int8
from plantkeras.conversion.calibration_images import generate_calibration_inputs
from plantkeras.conversion.flatbuffer import set_signature_names
from plantkeras.conversion.tracing import freeze_weights, name_outputs
from plantkeras.recipes.recipe import LiteRTPrecision

# One 8-bit scale for all the pooled channels would round the small ones to zero.
# An 8-bit DIV fails at run time when its divisor, such as a small variance, rounds to zero.
FLOAT_OPERATORS = ["MEAN", "CONCATENATION", "RELU", "ADD", "MUL", "SQRT", "DIV"]


def convert_with_tensorflow(backbone: keras.Model, precision: LiteRTPrecision) -> bytes:
    """Return a flatbuffer of `backbone` at `precision`, with built-in operators only and uint8 inputs."""
    specs = {each.name: tf.TensorSpec((1, *each.shape[1:]), tf.uint8, each.name) for each in backbone.inputs}
    call_backbone = freeze_weights(backbone)
    function = tf.function(lambda *x: name_outputs(call_backbone(dict(zip(specs, x, strict=True)))), autograph=False)
    traced = function.get_concrete_function(*specs.values())
    # The newer converter would freeze the graph again, which takes longer than converting it.
    converter = tf.compat.v1.lite.TFLiteConverter(traced.graph.as_graph_def(), traced.inputs, traced.outputs)
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "int8":
        batches = generate_calibration_inputs(backbone.inputs)
        converter.representative_dataset = lambda: (list(batch.values()) for batch in batches)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        content = convert_to_int8(converter, FLOAT_OPERATORS) if precision == "int8" else bytes(converter.convert())
    return set_signature_names(content, list(specs), sorted(traced.structured_outputs))
