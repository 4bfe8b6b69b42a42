"""Weight-only int8 quantization. Activations stay float32, since quantizing them degrades most networks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_QUANTIZED_SIZE = 2048
"""Tensors with fewer elements stay float32: they take little space, and the embedding is most sensitive to them."""


def quantize_per_channel(
    weights: NDArray[np.float32], axis: int | Sequence[int]
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return symmetric int8 values and a scale for each channel along `axis`, whose product approximates `weights`."""
    other_axes = tuple(np.delete(np.arange(weights.ndim), np.asarray(axis)).tolist())
    scales = np.maximum(abs(weights).max(axis=other_axes, keepdims=True), 1e-20) / 127
    return np.rint(weights / scales).astype(np.int8), scales.astype(np.float32)
