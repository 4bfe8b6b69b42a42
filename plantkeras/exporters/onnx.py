"""Conversion to ONNX from model.tflite, for runs without model.onnx. Keras's own ONNX export does not load."""

import json
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import tf2onnx
from tf2onnx.graph import Graph, Node
from tf2onnx.handler import tfl_op

from plantkeras.conversion.flatbuffer import disable_activation_quantization
from plantkeras.conversion.graph.to_onnx import OPSET
from plantkeras.predictions import MODEL_FORMAT


def convert_to_onnx(litert: bytes, classes: Sequence[str]) -> bytes:
    """Return the flatbuffer `litert` as ONNX, with the same inputs and outputs, and `classes` in `metadata_props`."""
    with TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        source = Path(directory, "plantkeras.tflite")
        # LiteRT quantizes activations with a scale for each token. tf2onnx would use one for the whole tensor.
        source.write_bytes(disable_activation_quantization(litert))
        model, _ = tf2onnx.convert.from_tflite(str(source), opset=OPSET)
    onnx.helper.set_model_props(model, {"format": str(MODEL_FORMAT), "classes": json.dumps(list(classes))})
    model.graph.doc_string = ""  # It names the temporary file.
    return bytes(model.SerializeToString())


@tfl_op("TFL_GELU")
class _Gelu:
    """The GELU handler that tf2onnx lacks: x · (1 + erf(x / √2)) / 2."""

    @classmethod
    def version_9(cls, graph: Graph, node: Node, **_: Any) -> None:
        def add_constant(value: float) -> str:
            return str(graph.make_const(tf2onnx.utils.make_name("gelu"), np.array(value, np.float32)).output[0])

        def add_node(operator: str, *inputs: str) -> str:
            return str(graph.make_node(operator, list(inputs)).output[0])

        (x,) = node.input
        gate = add_node("Add", add_node("Erf", add_node("Div", x, add_constant(math.sqrt(2)))), add_constant(1))
        node.type = "Mul"
        node.attr.clear()
        graph.replace_inputs(node, [add_node("Mul", x, gate), add_constant(0.5)])
