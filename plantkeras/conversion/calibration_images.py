"""The images that quantization is calibrated on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plantkeras.images.preprocessing import Preprocessor
from plantkeras.sources import synthetic

CALIBRATION_CONTRAST = 1.75
"""Synthetic leaves have less contrast than real ones, so without this gain the int8 ranges would clip real images."""
CALIBRATION_BRIGHTNESS = (64, 128, 160, 224)


def generate_calibration_inputs(model_inputs: Sequence[Any]) -> list[dict[str, NDArray[np.uint8]]]:
    """Return, for each image, an array of shape (1, height, width, 3) for each of `model_inputs`, by name.

    The images are synthetic, so that one converted backbone, and its cached embeddings, serve every data set.
    """
    rng, preprocessor, batches = np.random.default_rng(0), Preprocessor.from_tensors(model_inputs), []
    for label, brightness in zip(synthetic.LABELS, CALIBRATION_BRIGHTNESS, strict=True):
        leaf = synthetic.draw_leaf(label, rng)
        leaf = (brightness + CALIBRATION_CONTRAST * (leaf - leaf.mean())).clip(0, 255).astype(np.uint8)
        batches.append({name: pixels[np.newaxis] for name, pixels in preprocessor(leaf).inputs.items()})
    return batches
