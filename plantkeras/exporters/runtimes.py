"""Load an exported model with its deployment runtime: LiteRT, ONNX Runtime or TensorFlow."""

from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np

from plantkeras.images.codec import RGBImage
from plantkeras.inference.litert_runtime import LiteRTModel
from plantkeras.inference.mask_outputs import decode_model_outputs
from plantkeras.inference.onnx_runtime import ONNXModel
from plantkeras.predictions import STATUSES, Prediction
from plantkeras.tasks import Task

type ModelInputs = Mapping[str, RGBImage]
"""One image's uint8 RGB arrays of shape (height, width, 3), by input name."""
type Runtime = Callable[[ModelInputs], Prediction]
"""A thread-safe function that predicts one image."""


def load_litert(path: Path, task: Task) -> Runtime:
    """Return a runtime for the .tflite file at `path`, whose outputs `task` decodes."""
    model = LiteRTModel(path.read_bytes())
    return lambda inputs: decode_model_outputs(task, model(inputs))


def load_onnx(path: Path, task: Task) -> Runtime:
    """Return a runtime for the .onnx file at `path`, whose outputs `task` decodes."""
    model = ONNXModel(path.read_bytes())
    return lambda inputs: decode_model_outputs(task, model(inputs))


def load_saved_model(path: Path, task: Task) -> Runtime:
    """Return a runtime that sends PNG files to the SavedModel at `path`, whose outputs `task` decodes."""
    import tensorflow as tf

    from plantkeras.exporters.saved_model import BYTES_INPUTS

    serve = tf.saved_model.load(str(path)).signatures["serving_default"]

    def predict_image(inputs: ModelInputs) -> Prediction:
        files = {name: cv2.imencode(".png", pixels[..., ::-1])[1].tobytes() for name, pixels in inputs.items()}
        batch = serve(**{BYTES_INPUTS[name]: tf.constant([content]) for name, content in files.items()})
        status = np.array(STATUSES.index(batch["status"].numpy()[0].decode()))
        return decode_model_outputs(
            task, {name: value.numpy()[0] for name, value in batch.items()} | {"status": status}
        )

    return predict_image
