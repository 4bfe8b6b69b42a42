"""Files that earlier releases wrote, from synthetic leaves. Never write them again: add a directory.

In format-1, commit 0f9fbde wrote `run` and `records`, and commit e605953 the rest. `resumed` is what that commit made
of `unfinished`. The large tensors in `networks` repeat a short pattern, so that they compress.
In format-2, `run` has a landscape input, and was trained on the records of format-1. Commit deaec8b wrote `records`,
a run for each other task in `NAME.tar.xz`, the masks in `NAME.mask.npz`, and `search`, which has finished one trial.
In both, `outputs` holds what commit deaec8b computed for some of `format-2/leaves` with each model file of a run.
"""

import csv
import io
import json
import lzma
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import plantkeras
import plantkeras.layers
from plantkeras.datasets.integrity import read_sample_bytes
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.runs import Run

STORED = Path(__file__).parent / "stored"
NETWORKS = sorted(STORED.glob("*/networks/*.keras.xz"))
RUNS = [
    *("format-1/run", "format-1/resumed", "format-2/run"),
    *("format-2/multilabel", "format-2/labels-grades", "format-2/grades", "format-2/masks", "format-2/labels-masks"),
]
TOLERANCES = {"percent_diseased": {"atol": 0.5}, "ood_score": {"rtol": 0.01, "atol": 1e-3}}
MAX_FLIPPED_PIXEL_FRACTION = 0.002
"""Rounding on another CPU can flip a pixel on a boundary."""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A copy of the stored files, whose runs are unpacked and refer to the images in the copy."""
    directory = shutil.copytree(STORED, tmp_path_factory.mktemp("releases") / "stored")
    for archive in directory.glob("*/*.tar.xz"):
        shutil.unpack_archive(archive, archive.parent)
    for path in [*directory.glob("*/*/config.json"), *directory.glob("format-2/*/*.csv")]:
        text = path.read_bytes().decode().replace("/data/records", "/data/format-1/records")
        path.write_bytes(text.replace("/data/format-", f"{directory}/format-").encode())
    return directory


@pytest.fixture
def format_1(tmp_path):
    """A copy of the format-1 files that a test may change."""
    return shutil.copytree(STORED / "format-1", tmp_path / "format-1")


def read_column(path, name):
    return [row[name] for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())]


def read_outputs(run):
    """Return the stored predictions of `run` by model file, and its stored arrays by `FILE/NAME`."""
    path = run.parent / "outputs" / run.name
    return json.loads(path.with_suffix(".json").read_text()), dict(np.load(path.with_suffix(".npz")))


def list_images(predictions):
    return [STORED / "format-2" / "leaves" / prediction["path"] for prediction in predictions]


def assert_close(actual, expected, name):
    """Assert that `actual` has each key and value of `expected`, which is JSON or an array of the output `name`."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_close(actual[key], value, key)
    elif name == "mask":
        assert actual.shape == expected.shape
        assert np.mean(np.asarray(actual) != expected) < MAX_FLIPPED_PIXEL_FRACTION
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, **TOLERANCES.get(name, {"atol": 5e-3}), err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_stored_predictions(model, run, file_name):
    """Assert that `model` gives the predictions and masks that the file `file_name` of `run` gave."""
    predictions, arrays = read_outputs(run)
    predictor, images = plantkeras.load(model), list_images(predictions[file_name])
    for image, actual, expected in zip(images, predictor.predict(images), predictions[file_name], strict=True):
        assert actual.as_dict().keys() == expected.keys()
        assert_close(actual.as_dict(), expected | {"path": str(image)}, "prediction")
        if "percent_diseased" in expected:
            prediction, mask = predictor.segment_image(image)
            assert prediction.as_dict() == actual.as_dict()
            assert_close(mask, arrays[f"{file_name}/{image.name}"], "mask")


def assert_same_predictions(actual_directory, expected_directory, columns=("predicted", "status")):
    actual, expected = actual_directory / "predictions.csv", expected_directory / "predictions.csv"
    for name in columns:
        assert read_column(actual, name) == read_column(expected, name)
    np.testing.assert_allclose(*(np.float64(read_column(path, "confidence")) for path in (actual, expected)), atol=2e-3)


@pytest.mark.parametrize("name", RUNS)
def test_stored_outputs_vary_between_images(name):
    for predictions in read_outputs(STORED / name)[0].values():
        for key in predictions[0].keys() & {"status", "severity", "percent_diseased", "ood_score"}:
            assert len({prediction[key] for prediction in predictions}) > 1, key


@pytest.mark.parametrize("name", RUNS)
def test_stored_model_files_repeat_their_outputs(stored, name):
    run = stored / name
    predictions, arrays = read_outputs(run)
    for file_name in predictions:
        assert_stored_predictions(run / file_name, run, file_name)
    assert_stored_predictions(run, run, min(predictions))
    expected = {key.removeprefix("model.keras/"): array for key, array in arrays.items() if "model.keras/" in key}
    outputs = keras.models.load_model(run / "model.keras")(expected.pop("photo").astype(np.float32))
    assert outputs.keys() == expected.keys()
    assert_close(outputs, expected, "outputs")


@pytest.mark.parametrize("name", RUNS)
def test_evaluate_repeats_stored_metrics(stored, name, tmp_path):
    run = stored / name
    metrics = plantkeras.evaluate(run, out=tmp_path / "evaluation").metrics
    expected = json.loads((run / "metrics.json").read_text())["test"]
    keys = expected.keys() & {"accuracy", "macro_f1", "count", "statuses", "confusion", "severity", "segmentation"}
    expected = {key: expected[key] for key in keys}
    for key in "kappa_interval", "mean_absolute_error_interval":  # Those of commit deaec8b are too narrow.
        expected.get("severity", {}).pop(key, None)
    assert_close(metrics, expected, "test")
    assert keys & {"accuracy", "segmentation"}
    if (run / "predictions.csv").is_file():
        assert_same_predictions(tmp_path / "evaluation", run)


@pytest.mark.parametrize(
    ("name", "source", "options"),
    [
        ("format-1/run", "format-1/records", {}),
        ("format-1/resumed", "format-1/records", {}),
        ("format-2/run", "format-1/records", {}),
        ("format-2/multilabel", "format-2/records", {}),
        ("format-2/labels-grades", "format-2/leaves/leaves.csv", {"label_column": "label"}),
    ],
)
def test_evaluate_excludes_training_images_of_stored_run(stored, name, source, options, tmp_path):
    plantkeras.evaluate(stored / name, stored / source, out=tmp_path / "evaluation", **options)
    assert_same_predictions(tmp_path / "evaluation", stored / name)


@pytest.mark.parametrize("export_format", ["onnx", "litert", "savedmodel"])
@pytest.mark.parametrize("name", RUNS)
def test_stored_run_exports(stored, name, export_format, tmp_path):
    run = stored / name
    export = plantkeras.export(run, format=export_format, out=tmp_path / "export")
    assert set(export.agreement.rates.values()) == {1}
    if export_format != "savedmodel":
        has_onnx = export_format == "onnx" and (run / "model.onnx").is_file()
        assert_stored_predictions(export.path, run, "model.onnx" if has_onnx else "model.tflite")
        return
    arrays = read_outputs(run)[1]
    files = [tf.io.encode_png(pixels) for pixels in arrays["model.keras/photo"]]
    outputs = tf.saved_model.load(export.path).signatures["serving_default"](image_bytes=tf.stack(files))
    for key in "probabilities", "labels", "severity_probabilities", "ood_score", "mask", "percent_diseased":
        if f"model.keras/{key}" in arrays:
            assert_close(outputs[key], arrays[f"model.keras/{key}"], key)


@pytest.mark.parametrize(
    ("name", "subjects"),
    [
        ("format-1/run", {""}),
        ("format-1/resumed", {""}),
        ("format-2/run", {""}),
        ("format-2/multilabel", {"powdery_mildew", "rust"}),
        ("format-2/labels-grades", {"", "severity"}),
        ("format-2/grades", {"severity"}),
        ("format-2/masks", {"leaf and lesions"}),
        ("format-2/labels-masks", {"", "leaf and lesions"}),
    ],
)
def test_stored_run_explains(stored, name, subjects, tmp_path):
    predictions = read_outputs(stored / name)[0]["model.tflite"][:3]
    labels = {str(image): each["label"] for image, each in zip(list_images(predictions), predictions, strict=True)}
    explanations = plantkeras.explain(stored / name, list(labels), out=tmp_path / "maps").photos
    assert {each.diagnosis.path: each.diagnosis.label for each in explanations} == labels
    maps = [each for each in explanations if each.file]
    assert {each.subject for each in maps} == subjects
    for each in maps:
        assert Image.open(each.file).size == Image.open(each.diagnosis.path).size


@pytest.mark.parametrize("archive", NETWORKS, ids=lambda path: path.name)
def test_stored_network_repeats_its_outputs(archive, tmp_path):
    (tmp_path / "model.keras").write_bytes(lzma.decompress(archive.read_bytes()))
    files = archive.parent.glob(archive.name.replace(".keras.xz", ".*npz"))
    expected = {name: array for file in files for name, array in np.load(file).items()}
    outputs = keras.models.load_model(tmp_path / "model.keras")(expected.pop("photo").astype(np.float32))
    assert np.ptp(expected["probabilities"], axis=0).max() > 0.2
    assert ("mask" in outputs) == ("mask" in expected)
    assert_close(outputs, expected, "outputs")


def test_stored_networks_cover_every_registered_class():
    archives = [zipfile.ZipFile(io.BytesIO(lzma.decompress(path.read_bytes()))) for path in NETWORKS]
    configs = "".join(archive.read("config.json").decode() for archive in archives)
    names = {name for name in keras.saving.get_custom_objects() if name.startswith("plantkeras>")}
    # A KernelMatrix builds its DropConnectConv2D layers itself.
    assert {name for name in names if name not in configs} == {"plantkeras>DropConnectConv2D"}


def test_stored_saved_model_repeats_its_predictions(stored):
    run = stored / "format-1" / "resumed"
    files = list(map(read_sample_bytes, read_run_manifest(Run.open(run)).get_split("test")))
    outputs = tf.saved_model.load(run / "saved_model").signatures["serving_default"](image_bytes=tf.constant(files))
    assert [label.decode() for label in outputs["label"].numpy()] == read_column(run / "predictions.csv", "predicted")
    expected = np.float64(read_column(run / "predictions.csv", "confidence"))
    np.testing.assert_allclose(outputs["confidence"], expected, atol=5e-3)


def test_init_from_copies_stored_weights(stored, format_1):
    old = Run.open(stored / "format-1" / "run")
    settings = {"pretrained": False, "image_size": 32, "litert": "float32", "network": {"width": 0.25, "blocks": [1]}}
    new = plantkeras.train(format_1 / "records", "apple", init_from=old.path, seed=1, out=format_1 / "new", **settings)
    assert new.recipe.network == old.recipe.network
    np.testing.assert_equal(
        *(
            keras.models.load_model(run.path / "model.keras").get_layer("block1_conv1").get_weights()
            for run in (old, new)
        )
    )


def test_unfinished_run_resumes_to_stored_result(format_1, capsys):
    run = plantkeras.train(format_1 / "records", "alexnet", out=format_1 / "unfinished", resume=True)
    assert "Resuming after 8 steps" in capsys.readouterr().err
    losses = [
        np.float64(read_column(directory / "history.csv", "loss")) for directory in (run.path, format_1 / "resumed")
    ]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert_same_predictions(run.path, format_1 / "resumed", columns=["path", "predicted"])


def test_unfinished_run_with_ungrouped_bursts_resumes_without_leaks(format_1, capsys):
    run = plantkeras.train(format_1 / "bursts", "alexnet", out=format_1 / "unfinished-bursts", resume=True)
    assert "Resuming after 8 steps" in capsys.readouterr().err
    manifest = read_run_manifest(run)
    burst_splits = {
        (sample.path.stem[:6], sample.split) for sample in manifest.included_samples if "BURST" in sample.path.name
    }
    assert len(burst_splits) == len(dict(burst_splits)) == 8
    assert len(manifest.get_split("train")) == 24
    assert manifest.skipped


def test_unfinished_search_continues(format_1, capsys):
    settings = {"pretrained": False, "image_size": 32, "litert": "float32", "network": {"width": 0.25, "blocks": [1]}}
    result = plantkeras.search(
        format_1 / "records", "apple", grid={"penalty": [0.01, 1e6]}, out=format_1 / "search", **settings
    )
    assert "Trial 1 of 2" not in capsys.readouterr().err
    assert (result.trials[0].number, result.trials[0].val_accuracy) == (1, 1.0)
    assert result.best.recipe.penalty == 0.01


def test_unfinished_format_2_search_continues(stored, capsys):
    source, out = stored / "format-2" / "leaves" / "leaves.csv", stored / "format-2" / "search"
    settings = {"pretrained": False, "image_size": 40, "network.width": 0.125, "blocks": [1], "label_column": "label"}
    (stored_trial,) = json.loads((out / "search.json").read_text())["trials"]
    with pytest.raises(plantkeras.InputError, match="another grid"):
        plantkeras.search(source, "apple", grid={"penalty": [0.01, 1]}, out=out, **settings)
    result = plantkeras.search(source, "apple", grid={"penalty": [0.01, 1e6]}, out=out, **settings)
    assert "Trial 1 of 2" not in capsys.readouterr().err
    assert len(result.trials) == 2
    assert stored_trial in map(list, result.trials)
    assert result.best.recipe.litert == "int8"  # The built-in recipe has another precision now.
