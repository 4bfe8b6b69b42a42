"""Post-training quantization of a graph. The ONNX and LiteRT files then share its integer weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plantkeras.conversion.graph.nodes import Graph, Node, Quantization
from plantkeras.conversion.graph.to_onnx import serialize_onnx
from plantkeras.conversion.quantization import quantize_per_channel
from plantkeras.inference.onnx_runtime import ONNXModel
from plantkeras.utils.parallel import map_in_threads

type CalibrationInputs = Sequence[Mapping[str, NDArray[Any]]]
"""For each image, the inputs of the graph by name."""

MAX_PAIR_SUM = 128
"""Without VNNI, x86 kernels add two adjacent uint8 × int8 products in 16 bits, which hold at most 255 × 128."""


def compress_kernels(graph: Graph) -> None:
    """Store in int8 each kernel of `graph` that is already rounded to int8 values. Runtimes dequantize it on load.

    The inputs of dense layers are not quantized: a transformer amplifies each runtime's own rounding of them, until
    the runtimes disagree on over 1% of difficult images.
    """
    for node in graph.sort_nodes():
        if node.operator in ("Conv", "Dense") and not node.quantization:
            kernel, scales = quantize_per_channel(node.attributes["kernel"], axis=-1)
            if np.allclose(kernel * scales, node.attributes["kernel"], rtol=1e-5, atol=1e-20):
                node.attributes |= {"kernel": kernel, "kernel_scales": scales.ravel()}


def quantize_convolutions(graph: Graph, calibration_inputs: CalibrationInputs) -> None:
    """Run the convolutions of `graph`, and the max pooling between them, in int8 with calibrated ranges."""
    nodes = graph.sort_nodes()
    convolutions = [node for node in nodes if node.operator == "Conv"]
    calibrated = list(dict.fromkeys(each for node in convolutions for each in (node.inputs[0], node)))
    ranges = _measure_ranges(graph, calibrated, calibration_inputs) if calibrated else {}
    quantized: dict[Node, Node] = {}
    for node in nodes:
        if node.operator == "Conv":
            (source,) = node.inputs
            if source not in quantized:
                parameters = _choose_quantization(*ranges[source])
                quantized[source] = Node("Quantize", [source], source.shape, {}, "int8", parameters)
            input_scale = quantized[source].get_quantization().scale
            attributes = node.attributes | _quantize_weights(node, input_scale)
            # XNNPACK rejects an output scale that is far below that of the accumulator, as a dead layer's would be.
            output = _choose_quantization(*ranges[node], input_scale * attributes["kernel_scales"].max())
            quantized[node] = Node("Conv", [quantized[source]], node.shape, attributes, "int8", output)
        elif node.operator == "MaxPool" and node.inputs[0].operator == "Dequantize":
            source = quantized[node.inputs[0]]
            quantized[node] = replace(node, inputs=[source], dtype="int8", quantization=source.quantization)
        else:
            continue
        node.replace_with(Node("Dequantize", [quantized[node]], node.shape))


def quantize_kernel(kernel: NDArray[np.float32], min_scales: Any = 1e-20) -> dict[str, NDArray[Any]]:
    """Return an int8 `kernel` and `kernel_scales`, one for each output channel, that cannot saturate on AVX2.

    Bounding the sum of each pair of adjacent weights keeps about 7.6 bits, where halving every weight would keep 7.
    """
    rows = kernel.reshape(-1, kernel.shape[-1])
    pair_sums = rows[: len(rows) - 1 : 2] + rows[1::2]
    # Rounding can add 1 to a pair's sum.
    scales = np.maximum(abs(pair_sums).max(axis=0, initial=0), abs(rows).max(axis=0)) / (MAX_PAIR_SUM - 1)
    scales = np.maximum(scales, min_scales).astype(np.float32)
    return {"kernel": np.rint(kernel / scales).astype(np.int8), "kernel_scales": scales}


def _quantize_weights(convolution: Node, input_scale: float) -> dict[str, NDArray[Any]]:
    """Return the int8 kernel and the int32 bias of `convolution`, whose input has `input_scale`."""
    bias = convolution.attributes["bias"] / input_scale
    weights = quantize_kernel(convolution.attributes["kernel"], np.maximum(abs(bias) / 2**30, 1e-12))
    return weights | {"bias": np.rint(bias / weights["kernel_scales"]).astype(np.int32)}


def _choose_quantization(minimum: float, maximum: float, min_scale: float = 1e-8) -> Quantization:
    """Return the parameters whose range is from `minimum` to `maximum`."""
    scale = float(np.float32(max((maximum - minimum) / 255, min_scale)))
    return Quantization(scale, round(-minimum / scale) - 128)


def _measure_ranges(graph: Graph, nodes: Sequence[Node], inputs: CalibrationInputs) -> dict[Node, tuple[float, float]]:
    """Return the minimum and maximum of each of `nodes` over all `inputs`, extended to include zero."""
    outputs = {f"activation_{index}": node for index, node in enumerate(nodes)}
    results = list(map_in_threads(ONNXModel(serialize_onnx(Graph(graph.inputs, outputs))).run_batch, inputs))
    activations = ((node, np.array([each[name] for each in results])) for name, node in outputs.items())
    return {node: (float(values.min(initial=0)), float(values.max(initial=0))) for node, values in activations}
