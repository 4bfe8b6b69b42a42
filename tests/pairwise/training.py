"""Assertions that a run reflects each of its settings."""

import functools
import math

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from plantkeras.datasets.manifest import read_samples
from plantkeras.inference.litert_runtime import LiteRTModel
from plantkeras.models.loading import load_keras_model
from plantkeras.recipes import load_recipe, parse_setting
from plantkeras.utils.csv_io import read_csv
from tests.pairwise.commands import CLASSES, IMAGES_PER_CLASS, MIN_ACCURACY, is_accurate, read_test_inputs
from tests.pairwise.factors import get_settings

_load_base_model = functools.cache(load_keras_model)


def check_train(run, row, base_run):
    """`base_run` is the frozen run of the same recipe: it has the pretrained weights, and is the `init_from` run."""
    settings = {key: parse_setting(value) for key, value in get_settings(row).items()}
    if "init_from" in settings:
        settings["init_from"] = base_run.path
    settings["aspect_ratio"] = settings["aspect_ratio"] or 1  # The images are square, and so is `base_run`'s input.
    assert run.recipe == load_recipe(row["recipe"], settings)
    assert run.classes == CLASSES
    assert any(run.logs.glob("**/*tfevents*")) == run.recipe.tensorboard
    if is_accurate(run):
        assert run.metrics["test"]["accuracy"] >= MIN_ACCURACY
    base_model = _load_base_model(base_run)
    model = base_model if run == base_run else load_keras_model(run)
    height, width = model.inputs[0].shape[1:3]
    assert width / height == pytest.approx(run.recipe.aspect_ratio, abs=0.25)
    _check_split(run, base_run)
    _check_history(run)
    _check_weights(run, model, base_model)
    _check_litert_file(run, model)


def _check_split(run, base_run):
    hashes, base_hashes = (
        {
            split: {
                image.sha256 for image in read_samples(each.split_file) if image.split == split and not image.excluded
            }
            for split in ("train", "val", "test")
        }
        for each in (run, base_run)
    )
    if run.recipe.init_from:
        assert hashes["test"] and hashes["test"] <= base_hashes["test"]
        return
    for split, fraction in ("val", run.recipe.val_share), ("test", run.recipe.test_share):
        assert len(hashes[split]) == pytest.approx(fraction * len(CLASSES) * IMAGES_PER_CLASS, abs=2.5)
    if all(getattr(run.recipe, key) == getattr(base_run.recipe, key) for key in ("val_share", "test_share")):
        assert (hashes == base_hashes) == (run.recipe.seed == base_run.recipe.seed)


def _check_history(run):
    recipe, history = run.recipe, read_csv(run.history_file)
    losses = [float(row["loss"]) for row in history]
    assert np.isfinite(losses).all()
    if recipe.frozen:
        assert losses[-1] < math.log(len(CLASSES))
        return
    assert (
        min(recipe.epochs, recipe.patience + 1 if recipe.patience else recipe.epochs) <= len(history) <= recipe.epochs
    )
    final_rate = float(history[-1]["learning_rate"])
    assert (
        final_rate == recipe.learning_rate if recipe.schedule == "constant" else 0 < final_rate <= recipe.learning_rate
    )
    if recipe.schedule != "constant" and recipe.epochs > 1:
        assert final_rate < float(history[0]["learning_rate"])


def _check_weights(run, model, base_model):
    """The backbone starts from the pretrained weights, and changes exactly when it is not frozen."""
    kernel, pretrained_kernel = (
        next(weight.numpy() for weight in each.weights if weight.name == "kernel") for each in (model, base_model)
    )
    change = np.linalg.norm(kernel - pretrained_kernel) / np.linalg.norm(pretrained_kernel)
    assert change == 0 if run.recipe.frozen else 0 < change < 0.1
    if run.recipe.init_from and not run.recipe.frozen:
        head, base_head = (each.get_layer("logits").kernel.numpy().ravel() for each in (model, base_model))
        assert np.corrcoef(head, base_head)[0, 1] > 0.8


def _check_litert_file(run, model):
    """model.tflite has the precision of the `litert` key, and approximates model.keras."""
    assert run.saved_model.is_dir() or run.recipe.litert == "int8"
    if run.recipe.litert == "int8" and not is_accurate(run) and not run.litert_file.exists():  # It disagreed.
        assert b"QLinearConv" in run.onnx_file.read_bytes()
        return
    interpreter = Interpreter(str(run.litert_file))
    dtypes = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    operators = [op for op in interpreter._get_ops_details() if op["op_name"] in ("CONV_2D", "FULLY_CONNECTED")]
    has_int8_weights = np.int8 in dtypes.values()
    has_int8_inputs = any(dtypes[op["inputs"][0]] == np.int8 for op in operators)
    assert (has_int8_inputs, has_int8_weights) == (run.recipe.litert == "int8", run.recipe.litert != "float32")

    if run.recipe.litert != "int8":
        inputs, runtime = read_test_inputs(run), LiteRTModel(run.litert_file.read_bytes())
        batch = np.array([each[model.inputs[0].name] for each in inputs], np.float32)
        actual = [runtime(each)["probabilities"] for each in inputs]
        np.testing.assert_allclose(actual, model(batch)["probabilities"], atol=5e-3)
