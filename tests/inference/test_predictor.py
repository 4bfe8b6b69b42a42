import logging
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plantkeras
from plantkeras.images.codec import decode_image
from plantkeras.inference.predictor import NO_LEAF


@pytest.fixture(scope="module")
def predictor(fast_run):
    return plantkeras.load(fast_run)


def test_predictions_follow_input_order(predictor, leaves):
    paths = sorted(leaves.glob("*/*.jpg"), reverse=True)
    predictions = predictor.predict(paths)
    assert [prediction.path for prediction in predictions] == list(map(str, paths))
    assert (
        np.mean([prediction.label == path.parent.name for prediction, path in zip(predictions, paths, strict=True)])
        > 0.85
    )
    assert sum(predictions[0].probabilities.values()) == pytest.approx(1, abs=1e-5)


def test_path_bytes_and_array_give_same_prediction(predictor, leaves):
    path = next(leaves.glob("rust/*.jpg"))
    pixels = decode_image(path.read_bytes())
    predictions = [*predictor.predict([path, path.read_bytes(), pixels]), *predictor.predict(pixels[np.newaxis])]
    assert [prediction.probabilities for prediction in predictions] == [predictions[0].probabilities] * 4


def test_non_leaf_image_is_unfamiliar(predictor):
    noise = np.random.default_rng(0).integers(256, size=(200, 300, 3), dtype=np.uint8)
    predictions = predictor.predict([noise, np.zeros_like(noise)])
    assert [prediction.status for prediction in predictions] == ["unfamiliar", "unfamiliar"]
    assert all(prediction.label in predictor.classes for prediction in predictions)


@pytest.mark.parametrize("array", [np.zeros((9, 9, 3), np.float32), np.zeros((9, 9), np.uint8)])
def test_array_that_is_not_uint8_rgb_is_rejected(predictor, array):
    with pytest.raises(plantkeras.InputError, match="uint8 RGB"):
        predictor.predict(array)


def test_unreadable_image_does_not_stop_batch(predictor, leaves, tmp_path):
    (tmp_path / "<b>.jpg").touch()
    predictions = predictor.predict([tmp_path / "<b>.jpg", tmp_path / "gone.jpg", leaves / "rust"])
    assert [prediction.status == "error" for prediction in predictions] == [True, True] + [False] * 8
    assert "empty" in predictions[0].reason
    assert "&lt;b&gt;" in predictions._repr_html_()


def test_stream_yields_before_input_ends(predictor):
    def generate_images():
        while True:
            yield np.zeros((8, 8, 3), np.uint8)

    assert next(predictor.stream(generate_images())).status == "unfamiliar"


@pytest.mark.parametrize("file_name", ["model.tflite", "model.onnx"])
def test_model_file_predicts_without_its_run(fast_run, predictor, leaves, tmp_path, file_name):
    path = next(leaves.glob("rust/*.jpg"))
    (actual,) = plantkeras.predict(shutil.copy(fast_run.path / file_name, tmp_path), path)
    assert actual.probabilities == pytest.approx(predictor.predict_image(path).probabilities, abs=1e-3)


def test_load_leaves_environment_unchanged(fast_run, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    expected = dict(os.environ)
    plantkeras.load(fast_run)
    assert os.environ == expected


@pytest.mark.parametrize("content", [b"", b"not a model, but long enough to be looked at"])
@pytest.mark.parametrize("file_name", ["model.tflite", "model.onnx"])
def test_load_rejects_file_that_is_no_model(tmp_path, content, file_name):
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(plantkeras.InputError, match="not a plantkeras model"):
        plantkeras.load(tmp_path / file_name)


def test_concurrent_predictions_leave_stderr_and_logging_unchanged(predictor, leaves, capfd, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    paths, barrier = sorted(leaves.glob("*/*.jpg")) * 2, threading.Barrier(64, timeout=120)

    def get_global_state():
        return sys.stderr, os.fstat(2).st_ino, logging.root.manager.disable

    def predict_overlapping(path):
        def iterate_paths():
            barrier.wait()
            states.append(get_global_state())
            yield path

        return predictor.predict(iterate_paths())[0]

    before, states = get_global_state(), []
    with ThreadPoolExecutor(64) as pool:
        predictions = list(pool.map(predict_overlapping, paths))
    assert predictions == predictor.predict(paths)
    assert [*states, get_global_state()] == [before] * 65
    os.write(2, b"host output")
    assert capfd.readouterr().err.endswith("host output")


def test_failed_segmentation_gives_unfamiliar_with_reason(predictor, leaves, monkeypatch):
    path = next(leaves.glob("rust/*.jpg"))
    inputs = predictor.preprocessor(path.read_bytes()).inputs
    assert predictor.predict_image(path).status != "unfamiliar"
    monkeypatch.setattr(predictor, "preprocessor", lambda image: (inputs, True))
    prediction = predictor.predict_image(path)
    assert (prediction.label, prediction.status, prediction.as_dict()["reason"]) == ("rust", "unfamiliar", NO_LEAF)


@pytest.mark.parametrize(
    ("model", "file", "message"),
    [("model.keras", "model.keras", "is a Keras file"), ("exported", "exported/saved_model.pb", "is a SavedModel")],
)
def test_tensorflow_model_is_rejected_by_its_format(model, file, message, tmp_path):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    with pytest.raises(plantkeras.InputError, match=f"{message}.*model.onnx or model.tflite"):
        plantkeras.load(tmp_path / model)
