"""Serialization as a LiteRT flatbuffer, with built-in operators only, which the plain runtime and phones support."""

import re
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from plantkeras.conversion.graph.nodes import Graph, Node, make_constant
from plantkeras.inference.litert_runtime import LITERT_IDENTIFIER

_RENAMED = {
    "Sigmoid": "LOGISTIC",
    "Select": "SELECT_V2",
    "Max": "REDUCE_MAX",
    "Min": "REDUCE_MIN",
    "Conv": "CONV_2D",
    "DepthwiseConv": "DEPTHWISE_CONV_2D",
    "Dense": "FULLY_CONNECTED",
    "MaxPool": "MAX_POOL_2D",
    "AvgPool": "AVERAGE_POOL_2D",
    "MatMul": "BATCH_MATMUL",
    "Concat": "CONCATENATION",
    "Slice": "STRIDED_SLICE",
}
"""The other operators have the same name in upper snake case."""
_DEFAULT_OPTIONS = {
    "Add": schema.AddOptionsT,
    "Sub": schema.SubOptionsT,
    "Mul": schema.MulOptionsT,
    "Div": schema.DivOptionsT,
    "MatMul": schema.BatchMatMulOptionsT,
    "Gelu": schema.GeluOptionsT,
}
_INT8_VERSIONS = {"Conv": 3, "MaxPool": 2, "Dequantize": 5}
_FLOAT_VERSIONS = {"Dense": 5, "ResizeBilinear": 3, "DepthwiseConv": 2}
"""The operator versions that introduced the options in use, where those are above 1."""


def serialize_litert(graph: Graph) -> bytes:
    """Return `graph` as a flatbuffer with the signature `serving_default`."""
    model = _Writer(graph).model
    builder = flatbuffers.Builder(sum(len(buffer.data) for buffer in model.buffers[1:]) + 2**20)
    builder.Finish(model.Pack(builder), file_identifier=LITERT_IDENTIFIER)
    return bytes(builder.Output())


class _Writer:
    """Builds `model`, in the flatbuffer object API, from a graph."""

    def __init__(self, graph: Graph) -> None:
        self._subgraph: Any = schema.SubGraphT(tensors=[], operators=[], name="main")
        # Buffer 0 is always empty.
        buffers = [schema.BufferT()]
        self.model: Any = schema.ModelT(version=3, operatorCodes=[], subgraphs=[self._subgraph], buffers=buffers)
        self._buffers: dict[bytes, int] = {}
        self._codes: dict[tuple[int, int], int] = {}
        self._tensors: dict[Node, int] = {}
        self._subgraph.inputs = [self._get_tensor(node) for node in graph.inputs.values()]
        for node in graph.sort_nodes():
            if node.inputs:
                self._write_node(node)
        self._subgraph.outputs = []
        for node in graph.outputs.values():
            if self._get_tensor(node) in (*self._subgraph.inputs, *self._subgraph.outputs):  # A tensor has one name.
                self._write_node(node := Node("Reshape", [node], node.shape, dtype=node.dtype))
            self._subgraph.outputs.append(self._get_tensor(node))
        inputs = list(map(self._name_tensor, graph.inputs, self._subgraph.inputs, strict=True))
        outputs = list(map(self._name_tensor, graph.outputs, self._subgraph.outputs, strict=True))
        self.model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "serving_default")]

    def _name_tensor(self, name: str, index: int) -> Any:
        """Name the tensor at `index`, and return its entry in the signature."""
        self._subgraph.tensors[index].name = name
        return schema.TensorMapT(name, index)

    def _get_tensor(self, node: Node) -> int:
        if node not in self._tensors:
            tensor = schema.TensorT(list(node.shape), getattr(schema.TensorType, node.dtype.upper()), hasRank=True)
            if node.value is not None:
                data = node.value.tobytes()
                tensor.buffer = self._buffers.setdefault(data, len(self.model.buffers))
                if tensor.buffer == len(self.model.buffers):
                    self.model.buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
            if node.quantization:
                scale, zero_point = node.quantization
                tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
            self._tensors[node] = len(self._subgraph.tensors)
            tensor.name = f"t{self._tensors[node]}"  # Converters to other formats need unique names.
            self._subgraph.tensors.append(tensor)
        return self._tensors[node]

    def _make_weights(self, value: np.ndarray, scales: np.ndarray | None) -> Node:
        """Return a constant for `value`, with `scales` along its first axis if it has an integer dtype."""
        node = make_constant(value)
        if scales is not None and value.dtype != np.float32:
            parameters = schema.QuantizationParametersT(scale=scales, zeroPoint=np.zeros(len(scales), np.int64))
            index = self._get_tensor(node)
            self._subgraph.tensors[index].quantization = parameters
        return node

    def _add(self, node: Node, *extra_inputs: Any, options: Any = None) -> None:
        """Append the operator of `node`. `extra_inputs` are further nodes, or lists of int32 parameters."""
        inputs = [each if isinstance(each, Node) else make_constant(np.int32(each)) for each in extra_inputs]
        inputs = [*node.inputs, *inputs]
        name = _RENAMED.get(node.operator) or re.sub(r"\B(?=[A-Z])", "_", node.operator).upper()
        code = getattr(schema.BuiltinOperator, name)
        versions = _INT8_VERSIONS if any(each.dtype == "int8" for each in inputs) else _FLOAT_VERSIONS
        version = versions.get(node.operator, 1)
        code_index = self._codes.setdefault((code, version), len(self._codes))
        if code_index == len(self.model.operatorCodes):
            self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), None, version, code))
        operator = schema.OperatorT(code_index, list(map(self._get_tensor, inputs)), [self._get_tensor(node)])
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self._subgraph.operators.append(operator)

    def _write_node(self, node: Node) -> None:
        attributes = node.attributes
        match node.operator:
            case "Conv" | "DepthwiseConv" | "Dense":
                self._write_linear(node)
            case "MaxPool" | "AvgPool":
                options = schema.Pool2DOptionsT(**_get_window(node))
                options.filterHeight, options.filterWidth = attributes["size"]
                self._add(node, options=options)
            case "Mean" | "Sum" | "Max" | "Min":
                self._add(node, attributes["axes"], options=schema.ReducerOptionsT(keepDims=True))
            case "LayerNorm":
                self._write_layer_norm(node)
            case "Softmax":
                self._add(node, options=schema.SoftmaxOptionsT(beta=1.0))
            case "ResizeBilinear":
                self._add(node, node.shape[1:3], options=schema.ResizeBilinearOptionsT(halfPixelCenters=True))
            case "Reshape":
                self._add(node, node.shape)
            case "Transpose" | "Pad" | "Tile":
                self._add(node, *attributes.values())
            case "Concat":
                self._add(node, options=schema.ConcatenationOptionsT(axis=attributes["axis"]))
            case "Slice":
                bounds = zip(*((each.start, each.stop, each.step) for each in attributes["ranges"]), strict=True)
                self._add(node, *bounds, options=schema.StridedSliceOptionsT())
            case "Gather":
                self._add(node, options=schema.GatherOptionsT(axis=attributes["axis"]))
            case operator:
                self._add(node, options=_DEFAULT_OPTIONS[operator]() if operator in _DEFAULT_OPTIONS else None)

    def _write_linear(self, node: Node) -> None:
        source, attributes = node.inputs[0], node.attributes
        kernel, scales = attributes["kernel"], attributes.get("kernel_scales")
        activation = getattr(schema.ActivationFunctionType, (attributes["activation"] or "None").upper())
        options: Any
        if node.operator == "Dense":
            options = schema.FullyConnectedOptionsT(keepNumDims=True)
        else:
            options_type = schema.Conv2DOptionsT if node.operator == "Conv" else schema.DepthwiseConv2DOptionsT
            options = options_type(**_get_window(node))
            options.dilationHFactor, options.dilationWFactor = attributes["dilations"]
        options.fusedActivationFunction = activation
        if node.operator == "DepthwiseConv":
            options.depthMultiplier = node.shape[3] // source.shape[3]
            kernel = kernel.transpose(2, 0, 1, 3)
        else:
            kernel = np.moveaxis(kernel, -1, 0)
        bias_scales = attributes["kernel_scales"] * source.quantization.scale if source.quantization else None
        weights = self._make_weights(kernel, scales)
        if weights.dtype != source.dtype:
            self._add(weights := Node("Dequantize", [weights], weights.shape))
        self._add(node, weights, self._make_weights(attributes["bias"], bias_scales), options=options)

    def _write_layer_norm(self, node: Node) -> None:
        """LiteRT has no layer normalization operator."""

        def write_step(operator: str, *inputs: Node) -> Node:
            shape = np.broadcast_shapes(*(each.shape for each in inputs))
            shape = (*shape[:-1], 1) if operator == "Mean" else shape
            self._write_node(step := Node(operator, list(inputs), shape, {"axes": [len(shape) - 1]}))
            return step

        (x,), attributes = node.inputs, node.attributes
        kernel, bias, epsilon = (make_constant(np.float32(attributes[key])) for key in ("kernel", "bias", "epsilon"))
        centered = write_step("Sub", x, write_step("Mean", x))
        variance = write_step("Add", write_step("Mean", write_step("Square", centered)), epsilon)
        scaled = write_step("Mul", write_step("Mul", centered, write_step("Rsqrt", variance)), kernel)
        self._tensors[node] = self._get_tensor(write_step("Add", scaled, bias))


def _get_window(node: Node) -> dict[str, int]:
    stride_height, stride_width = node.attributes["strides"]
    padding = getattr(schema.Padding, node.attributes["padding"])
    return {"padding": padding, "strideH": stride_height, "strideW": stride_width}
