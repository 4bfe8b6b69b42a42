"""Translation of a traced TensorFlow function, with constant folding."""

import inspect
import math
import string
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from plantkeras.conversion.graph.lowering import LOWERINGS
from plantkeras.conversion.graph.nodes import (
    BINARY_OPERATORS,
    REDUCTION_OPERATORS,
    UNARY_OPERATORS,
    Node,
    make_constant,
    make_reshape,
    make_transpose,
)
from plantkeras.errors import InputError

type Translator = Callable[..., Node | list[Node]]
"""Takes an operation and a node for each of its inputs, and returns a node for each of its outputs."""

_RENAMED = {"AddV2": "Add", "BiasAdd": "Add", "RealDiv": "Div", "SelectV2": "Select", "ConcatV2": "Concat"}
_TRANSLATORS: dict[str, Translator] = {}


class UnsupportedOperatorError(InputError):
    """The network has an operator, or a use of one, that the intermediate representation lacks."""

    def __init__(self, operator: str) -> None:
        super().__init__(
            f"the network cannot be converted to ONNX and LiteRT, because {operator} is not supported. "
            "Replace the layer that uses it. A recurrent layer needs unroll=True."
        )


def translate_function(
    function: Callable[..., Any], inputs: Sequence[Node], variable_values: Mapping[int, np.ndarray]
) -> Any:
    """Trace `function` on a tensor for each of `inputs`, and return its result with a node in place of each tensor.

    Variables become constants. `variable_values` replaces the values of some, by the `id` of the `tf.Variable`.
    """
    specs = [tf.TensorSpec(node.shape, node.dtype) for node in inputs]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    variables = {id(variable.handle): variable for variable in traced.variables}
    nodes = {tensor.name: node for tensor, node in zip(traced.inputs, inputs, strict=False)}  # Captures follow them.
    for external, internal in traced.graph.captures:
        source = variables.get(id(external), external)
        nodes[internal.name] = make_constant(variable_values.get(id(source), source))
    for operation in traced.graph.get_operations():
        if operation.outputs and operation.type != "Placeholder":
            results = _translate_operation(operation, [nodes[tensor.name] for tensor in operation.inputs])
            nodes |= {tensor.name: node for tensor, node in zip(operation.outputs, results, strict=False)}
    return tf.nest.pack_sequence_as(traced.structured_outputs, [nodes[tensor.name] for tensor in traced.outputs])


def _translate_operation(operation: tf.Operation, inputs: list[Node]) -> list[Node]:
    if operation.type == "Const":
        return [make_constant(tf.make_ndarray(operation.get_attr("value")))]
    if operation.type in ("Identity", "IdentityN", "StopGradient", "ReadVariableOp", "EnsureShape"):
        return inputs
    if operation.type == "Shape":
        return [make_constant(np.array(inputs[0].shape, operation.outputs[0].dtype.name))]
    _require(operation, not operation.op_def.is_stateful and "Call" not in operation.type)
    _require(operation, operation.outputs[0].dtype != tf.variant)  # A list of tensors, as a loop has.
    if all(node.value is not None for node in inputs):
        return list(map(make_constant, _evaluate_operation(operation, [node.value for node in inputs])))
    _require(operation, operation.type in _TRANSLATORS and operation.outputs[0].shape.is_fully_defined())
    _require(operation, "data_format" not in operation.node_def.attr or operation.get_attr("data_format") == b"NHWC")
    result = _TRANSLATORS[operation.type](operation, *inputs)
    return result if isinstance(result, list) else [result]


def _evaluate_operation(operation: tf.Operation, values: Sequence[Any]) -> list[Any]:
    """Run `operation` eagerly on `values`, and return its outputs as arrays."""
    function, remaining, arguments = getattr(tf.raw_ops, operation.type), iter(values), {}
    parameters = _list_parameters(function)
    for name, argument in zip(parameters, operation.op_def.input_arg, strict=False):
        count = argument.number_attr and operation.get_attr(argument.number_attr)
        arguments[name] = [next(remaining) for _ in range(count)] if argument.number_attr else next(remaining)
    attributes = {name: operation.get_attr(name) for name in operation.node_def.attr if name in parameters}
    with tf.device("CPU"):
        return [tensor.numpy() for tensor in tf.nest.flatten(function(**arguments, **attributes))]


@cache
def _list_parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _require(operation: tf.Operation, is_supported: bool) -> None:
    if not is_supported:
        raise UnsupportedOperatorError(f"the operator {operation.type} of {operation.name}")


def _get_constant(operation: tf.Operation, node: Node) -> Any:
    _require(operation, node.value is not None)
    return node.value


def _make_node(operation: tf.Operation, inputs: Sequence[Node], operator: str = "", **attributes: Any) -> Node:
    """Return a node with the shape and dtype of the output of `operation`, and by default with its type."""
    output, operator = operation.outputs[0], operator or _RENAMED.get(operation.type, operation.type)
    return Node(operator, list(inputs), tuple(output.shape), attributes, output.dtype.name)


def _register[T: Translator](*types: str) -> Callable[[T], T]:
    def register_translator(translator: T) -> T:
        _TRANSLATORS.update(dict.fromkeys(types, translator))
        return translator

    return register_translator


@_register(*UNARY_OPERATORS, *BINARY_OPERATORS, "AddV2", "BiasAdd", "RealDiv", "SelectV2", "Softmax", "Erfc")
def _translate_elementwise(operation: tf.Operation, *inputs: Node) -> Node:
    return _make_node(operation, inputs)


@_register("Cast")
def _translate_cast(operation: tf.Operation, x: Node) -> Node:
    _require(operation, operation.outputs[0].dtype.name in ("float32", "int32", "int64", "bool"))
    return _make_node(operation, [x])


@_register(*LOWERINGS)
def _translate_lowering(operation: tf.Operation, *inputs: Node) -> Node:
    result: Node = translate_function(partial(LOWERINGS[operation.type], operation), inputs, {})
    return result


@_register(*REDUCTION_OPERATORS)
def _translate_reduction(operation: tf.Operation, x: Node, axes: Node) -> Node:
    """Reduce with `keepdims`, and reshape."""
    reduced = sorted((_get_constant(operation, axes).ravel() % len(x.shape)).tolist())
    shape = tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    result = Node(operation.type, [x], shape, {"axes": reduced}, x.dtype) if reduced else x
    return make_reshape(result, operation.outputs[0].shape)


@_register("Reshape", "Squeeze", "ExpandDims")
def _translate_reshape(operation: tf.Operation, x: Node, *_: Node) -> Node:
    return make_reshape(x, operation.outputs[0].shape)


@_register("Transpose")
def _translate_transpose(operation: tf.Operation, x: Node, axes: Node) -> Node:
    return make_transpose(x, _get_constant(operation, axes).tolist())


@_register("ConcatV2")
def _translate_concat(operation: tf.Operation, *inputs: Node) -> Node:
    return _make_node(operation, inputs[:-1], axis=int(_get_constant(operation, inputs[-1])) % len(inputs[0].shape))


@_register("Pad")
def _translate_pad(operation: tf.Operation, x: Node, paddings: Node) -> Node:
    return _make_node(operation, [x], paddings=paddings.value) if _get_constant(operation, paddings).any() else x


@_register("Tile", "BroadcastTo")
def _translate_tile(operation: tf.Operation, x: Node, _: Node) -> Node:
    shape = tuple(operation.outputs[0].shape)
    x = make_reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
    return _make_node(operation, [x], "Tile", multiples=np.floor_divide(shape, x.shape))


def _make_slice(x: Node, ranges: Sequence[range], shape: Sequence[int]) -> Node:
    sliced = Node("Slice", [x], tuple(map(len, ranges)), {"ranges": ranges}, x.dtype)
    return make_reshape(x if sliced.shape == x.shape else sliced, shape)


@_register("StridedSlice")
def _translate_strided_slice(operation: tf.Operation, x: Node, *bounds: Node) -> Node:
    def is_set(mask: str, index: int) -> bool:
        return bool(operation.get_attr(f"{mask}_mask") >> index & 1)

    bound_entries = enumerate(zip(*(_get_constant(operation, node).tolist() for node in bounds), strict=True))
    entries = [(index, entry) for index, entry in bound_entries if not is_set("new_axis", index)]
    slices: list[slice] = []
    for index, (begin, end, step) in entries:
        if step < 0:
            return _translate_rearrangement(operation, x, *bounds)[0]
        if is_set("ellipsis", index):
            slices += [slice(None)] * (len(x.shape) - len(entries) + 1)
        elif is_set("shrink_axis", index):
            slices.append(slice(begin, begin + 1 or None))
        else:
            slices.append(slice(None if is_set("begin", index) else begin, None if is_set("end", index) else end, step))
    slices += [slice(None)] * (len(x.shape) - len(slices))
    ranges = [range(size)[each] for size, each in zip(x.shape, slices, strict=True)]
    return _make_slice(x, ranges, operation.outputs[0].shape)


@_register("Split", "SplitV")
def _translate_split(operation: tf.Operation, *inputs: Node) -> list[Node]:
    x, axis_node = (inputs[1], inputs[0]) if operation.type == "Split" else (inputs[0], inputs[2])
    axis, start, parts = int(_get_constant(operation, axis_node)), 0, []
    for output in operation.outputs:
        ranges = list(map(range, x.shape))
        ranges[axis] = range(start, start := start + output.shape[axis])
        parts.append(_make_slice(x, ranges, output.shape))
    return parts


@_register("GatherV2")
def _translate_gather(operation: tf.Operation, x: Node, indices: Node, axis: Node) -> Node:
    _require(operation, operation.get_attr("batch_dims") == 0)
    return _make_node(operation, [x, indices], "Gather", axis=int(_get_constant(operation, axis)) % len(x.shape))


@_register("Slice", "Unpack", "ReverseV2", "Roll", "MirrorPad", "ExtractImagePatches")
@_register("SpaceToBatchND", "BatchToSpaceND", "SpaceToDepth", "DepthToSpace")
def _translate_rearrangement(operation: tf.Operation, x: Node, *arguments: Node) -> list[Node]:
    """Translate an operation that only moves values and pads with zeros, by applying it to their indices, from 1."""
    size, values = math.prod(x.shape), [_get_constant(operation, node) for node in arguments]
    padded = Node("Pad", [make_reshape(x, [size])], (size + 1,), {"paddings": np.array([(1, 0)])}, x.dtype)
    results = _evaluate_operation(operation, [np.arange(1, size + 1, dtype=np.int32).reshape(x.shape), *values])
    return [Node("Gather", [padded, make_constant(each)], each.shape, {"axis": 0}, x.dtype) for each in results]


@_register("Conv2D", "DepthwiseConv2dNative")
def _translate_convolution(operation: tf.Operation, x: Node, kernel_node: Node) -> Node:
    kernel, operator = _get_constant(operation, kernel_node), "Conv" if operation.type == "Conv2D" else "DepthwiseConv"
    _require(operation, kernel.shape[2] == x.shape[3])
    kernel = kernel if operator == "Conv" else kernel.reshape(*kernel.shape[:2], 1, -1)
    window = _get_window(operation, kernel.shape[:2]) | {"dilations": operation.get_attr("dilations")[1:3]}
    return _make_node(operation, [x], operator, **_get_linear_attributes(kernel), **window)


@_register("MaxPool", "AvgPool")
def _translate_pooling(operation: tf.Operation, x: Node) -> Node:
    _require(operation, operation.get_attr("ksize")[::3] == operation.get_attr("strides")[::3] == [1, 1])
    return _make_node(operation, [x], **_get_window(operation, operation.get_attr("ksize")[1:3]))


def _get_window(operation: tf.Operation, size: Sequence[int]) -> dict[str, Any]:
    padding = operation.get_attr("padding").decode()
    _require(operation, padding in ("SAME", "VALID"))
    return {"size": list(size), "strides": operation.get_attr("strides")[1:3], "padding": padding}


def _get_linear_attributes(kernel: Any) -> dict[str, Any]:
    return {"kernel": kernel, "bias": np.zeros(kernel.shape[-1], np.float32), "activation": None}


def _make_matmul(left: Node, right: Node) -> Node:
    """Return the matrix product: a `Dense` if `right` is a constant matrix, and otherwise a `MatMul`."""
    shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    if right.value is None or math.prod(right.shape[:-2]) > 1:
        return Node("MatMul", [left, right], shape)
    if left.operator == "Reshape" and left.inputs[0].shape[-1:] == left.shape[-1:] and len(left.inputs[0].shape) > 1:
        left = left.inputs[0]
    attributes = _get_linear_attributes(right.value.reshape(right.shape[-2:]))
    return make_reshape(Node("Dense", [left], (*left.shape[:-1], shape[-1]), attributes), shape)


@_register("MatMul", "BatchMatMulV2")
def _translate_matmul(operation: tf.Operation, *operands: Node) -> Node:
    def transpose_if_set(x: Node, flag: str) -> Node:
        rank = len(x.shape)
        return make_transpose(x, [*range(rank - 2), rank - 1, rank - 2]) if operation.get_attr(flag) else x

    flags = ("transpose_a", "transpose_b") if operation.type == "MatMul" else ("adj_x", "adj_y")
    return _make_matmul(*map(transpose_if_set, operands, flags, strict=True))


@_register("Einsum")
def _translate_einsum(operation: tf.Operation, *operands: Node) -> Node:
    equation = operation.get_attr("equation").decode()
    _require(operation, len(operands) == 2)
    terms = equation.replace("->", ",").split(",")
    for index, tensor in enumerate([*operation.inputs, *operation.outputs]):  # An ellipsis's axes count from its end.
        count = len(tensor.shape) - len(terms[index].replace("...", ""))
        terms[index] = terms[index].replace("...", string.digits[:count][::-1])
    left, right, output = terms
    _require(operation, all(sum(label in term for term in terms) > 1 for label in left + right))
    _require(operation, all(len(set(term)) == len(term) for term in terms))
    sizes = dict(zip(left + right, operands[0].shape + operands[1].shape, strict=True))
    batch = [label for label in output if label in left and label in right]
    rows, columns = ([label for label in output if label not in other] for other in (right, left))
    contracted = [label for label in left if label not in output]

    def arrange_matrices(x: Node, labels: str, first: list[str], second: list[str]) -> Node:
        x = make_transpose(x, [labels.index(label) for label in batch + first + second])
        groups = [*([label] for label in batch), first, second]
        return make_reshape(x, [math.prod(sizes[label] for label in group) for group in groups])

    product = _make_matmul(
        arrange_matrices(operands[0], left, rows, contracted), arrange_matrices(operands[1], right, contracted, columns)
    )
    order = batch + rows + columns
    return make_transpose(make_reshape(product, [sizes[label] for label in order]), list(map(order.index, output)))


@_register("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea", "ScaleAndTranslate")
def _translate_resize(operation: tf.Operation, x: Node, *arguments: Node) -> Node:
    """Resize bilinearly, or apply any other separable filter as a matrix product along each axis."""
    _require(operation, x.dtype == "float32")
    if operation.type == "ResizeBilinear" and operation.get_attr("half_pixel_centers"):
        return _make_node(operation, [x])
    values = [_get_constant(operation, node) for node in arguments]
    batch_size, height, width, channels = x.shape
    # Channel i of each probe image is 1 in row (or column) i, so its response is one column of the filter's matrix.
    row_probe = np.broadcast_to(np.eye(height, dtype=np.float32)[:, np.newaxis], (1, height, width, height))
    column_probe = np.broadcast_to(np.eye(width, dtype=np.float32), (1, height, width, width))
    rows = _evaluate_operation(operation, [row_probe, *values])[0][0, :, 0]
    columns = _evaluate_operation(operation, [column_probe, *values])[0][0, 0]
    # Channels-first, as the operators around it are in ONNX, so that the outer transposes cancel.
    x = make_reshape(make_transpose(x, [0, 3, 1, 2]), (batch_size * channels, height, width))
    for matrix in rows, columns:  # A constant on the left is not a kernel, so it is never quantized.
        x = make_transpose(_make_matmul(make_constant(matrix), x), [0, 2, 1])
    return make_transpose(make_reshape(x, (batch_size, channels, *x.shape[1:])), [0, 2, 3, 1])
