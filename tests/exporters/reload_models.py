"""Run by test_registry.py in a fresh process: saves the outputs of every format of every model in a directory."""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter


def run_per_image(run, inputs):
    count = len(next(iter(inputs.values())))
    outputs = [run({name: images[[row]] for name, images in inputs.items()}) for row in range(count)]
    return {name: np.concatenate([output[name] for output in outputs]) for name in ("probabilities", "status")}


def run_saved_model(directory, inputs):
    assert "plantkeras" not in sys.modules
    outputs = tf.saved_model.load(directory / "saved_model").signatures["pixels"](**inputs)
    statuses = [(b"ok", b"uncertain", b"unfamiliar").index(status) for status in outputs["status"].numpy()]
    return {"probabilities": outputs["probabilities"], "status": statuses}


def run_litert(directory, inputs):
    runner = Interpreter(directory / "model.tflite").get_signature_runner()
    return run_per_image(lambda batch: runner(**batch), inputs)


def run_onnx(directory, inputs):
    session = onnxruntime.InferenceSession(directory / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    return run_per_image(lambda batch: dict(zip(names, session.run(None, batch), strict=True)), inputs)


def run_keras(directory, inputs):
    import keras

    import plantkeras.layers  # noqa: F401

    model = keras.models.load_model(directory / "model.keras")
    return model(tf.nest.pack_sequence_as(model.input, [images.astype("float32") for images in inputs.values()]))


if __name__ == "__main__":
    runners = {"saved_model": run_saved_model, "litert": run_litert, "onnx": run_onnx, "keras": run_keras}
    for format_name, run_model in runners.items():
        for directory in Path(sys.argv[1]).iterdir():
            np.savez(directory / format_name, **run_model(directory, dict(np.load(directory / "inputs.npz"))))
