"""Load an exported model with its deployment runtime: LiteRT, ONNX Runtime or TensorFlow."""

from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np

from plantkeras.heads import HeadList
from plantkeras.images.codec import RGBImage
from plantkeras.inference.litert_runtime import LiteRTModel
from plantkeras.inference.onnx_runtime import ONNXModel
from plantkeras.predictions import STATUSES, Prediction

type ModelInputs = Mapping[str, RGBImage]
"""One image's uint8 RGB arrays of shape (height, width, 3), by input name."""
type Runtime = Callable[[ModelInputs], Prediction]
"""A thread-safe function that predicts one image."""


def load_litert(path: Path, heads: HeadList) -> Runtime:
    """Return a runtime for the .tflite file at `path`, whose outputs `heads` decode."""
    model = LiteRTModel(path.read_bytes())
    return lambda inputs: heads.decode_outputs(model(inputs))


def load_onnx(path: Path, heads: HeadList) -> Runtime:
    """Return a runtime for the .onnx file at `path`, whose outputs `heads` decode."""
    model = ONNXModel(path.read_bytes())
    return lambda inputs: heads.decode_outputs(model(inputs))


def load_saved_model(path: Path, heads: HeadList) -> Runtime:
    """Return a runtime that sends PNG files to the SavedModel at `path`, whose outputs `heads` decode."""
    import tensorflow as tf

    from plantkeras.exporters.saved_model import BYTES_INPUTS

    serve = tf.saved_model.load(str(path)).signatures["serving_default"]

    def predict_image(inputs: ModelInputs) -> Prediction:
        files = {name: cv2.imencode(".png", pixels[..., ::-1])[1].tobytes() for name, pixels in inputs.items()}
        batch = serve(**{BYTES_INPUTS[name]: tf.constant([content]) for name, content in files.items()})
        status = np.array(STATUSES.index(batch["status"].numpy()[0].decode()))
        return heads.decode_outputs({name: value.numpy()[0] for name, value in batch.items()} | {"status": status})

    return predict_image
