"""Edits to LiteRT flatbuffers: signature names, graph concatenation and weight quantization."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from plantkeras.conversion.quantization import MIN_QUANTIZED_SIZE, quantize_per_channel

_OPERATORS, _TYPES = schema.BuiltinOperator, schema.TensorType


def set_signature_names(content: bytes, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
    """Return the flatbuffer `content` with its tensors and signature named `inputs` and `outputs`, in order."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    for index, name in zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True):
        graph.tensors[index].name = name
    return pack_model(model)


def concatenate_flatbuffers(backbone: bytes, head: bytes) -> bytes:
    """Return one flatbuffer in which each input of `head` reads the output of `backbone` that has its name."""
    model, head_model = (schema.ModelT.InitFromPackedBuf(content) for content in (backbone, head))
    (graph,), (head_graph,) = model.subgraphs, head_model.subgraphs
    backbone_outputs = {graph.tensors[index].name: index for index in graph.outputs}

    index_map = {index: backbone_outputs[head_graph.tensors[index].name] for index in head_graph.inputs}
    for index, tensor in enumerate(head_graph.tensors):
        if index not in index_map:
            index_map[index] = len(graph.tensors)
            tensor.buffer += len(model.buffers)
            graph.tensors.append(tensor)
    for operator in head_graph.operators:
        operator.opcodeIndex += len(model.operatorCodes)
        operator.inputs = [index_map[index] for index in operator.inputs]
        operator.outputs = [index_map[index] for index in operator.outputs]
    graph.operators = [*graph.operators, *head_graph.operators]
    graph.outputs = [index_map[index] for index in head_graph.outputs]
    model.buffers += head_model.buffers
    model.operatorCodes += head_model.operatorCodes
    return pack_model(model)


def quantize_weights(content: bytes) -> bytes:
    """Return the flatbuffer `content` with its large float kernels in int8. The runtime dequantizes them on load."""
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    kernels = {
        operator.inputs[1]
        for operator in graph.operators
        if model.operatorCodes[operator.opcodeIndex].builtinCode in (_OPERATORS.CONV_2D, _OPERATORS.FULLY_CONNECTED)
    }
    num_classes = graph.tensors[graph.outputs[0]].shape[-1]
    for index in sorted(kernels):
        kernel = graph.tensors[index]
        data = model.buffers[kernel.buffer].data
        # The logits kernel has the embedding normalization folded into it, so its range is too wide for int8.
        is_eligible = np.prod(kernel.shape) >= MIN_QUANTIZED_SIZE and tuple(kernel.shape[:-1]) != (num_classes,)
        if is_eligible and kernel.type == _TYPES.FLOAT32 and data is not None:
            quantized, scales = quantize_per_channel(data.view(np.float32).reshape(kernel.shape), axis=0)
            _insert_dequantize(model, len(graph.tensors), index)
            parameters = schema.QuantizationParametersT(scale=scales.ravel(), zeroPoint=np.zeros(scales.size, np.int64))
            graph.tensors.append(schema.TensorT(kernel.shape, _TYPES.INT8, len(model.buffers), quantization=parameters))
            model.buffers.append(schema.BufferT(quantized.view(np.uint8).ravel()))
            kernel.buffer = 0  # Buffer 0 is always empty.
    # Equal tensors share a buffer, so a buffer is cleared only when nothing refers to it.
    for unused in set(range(len(model.buffers))) - {each.buffer for each in [*graph.tensors, *(model.metadata or [])]}:
        model.buffers[unused].data = None
    return pack_model(model)


def disable_activation_quantization(content: bytes) -> bytes:
    """Return the flatbuffer `content` without dynamic quantization of the inputs of its dense layers."""
    model = schema.ModelT.InitFromPackedBuf(content)
    for operator in model.subgraphs[0].operators:
        if isinstance(operator.builtinOptions, schema.FullyConnectedOptionsT):
            operator.builtinOptions.asymmetricQuantizeInputs = False
    return pack_model(model)


def _insert_dequantize(model: Any, int8_index: int, float_index: int) -> None:
    """Prepend a DEQUANTIZE operator from the tensor at `int8_index` to the tensor at `float_index`."""
    model.subgraphs[0].operators.insert(0, schema.OperatorT(len(model.operatorCodes), [int8_index], [float_index]))
    model.operatorCodes.append(schema.OperatorCodeT(_OPERATORS.DEQUANTIZE, None, 5, _OPERATORS.DEQUANTIZE))


def pack_model(model: Any) -> bytes:
    """Serialize `model` with short tensor names and one signature."""
    graph = model.subgraphs[0]
    # The converter's names are long, and may repeat after concatenation. ONNX needs them unique.
    for index in set(range(len(graph.tensors))) - {*graph.inputs, *graph.outputs}:
        graph.tensors[index].name = f"t{index}"

    inputs = [schema.TensorMapT(graph.tensors[index].name, index) for index in graph.inputs]
    outputs = [schema.TensorMapT(graph.tensors[index].name, index) for index in graph.outputs]
    model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "serving_default")]
    builder = flatbuffers.Builder(sum(len(b.data) for b in model.buffers if b.data is not None) + 2**20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
