"""Conversion of a backbone and its head to the files that ship."""

import json
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from plantkeras.conversion.calibration_images import generate_calibration_inputs
from plantkeras.conversion.graph.from_tensorflow import translate_function
from plantkeras.conversion.graph.fusion import fuse_operators
from plantkeras.conversion.graph.nodes import Graph, Node, concatenate_graphs, make_constant
from plantkeras.conversion.graph.quantization import compress_kernels, quantize_convolutions
from plantkeras.conversion.graph.to_litert import serialize_litert
from plantkeras.conversion.graph.to_onnx import serialize_onnx
from plantkeras.conversion.quantization import quantize_weights
from plantkeras.conversion.tracing import call_with_named_inputs
from plantkeras.inference.onnx_runtime import ONNXModel
from plantkeras.predictions import MODEL_FORMAT
from plantkeras.recipes.recipe import LiteRTPrecision

LEADING_OUTPUTS = ("probabilities", "status")
"""These and `metadata` come first, for callers that read outputs by index."""

type ConvertedBackbone = Graph


@dataclass(frozen=True)
class ConvertedModel:
    """A `graph` from images to predictions, and the `metadata` that describes them."""

    graph: Graph
    metadata: Mapping[str, Any]

    def to_litert(self) -> bytes:
        """Return the content of model.tflite."""
        return serialize_litert(self._add_metadata_output())

    def to_onnx(self) -> bytes:
        """Return the content of model.onnx."""
        return serialize_onnx(self._add_metadata_output(), self.metadata)

    def _add_metadata_output(self) -> Graph:
        """LiteRT's Python interpreter cannot read a file's metadata, so ours is a constant output."""
        encoded = make_constant(np.frombuffer(json.dumps(self.metadata).encode(), np.uint8)[np.newaxis])
        leading = {name: self.graph.outputs[name] for name in LEADING_OUTPUTS}
        return Graph(self.graph.inputs, {**leading, "metadata": encoded, **self.graph.outputs})


def convert_backbone(model: keras.Model, precision: LiteRTPrecision) -> ConvertedBackbone:
    """Return the graph of `model` at `precision`, from uint8 (1, height, width, 3) inputs to its dict of outputs.

    Raises:
        UnsupportedOperatorError: If a layer of `model` has no translation.
    """
    if precision == "float32":
        return _translate_model(model, "uint8", {})
    rounded_values = {
        id(weight.value): quantized * scales
        for weight, quantized, scales in quantize_weights(model)
        if precision == "int8-weights" or weight.ndim < 4  # `quantize_convolutions` has its own scales.
    }
    graph = _translate_model(model, "uint8", rounded_values)
    if precision == "int8":
        quantize_convolutions(graph, generate_calibration_inputs(model.inputs))
    compress_kernels(graph)
    return graph


def select_outputs(backbone: ConvertedBackbone, names: Container[str]) -> ConvertedBackbone:
    """Return `backbone` without the operators that the outputs `names` do not need."""
    return Graph(backbone.inputs, {name: node for name, node in backbone.outputs.items() if name in names})


def load_converted_backbone(backbone: ConvertedBackbone) -> ONNXModel:
    """Return `backbone` in the runtime that scores its run."""
    return ONNXModel(serialize_onnx(backbone))


def attach_head(backbone: ConvertedBackbone, head: keras.Model, metadata: Mapping[str, Any]) -> ConvertedModel:
    """Return `backbone` followed by the float32 `head`, whose inputs are named after outputs of `backbone`.

    The files compute the same embeddings as `backbone` does alone. The format number is added to `metadata`.
    """
    graph = concatenate_graphs(backbone, _translate_model(head, "float32", {}))
    return ConvertedModel(graph, {"format": MODEL_FORMAT, **metadata})


def _translate_model(model: keras.Model, dtype: str, variable_values: Mapping[int, np.ndarray]) -> Graph:
    """Return the fused graph of `model`, for inputs of `dtype` and a batch size of 1."""
    inputs = {tensor.name: Node("Input", [], (1, *tensor.shape[1:]), dtype=dtype) for tensor in model.inputs}

    def call_model(*tensors: Any) -> Any:
        return call_with_named_inputs(model, dict(zip(inputs, tensors, strict=True)))

    graph = Graph(inputs, dict(translate_function(call_model, list(inputs.values()), variable_values)))
    fuse_operators(graph)
    return graph
