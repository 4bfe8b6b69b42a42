"""Files that earlier releases wrote, from synthetic leaves. Never write them again: add a directory.

In format-1, commit 0f9fbde wrote `run` and `records`, and commit e605953 the rest. `resumed` is what that commit made
of `unfinished`. The large tensors in `networks` repeat a short pattern, so that they compress.
The run in format-2 has a landscape input, and was trained on the records of format-1. Commit deaec8b wrote
the masks in `NAME.mask.npz`.
"""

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

import plantkeras
from plantkeras.datasets.integrity import read_sample_bytes
from plantkeras.datasets.prepared_records import read_prepared_samples, read_run_manifest
from plantkeras.models.loading import load_keras_model
from plantkeras.runs import Run
from plantkeras.utils.csv_io import read_csv

FORMAT_1 = Path(__file__).parent / "stored" / "format-1"
NETWORKS = sorted(FORMAT_1.parent.glob("*/networks/*.keras.xz"))
FINISHED_RUNS = ["run", "resumed", "format-2-run"]


@pytest.fixture
def stored(tmp_path):
    directory = shutil.copytree(FORMAT_1, tmp_path / "stored")
    shutil.copytree(FORMAT_1.with_name("format-2") / "run", directory / "format-2-run")
    for config_file in directory.glob("*/config.json"):
        config_file.write_text(json.dumps(json.loads(config_file.read_text()) | {"records": [f"{directory}/records"]}))
    return directory


def read_column(path, name):
    return [row[name] for row in read_csv(path)]


def assert_same_predictions(actual_directory, expected_directory, columns=("predicted", "status")):
    actual, expected = actual_directory / "predictions.csv", expected_directory / "predictions.csv"
    for name in columns:
        assert read_column(actual, name) == read_column(expected, name)
    np.testing.assert_allclose(*(np.float64(read_column(path, "confidence")) for path in (actual, expected)), atol=2e-3)


def resume_run(source, run_directory):
    recipe = json.loads(Run(run_directory).plan_file.read_text())["recipe"]
    return plantkeras.train(source, plantkeras.recipes.parse_recipe(recipe), out=run_directory, resume=True)


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_stored_run_repeats_its_predictions(stored, name):
    plantkeras.evaluate(stored / name, stored / "records", out=stored / "again")
    assert_same_predictions(stored / "again", stored / name)


@pytest.mark.parametrize("archive", NETWORKS, ids=lambda path: path.name)
def test_stored_network_repeats_its_outputs(archive, tmp_path):
    Run(tmp_path).keras_file.write_bytes(lzma.decompress(archive.read_bytes()))
    files = archive.parent.glob(archive.name.replace(".keras.xz", ".*npz"))
    expected = {name: array for file in files for name, array in np.load(file).items()}
    outputs = load_keras_model(Run(tmp_path))(expected.pop("photo").astype(np.float32))
    assert np.ptp(expected["probabilities"], axis=0).max() > 0.2
    if "mask" in outputs:  # Rounding on another CPU can flip a pixel on a boundary.
        assert np.mean(np.asarray(outputs["mask"]) != expected.pop("mask")) < 0.002
    tolerances = {"percent_diseased": {"atol": 0.5}, "ood_score": {"rtol": 0.01, "atol": 1e-4}}
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name], values, **tolerances.get(name, {"atol": 5e-3}), err_msg=name)


def test_stored_networks_cover_every_registered_class():
    archives = [zipfile.ZipFile(io.BytesIO(lzma.decompress(path.read_bytes()))) for path in NETWORKS]
    configs = "".join(archive.read("config.json").decode() for archive in archives)
    names = {name for name in keras.saving.get_custom_objects() if name.startswith("plantkeras>")}
    # A KernelMatrix builds its DropConnectConv2D layers itself.
    assert {name for name in names if name not in configs} == {"plantkeras>DropConnectConv2D"}


def test_stored_saved_model_repeats_its_predictions(stored):
    run = Run.open(stored / "resumed")
    files = [read_sample_bytes(sample) for sample in read_run_manifest(run).get_split("test")]
    outputs = tf.saved_model.load(run.saved_model).signatures["serving_default"](image_bytes=tf.constant(files))
    assert [label.decode() for label in outputs["label"].numpy()] == read_column(run.predictions_file, "predicted")
    expected = np.float64(read_column(run.predictions_file, "confidence"))
    np.testing.assert_allclose(outputs["confidence"], expected, atol=5e-3)


@pytest.mark.parametrize(
    ("name", "export_format"), [("run", "savedmodel"), ("run", "onnx"), ("format-2-run", "litert")]
)
def test_stored_run_exports(stored, name, export_format):
    assert plantkeras.export(stored / name, format=export_format, out=stored / "export").agreement.labels == 1


def test_stored_run_explains(stored):
    sample = read_prepared_samples(stored / "records")[-1]
    (stored / "leaf.jpg").write_bytes(read_sample_bytes(sample))
    (explanation,) = plantkeras.explain(stored / "run", stored / "leaf.jpg", out=stored / "explained").photos
    assert explanation.diagnosis.label == sample.label
    assert explanation.file.is_file()


def test_init_from_copies_stored_weights(stored):
    old = Run.open(stored / "run")
    settings = {"pretrained": False, "image_size": 32, "litert": "float32", "network": {"width": 0.25, "blocks": [1]}}
    new = plantkeras.train(stored / "records", "apple", init_from=old.path, seed=1, out=stored / "new", **settings)
    assert new.recipe.network == old.recipe.network
    np.testing.assert_equal(*(load_keras_model(run).get_layer("block1_conv1").get_weights() for run in (old, new)))


def test_unfinished_run_resumes_to_stored_result(stored, capsys):
    run = resume_run(stored / "records", stored / "unfinished")
    assert "Resuming after 8 steps" in capsys.readouterr().err
    losses = [
        np.float64(read_column(directory / "history.csv", "loss")) for directory in (run.path, stored / "resumed")
    ]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert_same_predictions(run.path, stored / "resumed", columns=["path", "predicted"])


def test_unfinished_run_with_ungrouped_bursts_resumes_without_leaks(stored, capsys):
    run = resume_run(stored / "bursts", stored / "unfinished-bursts")
    assert "Resuming after 8 steps" in capsys.readouterr().err
    manifest = read_run_manifest(run)
    burst_splits = {
        (sample.path.stem[:6], sample.split) for sample in manifest.included_samples if "BURST" in sample.path.name
    }
    assert len(burst_splits) == len(dict(burst_splits)) == 8
    assert len(manifest.get_split("train")) == 24
    assert manifest.skipped


def test_unfinished_search_continues(stored, capsys):
    settings = {"pretrained": False, "image_size": 32, "litert": "float32", "network": {"width": 0.25, "blocks": [1]}}
    result = plantkeras.search(
        stored / "records", "apple", grid={"penalty": [0.01, 1e6]}, out=stored / "search", **settings
    )
    assert "Trial 1 of 2" not in capsys.readouterr().err
    assert (result.trials[0].number, result.trials[0].val_accuracy) == (1, 1.0)
    assert result.best.recipe.penalty == 0.01
