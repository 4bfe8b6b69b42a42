"""Conversion of a backbone and its head to the files that ship."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from plantkeras.conversion.calibration_images import generate_calibration_inputs
from plantkeras.conversion.flatbuffer import concatenate_flatbuffers
from plantkeras.conversion.graph.from_tensorflow import UnsupportedOperatorError, translate_function
from plantkeras.conversion.graph.fusion import fuse_operators
from plantkeras.conversion.graph.nodes import Graph, concatenate_graphs, make_constant
from plantkeras.conversion.graph.quantization import quantize_convolutions, quantize_kernels
from plantkeras.conversion.graph.to_litert import serialize_litert
from plantkeras.conversion.graph.to_onnx import serialize_onnx
from plantkeras.conversion.litert import convert_with_tensorflow
from plantkeras.conversion.tracing import call_with_named_inputs, name_outputs
from plantkeras.inference.litert_runtime import LiteRTModel
from plantkeras.inference.onnx_runtime import ONNXModel
from plantkeras.predictions import MODEL_FORMAT
from plantkeras.recipes.recipe import LiteRTPrecision
from plantkeras.utils.console import log_info

LEADING_OUTPUTS = ("probabilities", "status")
"""These and `metadata` come first, for callers that read outputs by index."""

type ConvertedBackbone = Graph | bytes
"""A graph, or a LiteRT flatbuffer from TensorFlow's converter if the graph would need an operator that it lacks."""


@dataclass(frozen=True)
class ConvertedModel:
    """A `backbone` followed by a `head`. Its files compute the same embeddings as the backbone does alone."""

    backbone: ConvertedBackbone
    head: Graph
    metadata: Mapping[str, Any]

    def to_litert(self) -> bytes:
        """Return the content of model.tflite."""
        if isinstance(self.backbone, bytes):
            return concatenate_flatbuffers(self.backbone, serialize_litert(self.head))
        return serialize_litert(concatenate_graphs(self.backbone, self.head))

    def to_onnx(self) -> bytes | None:
        """Return the content of model.onnx, or None if the backbone is a flatbuffer."""
        if isinstance(self.backbone, bytes):
            return None
        return serialize_onnx(concatenate_graphs(self.backbone, self.head), self.metadata)


def convert_backbone(backbone: keras.Model, precision: LiteRTPrecision) -> ConvertedBackbone:
    """Return `backbone` at `precision`, from uint8 (1, height, width, 3) inputs to the outputs of `name_outputs`."""
    try:
        graph = _translate_model(backbone, tf.uint8)
    except UnsupportedOperatorError as error:
        log_info(f"Converting with TensorFlow and running with LiteRT, which is slower, because of {error}.")
        return convert_with_tensorflow(backbone, precision)
    if precision == "int8":
        quantize_convolutions(graph, generate_calibration_inputs(backbone.inputs))
    if precision != "float32":
        quantize_kernels(graph)
    return graph


def load_converted_backbone(backbone: ConvertedBackbone) -> ONNXModel | LiteRTModel:
    """Return `backbone` in the runtime that scores its run."""
    return LiteRTModel(backbone) if isinstance(backbone, bytes) else ONNXModel(serialize_onnx(backbone))


def attach_head(backbone: ConvertedBackbone, head: keras.Model, description: Mapping[str, Any]) -> ConvertedModel:
    """Return `backbone` followed by the float32 `head`, whose inputs are named after outputs of `backbone`.

    The model has the outputs of `head`, a dict, and `metadata`, which holds the format and `description`.
    """
    graph, metadata = _translate_model(head, tf.float32), {"format": MODEL_FORMAT, **description}
    # LiteRT's Python interpreter cannot read a file's metadata, so ours is a constant output.
    encoded = make_constant(np.frombuffer(json.dumps(metadata).encode(), np.uint8)[np.newaxis])
    outputs = {name: graph.outputs[name] for name in LEADING_OUTPUTS} | {"metadata": encoded} | dict(graph.outputs)
    return ConvertedModel(backbone, Graph(graph.inputs, outputs), metadata)


def _translate_model(model: keras.Model, dtype: tf.DType) -> Graph:
    """Return the fused graph of `model`, for inputs of `dtype` and a batch size of 1."""
    specs = {tensor.name: tf.TensorSpec((1, *tensor.shape[1:]), dtype, tensor.name) for tensor in model.inputs}

    @tf.function(autograph=False)
    def call_model(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        return name_outputs(call_with_named_inputs(model, dict(zip(specs, tensors, strict=True))))

    graph = translate_function(call_model.get_concrete_function(*specs.values()))
    fuse_operators(graph)
    return graph
