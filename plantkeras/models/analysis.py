"""Model complexity: parameter and multiply-add counts, and the measures of Lin et al. (2019)."""

import itertools
import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import keras

from plantkeras.compat import flatten_layers, list_nodes
from plantkeras.layers import KernelMatrix


@dataclass(frozen=True)
class Analysis:
    """The result of `analyse`.

    Attributes:
        parameters: Trainable and non-trainable weights.
        multiply_adds: For one image, in the layers that have a kernel.
        neurons: Outputs of all convolutions.
        data_streams: Distinct paths from an input to the output.
        link_channels: Links along each data stream, summed. As in Lin, a neuron of an a×a convolution has a² + 1.
    """

    parameters: int
    multiply_adds: int
    neurons: int
    data_streams: int
    link_channels: int


class _Cost(NamedTuple):
    multiply_adds: int
    neurons: int
    links: int


def analyse(model: keras.Model) -> Analysis:
    """Return the size of `model`, a Functional model with one output, and its cost for one image."""
    costs, nodes = _measure_layer_costs(model), list_nodes(model)
    multiply_adds = neurons = 0
    streams: dict[Any, int] = {}
    links: dict[Any, int] = {}
    for node in nodes:
        layer, parents = node.operation, node.parent_nodes
        sublayers = flatten_layers(layer) if isinstance(layer, keras.Layer) else []
        node_costs = [costs[sublayer] for sublayer in sublayers if sublayer in costs]
        multiply_adds += sum(cost.multiply_adds for cost in node_costs)
        neurons += sum(cost.neurons for cost in node_costs)

        # A stream crosses one cell of each column of a kernel matrix.
        rows, columns = (layer.rows, layer.n) if isinstance(layer, KernelMatrix) else (1, 1)
        streams[node] = rows**columns * (sum(streams[parent] for parent in parents) or 1)
        node_links = sum(cost.links for cost in node_costs) // rows
        links[node] = rows**columns * sum(links[parent] for parent in parents) + streams[node] * node_links
    return Analysis(model.count_params(), multiply_adds, neurons, streams[nodes[-1]], links[nodes[-1]])


def _measure_layer_costs(model: keras.Model) -> dict[keras.Layer, _Cost]:
    """Return the cost of each layer with a kernel, from a forward pass: a nested layer records no output shape."""
    costs = {}

    def record_cost(layer: keras.Layer, call: Any, *args: Any, **kwargs: Any) -> Any:
        output, kernel_shape = call(*args, **kwargs), layer.kernel.shape
        # Attention splits a token's outputs by head, so they can take two axes.
        positions = output.shape[1] if len(kernel_shape) == 3 else math.prod(output.shape[:-1])
        neurons = math.prod(output.shape) if len(kernel_shape) == 4 else 0
        costs[layer] = _Cost(positions * math.prod(kernel_shape), neurons, neurons * (math.prod(kernel_shape[:2]) + 1))
        return output

    with ExitStack() as stack:
        for layer in flatten_layers(model):
            if layer.built and hasattr(layer, "kernel"):
                layer.call = partial(record_cost, layer, layer.call)
                stack.callback(delattr, layer, "call")
        model(keras.tree.map_structure(lambda tensor: keras.ops.zeros((1, *tensor.shape[1:])), model.input))
    return costs


class Schema(NamedTuple):
    """The result of `lin_schema`: the measures of `Analysis`, and the time complexity of Lin's equation 11."""

    parameters: int
    neurons: int
    data_streams: int
    link_channels: int
    time_complexity: int


def lin_schema(n: int, *, plain: bool = False, size: int = 256, filters: int = 10, kernel_size: int = 3) -> Schema:
    """Return Lin's counts for one kernel matrix, where nothing is padded and a filter reads one channel.

    Args:
        n: The number of columns, and of rows unless `plain`.
        plain: Whether to count PlainNet-n in place of CKM-n.
        size: The input's height and width.
        filters: The number of filters in each cell.
        kernel_size: The height and width of each filter.
    """
    rows = 1 if plain else n
    streams = rows**n
    weights = filters * (kernel_size**2 + 1)
    areas = [(size - column * (kernel_size - 1)) ** 2 for column in range(1, n + 1)]

    # Equation 11, as printed.
    channels = [weights * (size - column * kernel_size + 1) ** 2 for column in range(n + 1)]
    time = sum(
        rows * area * rows * kernel_size**2 * streams * before * streams * after
        for area, (before, after) in zip(areas, itertools.pairwise(channels), strict=True)
    )
    return Schema(rows * n * weights, rows * filters * sum(areas), streams, streams * weights * sum(areas), time)
