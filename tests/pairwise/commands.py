"""One check for each command: it runs the command on a trained run, and asserts on the result."""

import contextlib
import io
import json
import math
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from plantkeras.cli import main
from plantkeras.exporters.formats import FORMATS
from plantkeras.images.codec import decode_image
from plantkeras.inference.predictor import Predictor
from plantkeras.runs import Run
from plantkeras.sources.synthetic import draw_leaf
from plantkeras.utils.csv_io import read_csv
from tests.apps.server.running_server import serve_in_thread
from tests.synthetic_predictions import make_heads

CLASSES = ["healthy", "powdery_mildew", "rust"]
IMAGES_PER_CLASS = 16
MAX_GRAPH_BYTES = 400_000
MIN_ACCURACY = 2 / 3
"""Twice the chance level."""


def run_command(*arguments):
    """Run the command line in this process, assert exit code 0, and return its standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exit_code = main(list(map(str, arguments)))
    assert exit_code == 0, arguments
    return output.getvalue()


def read_test_inputs(run):
    """Return the model inputs of each row of predictions.csv."""
    predictor = Predictor(run)
    images = [decode_image(Path(row["path"]).read_bytes()) for row in read_csv(run.predictions_file)]
    return [predictor.preprocessor(image).inputs for image in images]


def is_accurate(run):
    """Whether the settings give a fitted head on embeddings that quantization preserves.

    A few steps do not fit a head that is random, or that was fitted on the colour view of the `init_from` run.
    """
    recipe = run.recipe
    is_fitted = recipe.frozen or (bool(recipe.init_from) and recipe.views == ("colour",))
    return is_fitted and (recipe.litert != "int8" or recipe.model == "vgg16_gap")


def get_size(path):
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def check_predict(run):
    expected = read_csv(run.predictions_file)
    lines = run_command("predict", run.path, *(row["path"] for row in expected), "--json").splitlines()
    for actual, row in zip(map(json.loads, lines), expected, strict=True):
        assert (actual["label"], actual["status"]) == (row["predicted"], row["status"])
        assert actual["confidence"] == pytest.approx(float(row["confidence"]), abs=1e-3)
        assert sum(actual["probabilities"].values()) == pytest.approx(1, abs=1e-3)


def check_serve(run):
    with serve_in_thread(run.path) as client:
        for row in read_csv(run.predictions_file):
            actual = client.post("/predict", content=Path(row["path"]).read_bytes()).json()
            assert (actual["label"], actual["status"]) == (row["predicted"], row["status"])
            assert actual["confidence"] == pytest.approx(float(row["confidence"]), abs=1e-3)


def check_measure(run):
    """`measure` reads the run's predictions.csv as a table of images."""
    rows = read_csv(run.predictions_file)
    measurements = list(map(json.loads, run_command("measure", run.predictions_file, "--json").splitlines()))
    assert [each["path"] for each in measurements] == [row["path"] for row in rows]
    percentages = {label: [] for label in CLASSES}
    for measurement, row in zip(measurements, rows, strict=True):
        percentages[row["label"]].append(measurement["percent_diseased"])
    assert np.median(percentages["rust"]) > np.median(percentages["healthy"])


def check_suggest(run, image_directory, output_path):
    """Of a directory that holds the run's labeled images and three more, only those three are suggested."""
    new_paths = [output_path.with_name(f"new-{label}.png") for label in CLASSES]
    for label, path in zip(CLASSES, new_paths, strict=True):
        Image.fromarray(draw_leaf(label, np.random.default_rng([7, len(label)]))).save(path)
    run_command("suggest", image_directory, *new_paths, "--count", 3, "--model", run.path, "--out", output_path)
    assert {Path(row["path"]).name for row in read_csv(output_path)} == {path.name for path in new_paths}


def check_review(run, output_path):
    """The page lists the run's images in the order of label_issues.csv."""
    with mock.patch("plantkeras.workflows.review.run_server") as run_server:
        run_command("review", run.path, "--out", output_path)
    order = TestClient(run_server.call_args.args[0], "http://127.0.0.1:8001").get("/table.json").json()["order"]
    assert read_csv(run.split_file)[order[0]]["path"] == read_csv(run.label_issues_file)[0]["path"]
    assert len(order) == len(CLASSES) * IMAGES_PER_CLASS


def check_evaluate(run):
    metrics, rows = json.loads(run_command("evaluate", run.path, "--json")), read_csv(run.predictions_file)
    assert metrics["count"] == run.metrics["test"]["count"] == len(rows)
    assert metrics["accuracy"] == pytest.approx(np.mean([row["label"] == row["predicted"] for row in rows]))


def check_explain(run, method, output_directory):
    row = read_csv(run.predictions_file)[-1]
    output = run_command("explain", run.path, row["path"], "--method", method, "--out", output_directory)
    assert f": {row['predicted']}" in output
    (path,) = output_directory.glob(f"*-{method}.png")
    overlay, image = (np.asarray(Image.open(file).convert("RGB"), float) for file in (path, row["path"]))
    assert overlay.shape == image.shape
    assert overlay.std(axis=(0, 1)).min() > 1
    assert abs(overlay - image).max() > 20


def check_export(run, format, int8, path):
    arguments = ["export", str(run.path), "--format", format, *int8.split(), "--out", str(path)]
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        exit_code = main(arguments)
    # Rounding may change the labels of a head whose classes are nearly tied, or of a backbone that int8 degrades.
    is_exact = not int8 and (format in ("onnx", "web") or run.recipe.litert != "int8")
    if exit_code and not is_exact and not is_accurate(run):
        assert "significantly below the required" in errors.getvalue()
        assert not path.exists()
        return
    assert exit_code == 0, errors.getvalue()
    if format == "web":
        assert (path / "index.html").is_file()
        parts = json.loads((path / "app.json").read_text())["device"]["model"]
        content = b"".join((path / part["url"]).read_bytes() for part in parts)
        format, path = "onnx", path / "joined.onnx"
        path.write_bytes(content)
    runtime, expected = FORMATS[format].load(path, make_heads(run.classes)), read_csv(run.predictions_file)
    labels = [runtime(inputs).label for inputs in read_test_inputs(run)]
    assert sum(label != row["predicted"] for label, row in zip(labels, expected, strict=True)) <= 1
    # float32 takes four bytes for each parameter. DINOv2's unused position embeddings are not exported.
    if int8:
        assert get_size(path) < 2 * run.costs["parameters"] + MAX_GRAPH_BYTES
    elif format == "savedmodel" or run.recipe.litert == "float32":
        assert get_size(path) > 2 * run.costs["parameters"]


def check_compare(run, other, output_directory):
    run_command("compare", run.path, other.path, "--out", output_directory)
    actual = {row["run"]: float(row["accuracy"]) for row in read_csv(output_directory / "comparison.csv")}
    assert actual == pytest.approx({each.path.name: each.metrics["test"]["accuracy"] for each in (run, other)})


def check_search(run, source, options, output_directory):
    """`options` repeat the settings of `run`, whose penalty is one of the two in the grid."""
    grid = f"penalty={run.recipe.penalty},1e6"
    assert run.config["head"]["patch_fraction"] == 0
    # Without a patch head to replace the useless linear head, the trials differ in their penalty alone.
    with mock.patch("plantkeras.training.probe.fit.MIN_ERROR_COUNT", math.inf):
        run_command("search", source, "--recipe", run.recipe.name, *options, "--grid", grid, "--out", output_directory)
    best, worst = read_csv(output_directory / "trials.csv")
    assert float(best["val_loss"]) < float(worst["val_loss"])
    best_run = Run.open(output_directory / "best")
    assert best_run.recipe == run.recipe
    assert best_run.predictions_file.read_text() == run.predictions_file.read_text()


def check_audit(run, output_directory):
    audit = json.loads(run_command("audit", run.split_file, "--json", "--out", output_directory))
    assert audit["classes"] == dict.fromkeys(CLASSES, IMAGES_PER_CLASS)
    assert not audit["leaks"]


def check_prepare(run, output_directory):
    """The records keep the run's split, so the run scores the same on them."""
    run_command("prepare", run.split_file, "--out", output_directory)
    metrics = json.loads(run_command("evaluate", run.path, output_directory, "--json"))
    assert (metrics["count"], metrics["errors"]) == (run.metrics["test"]["count"], run.metrics["test"]["errors"])


def check_recipes(run):
    assert run.recipe.description in run_command("recipes")
    printed = tomllib.loads(run_command("recipes", run.recipe.name))
    assert (printed["model"], printed["litert"], printed["frozen"]) == (run.recipe.model, run.recipe.litert, True)
