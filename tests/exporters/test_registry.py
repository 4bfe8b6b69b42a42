"""A tiny version of every model trains for a step, and gives the same outputs from every format in a fresh process."""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from plantkeras.conversion.converter import attach_head, convert_backbone
from plantkeras.conversion.tracing import call_with_named_inputs
from plantkeras.exporters.saved_model import write_saved_model
from plantkeras.images.codec import resize_image
from plantkeras.layers import Verdict
from plantkeras.models import REGISTRY, create_model
from plantkeras.models.factory import extract_backbone, extract_head
from plantkeras.sources.synthetic import LABELS, draw_leaf


def run_train_step(network, inputs):
    kernel = network.get_layer("logits").kernel
    before = kernel.numpy()
    with tf.GradientTape() as tape:
        logits = call_with_named_inputs(network, inputs, training=True)
        loss = keras.losses.sparse_categorical_crossentropy(np.arange(len(LABELS)), logits, from_logits=True)
    weights = network.trainable_weights
    gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, weights), 0.001)
    for weight, gradient in zip(weights, gradients, strict=True):
        if gradient is not None:  # DINOv2 has a mask token that only its pretraining uses.
            weight.assign_sub(gradient)
    assert (kernel.numpy() != before).any()


def create_sensitive_verdict(network, inputs):
    """Return a layer that amplifies differences: an untrained network's outputs are too uniform to test an export."""
    embeddings, logits = extract_head(network)(call_with_named_inputs(extract_backbone(network), inputs))
    network.get_layer("logits").bias.assign_sub(np.mean(logits, axis=0))
    verdict = Verdict(LABELS, name="verdict")
    verdict.build([embeddings.shape, logits.shape])
    verdict.temperature.assign(np.std(logits, axis=0).mean())
    verdict.max_distance.assign(np.median(verdict.compute_ood_score(embeddings)))
    verdict.min_confidence.assign(0.6)
    return verdict


def write_all_formats(name, directory):
    keras.utils.set_random_seed(0)
    network = create_model(name, len(LABELS), **REGISTRY[name].tiny)
    rng, size = np.random.default_rng(0), network.inputs[0].shape[1]
    inputs = {
        tensor.name: np.stack([resize_image(draw_leaf(label, rng, 96), size, size) for label in LABELS])
        for tensor in network.inputs
    }
    run_train_step(network, inputs)
    verdict = create_sensitive_verdict(network, inputs)
    model = keras.Model(network.input, verdict([network.get_layer("features").output, network.output]))
    backbone = convert_backbone(extract_backbone(network), "float32")
    converted = attach_head(backbone, extract_head(network, verdict), verdict.metadata)

    directory.mkdir()
    np.savez(directory / "inputs", **inputs)
    np.savez(directory / "expected", **call_with_named_inputs(model, inputs))
    model.save(directory / "model.keras")
    write_saved_model(model, directory / "saved_model")
    (directory / "model.tflite").write_bytes(converted.to_litert())
    (directory / "model.onnx").write_bytes(converted.to_onnx())


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("registry")
    for name in REGISTRY:
        write_all_formats(name, directory / name)
    subprocess.run([sys.executable, Path(__file__).with_name("reload_models.py"), directory], check=True)
    return directory


@pytest.mark.parametrize("format_name", ["keras", "saved_model", "litert", "onnx"])
@pytest.mark.parametrize("name", REGISTRY)
def test_reloaded_model_repeats_outputs(models_directory, name, format_name):
    expected, actual = (np.load(models_directory / name / f"{file}.npz") for file in ("expected", format_name))
    assert np.ptp(expected["probabilities"], axis=0).max() > 0.2
    np.testing.assert_allclose(actual["probabilities"], expected["probabilities"], atol=0.01)
    np.testing.assert_array_equal(actual["status"], expected["status"])
