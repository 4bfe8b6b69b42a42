"""Operator fusion: the subgraphs that Keras traces for one layer become the single operator that runtimes optimize."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from plantkeras.conversion.graph.from_tensorflow import UnsupportedOperatorError
from plantkeras.conversion.graph.nodes import LINEAR_OPERATORS, Graph, Node, make_reshape

type Pattern = str | float | tuple[Any, ...]
"""A name to bind a node to, a scalar constant, or an operator followed by a pattern for each input."""
type Bindings = dict[str, Node]

_HARD_SIGMOID = ("Relu6", ("Add", "x", 3))
_ACTIVATIONS = (
    ("Gelu", ("Mul", ("Mul", 0.5, "x"), ("Erfc", ("Mul", ("Neg", "x"), math.sqrt(0.5))))),
    ("HardSwish", ("Mul", "x", ("Div", _HARD_SIGMOID, 6))),
    ("HardSwish", ("Div", ("Mul", "x", _HARD_SIGMOID), 6)),
)
_CENTERED = ("Sub", "x", ("Mean", "x"))
_VARIANCE = ("Maximum", ("Sub", ("Mean", ("Square", _CENTERED)), ("Square", ("Mean", _CENTERED))), 0)
_LAYER_NORM = ("Mul", _CENTERED, ("Mul", ("Rsqrt", ("Add", _VARIANCE, "epsilon")), "kernel"))


def fuse_operators(graph: Graph) -> None:
    """Fuse activations and layer normalizations in `graph`, and fold what follows a linear operator into it."""
    for node in graph.sort_nodes():
        for operator, pattern in _ACTIVATIONS:
            if bindings := next(_match_pattern(pattern, node, {}), None):
                node.replace_with(Node(operator, [bindings["x"]], node.shape))
        _fuse_layer_norm(node)
    consumer_counts = graph.count_consumers()
    for node in graph.sort_nodes():
        if node.operator == "Erfc":  # LiteRT lacks it.
            raise UnsupportedOperatorError("the operator Erfc outside GELU")
        if node.operator in ("Add", "Sub", "Mul", "Div"):
            _fold_affine(node, consumer_counts)
        elif node.operator in ("Relu", "Relu6"):
            source = node.inputs[0]
            if source.operator in LINEAR_OPERATORS and _is_foldable(source, consumer_counts):
                node.replace_with(replace(source, attributes=source.attributes | {"activation": node.operator}))


def _match_pattern(pattern: Pattern, node: Node, bindings: Bindings) -> Iterator[Bindings]:
    """Yield `bindings`, extended in each way that makes `node` match `pattern`. `Add` and `Mul` are commutative."""
    if isinstance(pattern, str):
        if bindings.get(pattern, node) is node:
            yield bindings | {pattern: node}
    elif not isinstance(pattern, tuple):
        if node.value is not None and node.value.size == 1 and math.isclose(node.value.item(), pattern, rel_tol=1e-6):
            yield bindings
    elif node.operator == pattern[0] and (node.operator != "Mean" or _reduces_last_axis(node)):
        for inputs in (node.inputs, node.inputs[::-1]) if node.operator in ("Add", "Mul") else (node.inputs,):
            for partial in _match_pattern(pattern[1], inputs[0], bindings):
                yield from _match_pattern(pattern[2], inputs[1], partial) if len(inputs) > 1 else [partial]


def _reduces_last_axis(node: Node) -> bool:
    return bool(node.attributes["axes"] == [len(node.shape) - 1])


def _fuse_layer_norm(node: Node) -> None:
    for bindings in _match_pattern(_LAYER_NORM, node, {}):
        kernel, epsilon = _get_channel_values(bindings["kernel"], node.shape, node.shape[-1]), bindings["epsilon"].value
        if kernel is not None and epsilon is not None and epsilon.size == 1:
            attributes = {"kernel": kernel, "bias": np.zeros_like(kernel), "epsilon": epsilon.item()}
            node.replace_with(Node("LayerNorm", [bindings["x"]], node.shape, attributes))
            return


def _is_foldable(node: Node, consumer_counts: Counter[Node]) -> bool:
    """Return whether `node` ends in a float scale and bias for each channel, and has no other consumer."""
    is_affine = node.operator in (*LINEAR_OPERATORS, "LayerNorm") and not node.attributes.get("activation")
    return is_affine and node.attributes["kernel"].dtype == np.float32 and consumer_counts[node] <= 1


def _get_channel_values(operand: Node, shape: tuple[int, ...], channel_count: int) -> Any:
    """Return `operand` as a vector if, broadcast to `shape`, it is a constant with a period of `channel_count`."""
    if operand.value is None or operand.value.size not in (1, channel_count):
        return None
    significant = tuple(np.trim_zeros(np.array(operand.shape, int) - 1, "f") + 1)
    is_aligned = significant == shape[len(shape) - len(significant) :]
    return np.broadcast_to(operand.value.ravel(), channel_count) if is_aligned else None


def _fold_affine(node: Node, consumer_counts: Counter[Node]) -> None:
    """Fold an arithmetic `node` with a constant operand, such as a batch normalization, into its producer."""
    is_swapped = node.operator in ("Add", "Mul") and node.inputs[0].value is not None
    source, operand = node.inputs[::-1] if is_swapped else node.inputs
    if source.shape != node.shape or consumer_counts[source] > 1:
        return
    source = source.inputs[0] if source.operator == "Reshape" else source
    if not _is_foldable(source, consumer_counts):
        return
    if (values := _get_channel_values(operand, node.shape, source.shape[-1])) is None:
        return
    function = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}[node.operator]
    names = ("bias",) if node.operator in ("Add", "Sub") else ("kernel", "bias")
    weights = {name: function(source.attributes[name], values) for name in names}
    node.replace_with(make_reshape(replace(source, attributes=source.attributes | weights), node.shape))
