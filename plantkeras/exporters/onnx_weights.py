"""Weight-only quantization of an ONNX file."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from plantkeras.conversion.quantization import MIN_QUANTIZED_SIZE, quantize_per_channel


def quantize_onnx_weights(content: bytes, num_classes: int) -> bytes:
    """Return the ONNX file `content` with its large float kernels in int8. The runtime dequantizes them on load.

    As in the other formats, depthwise kernels and those with `num_classes` outputs stay float.
    """
    model = onnx.load_from_string(content)
    graph = model.graph
    output_axes = {node.input[1]: 0 if node.op_type == "Conv" else -1 for node in graph.node if _has_kernel(node)}
    for tensor in [each for each in graph.initializer if each.name in output_axes]:
        name, kernel = tensor.name, numpy_helper.to_array(tensor)
        is_excluded = kernel.shape[1] == (1 if kernel.ndim == 4 else num_classes)
        if kernel.dtype == np.float32 and kernel.size >= MIN_QUANTIZED_SIZE and not is_excluded:
            quantized, scales = quantize_per_channel(kernel, output_axes[name])
            tensor.CopyFrom(numpy_helper.from_array(quantized, f"{name}_int8"))
            graph.initializer.append(numpy_helper.from_array(scales, f"{name}_scales"))
            # Unlike DequantizeLinear, these two operators are folded into a constant.
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [f"{name}_cast"], to=onnx.TensorProto.FLOAT))
            graph.node.insert(1, helper.make_node("Mul", [f"{name}_cast", f"{name}_scales"], [name]))
    return bytes(model.SerializeToString())


def _has_kernel(node: onnx.NodeProto) -> bool:
    return node.op_type in ("Conv", "MatMul")
