"""Serialization as ONNX, with standard operators only, in the forms that ONNX Runtime fuses and vectorizes."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper

from plantkeras.conversion.graph.nodes import BINARY_OPERATORS, REDUCTION_OPERATORS, UNARY_OPERATORS, Graph, Node

OPSET, IR_VERSION = 17, 8
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_SPATIAL_OPERATORS = ("Conv", "DepthwiseConv", "MaxPool", "AvgPool", "ResizeBilinear")
_LAYOUT_AGNOSTIC_OPERATORS = (
    *(*UNARY_OPERATORS, *BINARY_OPERATORS, *REDUCTION_OPERATORS),
    *("Select", "Cast", "Concat", "Pad", "Quantize", "Dequantize"),
)
_RENAMED = {
    "Maximum": "Max",
    "Minimum": "Min",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "Select": "Where",
    "AvgPool": "AveragePool",
}

type Operand = str | np.ndarray | np.generic
"""The name of a tensor, or a constant."""


def serialize_onnx(graph: Graph, metadata: Mapping[str, Any] | None = None) -> bytes:
    """Return `graph` as an ONNX file, with each value of `metadata` as JSON in its metadata properties."""
    writer = _Writer(graph)
    inputs, outputs = (
        [helper.make_tensor_value_info(name, _get_type(node.dtype), node.shape) for name, node in nodes.items()]
        for nodes in (graph.inputs, graph.outputs)
    )
    writer.model.graph.input.extend(inputs)
    writer.model.graph.output.extend(outputs)
    helper.set_model_props(writer.model, {key: json.dumps(value) for key, value in (metadata or {}).items()})
    return bytes(writer.model.SerializeToString())


def _get_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _get_uint8_parameters(node: Node) -> list[Operand]:
    """Return the scale and zero point of an int8 tensor as uint8, which the x86 kernels require."""
    quantization = node.get_quantization()
    return [np.float32(quantization.scale), np.uint8(quantization.zero_point + 128)]


class _Writer:
    """Builds `model` from a graph. Images stay channels-first from one convolution to the next."""

    def __init__(self, graph: Graph) -> None:
        opsets = [helper.make_opsetid("", OPSET)]
        self.model = helper.make_model(
            helper.make_graph([], "plantkeras", [], []), opset_imports=opsets, ir_version=IR_VERSION
        )
        self._constants: dict[tuple[Any, ...], str] = {}
        self._channels_first: set[Node] = set()
        self._tensors: dict[tuple[Node, bool], str] = {(node, False): name for name, node in graph.inputs.items()}
        for node in graph.sort_nodes():
            if node.operator == "Transpose" and node.attributes["axes"] == _TO_CHANNELS_FIRST:
                # Given a pair of transposes, ONNX Runtime would move the operators before them to channels-last.
                self._tensors[node, False] = self._get_tensor(node.inputs[0], is_channels_first=True)
            elif node.inputs:
                if is_channels_first := self._prefers_channels_first(node):
                    self._channels_first.add(node)
                inputs = [self._get_tensor(source, is_channels_first) for source in node.inputs]
                self._tensors[node, is_channels_first] = self._write_node(node, inputs)
        for name, node in graph.outputs.items():
            self.model.graph.node.append(helper.make_node("Identity", [self._get_tensor(node, False)], [name]))

    def _prefers_channels_first(self, node: Node) -> bool:
        # Scaling RGB is many times faster channels-first, where the innermost loop is not over 3 elements.
        is_image_cast = node.operator == "Cast" and node.inputs[0].dtype == "uint8" and len(node.shape) == 4
        return (
            is_image_cast
            or node.operator in _SPATIAL_OPERATORS
            or (
                node.operator in _LAYOUT_AGNOSTIC_OPERATORS
                and any(source in self._channels_first for source in node.inputs)
                and all(len(source.shape) == 4 or source.value is not None for source in node.inputs)
                and len(node.shape) == 4
            )
        )

    def _get_tensor(self, node: Node, is_channels_first: bool) -> str:
        if (value := node.value) is not None:
            is_transposed = is_channels_first and value.ndim
            return self._add_constant(
                np.array(value, ndmin=4).transpose(_TO_CHANNELS_FIRST) if is_transposed else value
            )
        if (node, is_channels_first) not in self._tensors:
            source = self._tensors[node, not is_channels_first]
            axes = _TO_CHANNELS_FIRST if is_channels_first else _TO_CHANNELS_LAST
            self._tensors[node, is_channels_first] = self._add("Transpose", source, perm=axes)
        return self._tensors[node, is_channels_first]

    def _add_constant(self, value: np.ndarray | np.generic) -> str:
        key = value.dtype, value.shape, value.tobytes()
        if key not in self._constants:
            self._constants[key] = name = f"c{len(self._constants)}"
            self.model.graph.initializer.add(
                name=name, data_type=_get_type(value.dtype.name), dims=value.shape, raw_data=key[2]
            )
        return self._constants[key]

    def _add(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        output = f"t{len(self.model.graph.node)}"
        self.model.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _write_node(self, node: Node, inputs: list[str]) -> str:
        x, attributes, add = inputs[0], node.attributes, self._add
        order = _TO_CHANNELS_FIRST if node in self._channels_first else list(range(len(node.shape)))
        match node.operator:
            case "Conv" | "DepthwiseConv":
                return self._write_convolution(node, x)
            case "Dense":
                return self._write_dense(node, x)
            case "MaxPool" | "AvgPool":
                return add(_RENAMED.get(node.operator, node.operator), x, **_get_window(node))
            case "Mean" | "Sum" | "Max" | "Min":
                return self._write_reduction(node, x, sorted(map(order.index, attributes["axes"])))
            case "LayerNorm":
                weights = attributes["kernel"], attributes["bias"]
                return add("LayerNormalization", x, *weights, epsilon=attributes["epsilon"])
            case "ResizeBilinear":
                return add("Resize", x, "", "", np.array(node.shape, np.int64)[order], mode="linear")
            case "Reshape":
                return add("Reshape", x, np.array(node.shape, np.int64))
            case "Transpose":
                return add("Transpose", x, perm=attributes["axes"])
            case "Concat":
                return add("Concat", *inputs, axis=order.index(attributes["axis"]))
            case "Pad":
                return add("Pad", x, attributes["paddings"][order].T.ravel().astype(np.int64))
            case "Tile":
                return add("Tile", x, attributes["multiples"].astype(np.int64))
            case "Slice":
                starts, stops, steps = np.array([(r.start, r.stop, r.step) for r in attributes["ranges"]], np.int64).T
                return add("Slice", x, starts, stops, np.array(order, np.int64), steps)
            case "Gather":
                return add("Gather", *inputs, axis=attributes["axis"])
            case "Cast":
                return add("Cast", x, to=_get_type(node.dtype))
            case "Quantize":
                return add("QuantizeLinear", x, *_get_uint8_parameters(node))
            case "Dequantize":
                return add("DequantizeLinear", x, *_get_uint8_parameters(node.inputs[0]))
        return self._write_elementwise(node.operator, *inputs)

    def _write_elementwise(self, operator: str | None, x: str, *others: str) -> str:
        add = self._add
        match operator:
            case None:
                return x
            case "Relu6":
                return add("Clip", x, np.float32(0), np.float32(6))
            case "HardSwish":
                return add("Mul", x, add("HardSigmoid", x, alpha=1 / 6, beta=0.5))
            case "Gelu":
                gate = add("Add", add("Erf", add("Div", x, np.float32(math.sqrt(2)))), np.float32(1))
                return add("Mul", add("Mul", x, gate), np.float32(0.5))
            case "Square":
                return add("Mul", x, x)
            case "Rsqrt":
                return add("Reciprocal", add("Sqrt", x))
        return add(_RENAMED.get(operator, operator), x, *others)

    def _write_reduction(self, node: Node, x: str, axes: list[int]) -> str:
        shape, is_float = node.inputs[0].shape, node.dtype == "float32"
        if node in self._channels_first:
            if axes == [2, 3] and node.operator in ("Mean", "Max") and is_float:
                return self._add("GlobalAveragePool" if node.operator == "Mean" else "GlobalMaxPool", x)
        elif node.operator in ("Mean", "Sum") and is_float and axes == [len(shape) - 2]:
            # Over tokens, a product with a row vector is several times faster than ONNX Runtime's reductions.
            weight = 1 / shape[-2] if node.operator == "Mean" else 1
            return self._add("MatMul", np.full((1, shape[-2]), weight, np.float32), x)
        if node.operator == "Sum":
            return self._add("ReduceSum", x, np.array(axes, np.int64))
        return self._add(f"Reduce{node.operator}", x, axes=axes)

    def _write_convolution(self, node: Node, x: str) -> str:
        source, attributes = node.inputs[0], node.attributes
        kernel = attributes["kernel"].transpose(3, 2, 0, 1)
        window = _get_window(node) | {"group": source.shape[3] // kernel.shape[1]}
        if node.quantization:  # Its range already clips as the activation does.
            weights = [kernel, attributes["kernel_scales"], np.zeros(len(kernel), np.int8)]
            input_parameters, parameters = map(_get_uint8_parameters, (source, node))
            return self._add("QLinearConv", x, *input_parameters, *weights, *parameters, attributes["bias"], **window)
        kernel = self._dequantize_kernel(kernel, attributes.get("kernel_scales"))
        x = self._add("Conv", x, kernel, attributes["bias"], **window)
        return self._write_elementwise(attributes["activation"], x)

    def _write_dense(self, node: Node, x: str) -> str:
        attributes = node.attributes
        x = self._add("MatMul", x, self._dequantize_kernel(attributes["kernel"], attributes.get("kernel_scales")))
        return self._write_elementwise(attributes["activation"], self._add("Add", x, attributes["bias"]))

    def _dequantize_kernel(self, kernel: np.ndarray, scales: Any) -> Operand:
        """Return `kernel` in float32. Unlike DequantizeLinear, these two operators are folded into a constant."""
        if kernel.dtype != np.int8:
            return kernel
        scales = scales.reshape(-1, 1, 1, 1) if kernel.ndim == 4 else scales
        return self._add("Mul", self._add("Cast", kernel, to=_get_type("float32")), scales)


def _get_window(node: Node) -> dict[str, Any]:
    """Return the attributes of a convolution or pooling, with TensorFlow's padding made explicit."""
    attributes = node.attributes
    size, strides = np.array(attributes["size"]), attributes["strides"]
    extent = (size - 1) * attributes.get("dilations", 1) + 1
    total = np.maximum((np.array(node.shape[1:3]) - 1) * strides + extent - node.inputs[0].shape[1:3], 0)
    window = {"kernel_shape": size.tolist(), "strides": strides, "pads": np.r_[total // 2, total - total // 2].tolist()}
    return window | {name: attributes[name] for name in ["dilations"] if name in attributes}
