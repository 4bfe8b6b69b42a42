"""The intermediate representation. Every shape is static, and images are channels-last."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

UNARY_OPERATORS = (
    *("Abs", "Elu", "Exp", "Gelu", "HardSwish", "Log", "Neg"),
    *("Relu", "Relu6", "Rsqrt", "Sigmoid", "Sqrt", "Square", "Tanh"),
)
BINARY_OPERATORS = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Maximum", "Minimum"),
    *("Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "LogicalAnd", "LogicalOr"),
)
REDUCTION_OPERATORS = ("Mean", "Sum", "Max", "Min")
LINEAR_OPERATORS = ("Conv", "DepthwiseConv", "Dense")
"""Their attributes include `kernel`, whose last axis is the output channel, `bias` and `activation`."""


class Quantization(NamedTuple):
    """The parameters of an int8 tensor, whose real value is (value - zero_point) * scale."""

    scale: float
    zero_point: int


@dataclass(eq=False, repr=False)
class Node:
    """An operator and its only output. Weights are among its `attributes`, as is the `value` of a `Constant`."""

    operator: str
    inputs: list[Node]
    shape: tuple[int, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float32"
    quantization: Quantization | None = None

    @property
    def value(self) -> Any:
        """The array of a constant, and None for any other node."""
        return self.attributes.get("value")

    def get_quantization(self) -> Quantization:
        """Return the parameters of an int8 node."""
        assert self.quantization
        return self.quantization

    def replace_with(self, other: Node) -> None:
        """Make this node compute what `other` does, for all of its consumers."""
        vars(self).update(vars(other))


@dataclass(frozen=True)
class Graph:
    """The input and output nodes, by name."""

    inputs: Mapping[str, Node]
    outputs: Mapping[str, Node]

    def sort_nodes(self) -> list[Node]:
        """Return the nodes that the outputs depend on, each after its inputs."""
        nodes: dict[Node, None] = {}
        stack = list(self.outputs.values())[::-1]
        while stack:
            if pending := [node for node in stack[-1].inputs if node not in nodes]:
                stack += pending[::-1]
            else:
                nodes[stack.pop()] = None
        return list(nodes)

    def count_consumers(self) -> Counter[Node]:
        """Return how many operators and outputs read each node."""
        return Counter([*self.outputs.values(), *(source for node in self.sort_nodes() for source in node.inputs)])


def make_constant(value: ArrayLike) -> Node:
    array = np.asarray(value)
    return Node("Constant", [], array.shape, {"value": array}, array.dtype.name)


def make_reshape(source: Node, shape: Sequence[int]) -> Node:
    """Return `source` with `shape`. Consecutive reshapes are merged."""
    if source.value is not None:
        return make_constant(source.value.reshape(shape))
    source = source.inputs[0] if source.operator == "Reshape" else source
    return source if source.shape == tuple(shape) else Node("Reshape", [source], tuple(shape), dtype=source.dtype)


def make_transpose(source: Node, axes: Sequence[int]) -> Node:
    """Return `source` with its axes in the order `axes`."""
    shape = tuple(source.shape[axis] for axis in axes)
    if source.value is not None:
        return make_constant(source.value.transpose(axes))
    if (moved := [axis for axis in axes if source.shape[axis] > 1]) == sorted(moved):
        return make_reshape(source, shape)
    return Node("Transpose", [source], shape, {"axes": list(axes)}, source.dtype)


def concatenate_graphs(backbone: Graph, head: Graph) -> Graph:
    """Return a graph in which each input of `head` reads the output of `backbone` that has its name."""
    copies = {node: backbone.outputs[name] for name, node in head.inputs.items()}
    for node in head.sort_nodes():
        copies.setdefault(node, replace(node, inputs=[copies[source] for source in node.inputs]))
    return Graph(backbone.inputs, {name: copies[node] for name, node in head.outputs.items()})
