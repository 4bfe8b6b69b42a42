"""Training and embedding with layers that fail at run time above some batch size."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from plantkeras.training.embeddings.extractor import KerasExtractor
from plantkeras.training.end_to_end import loop
from tests.training.end_to_end.test_loop import interrupt_training
from tests.training.end_to_end.toy_model import fit_toy_model, get_cpu_context, limit_batch_memory

SETTINGS = {"batch_size": 11, "weight_decay": 0.05, "clip_norm": 0.5, "schedule": "cosine"}


@pytest.fixture(scope="module")
def unlimited(tmp_path_factory):
    return fit_toy_model(tmp_path_factory.mktemp("unlimited"), **SETTINGS)


def test_halved_batches_give_same_weights_and_history(tmp_path, monkeypatch, capsys, unlimited):
    limit_batch_memory(monkeypatch, 4)
    fitted = fit_toy_model(tmp_path, **SETTINGS)
    output = capsys.readouterr().err
    assert "running 6 images" in output and "running 3 images" in output and "running 2" not in output
    np.testing.assert_allclose(fitted.weights, unlimited.weights, atol=1e-5)
    assert fitted.state.history == [pytest.approx(row, rel=1e-4) for row in unlimited.state.history]


def test_failure_in_backward_pass_of_later_step_updates_no_weight(tmp_path, monkeypatch):
    """The first layer's gradient fails once, after the last layer's is complete."""
    call, call_count = keras.layers.Dense.call, iter(range(1000))

    def check_gradient(gradient):
        if next(call_count) == 5:
            raise MemoryError  # TensorFlow reports it as ResourceExhaustedError.
        return gradient

    @tf.custom_gradient
    def add_gradient_check(x):
        return tf.identity(x), lambda dy: tf.ensure_shape(tf.numpy_function(check_gradient, [dy], dy.dtype), dy.shape)

    def call_with_check(layer, inputs):
        return add_gradient_check(call(layer, inputs)) if layer.units == 8 else call(layer, inputs)

    settings = SETTINGS | {"clip_norm": 0}  # Clipping would wait for every gradient.
    expected = fit_toy_model(tmp_path / "expected", **settings)
    monkeypatch.setattr(keras.layers.Dense, "call", call_with_check)
    np.testing.assert_allclose(fit_toy_model(tmp_path / "actual", **settings).weights, expected.weights, atol=1e-5)
    assert next(call_count) == 6 + 2 * 7  # The other seven steps have two micro-batches each.


def test_halved_run_resumes_with_more_memory(tmp_path, unlimited):
    with pytest.MonkeyPatch.context() as patch:
        limit_batch_memory(patch, 6)
        interrupt_training(tmp_path, 5, **SETTINGS)
    np.testing.assert_allclose(fit_toy_model(tmp_path, **SETTINGS).weights, unlimited.weights, atol=1e-5)


def test_halved_batches_train_with_dropout_normalization_and_float16(tmp_path, monkeypatch):
    limit_batch_memory(monkeypatch, 4)
    fitted = fit_toy_model(tmp_path, stochastic=True, precision="mixed_float16")
    assert fitted.get_column("loss")[-1] < 0.8 * fitted.get_column("loss")[0]
    assert fitted.model.layers[2].moving_mean.numpy().any()


def test_error_is_raised_if_two_images_do_not_fit(tmp_path, monkeypatch, capsys):
    limit_batch_memory(monkeypatch, 1)
    with pytest.raises(tf.errors.OpError, match="No algorithm worked"):
        fit_toy_model(tmp_path, batch_size=4)
    assert capsys.readouterr().err.count("Out of memory") == 1


def test_other_errors_are_not_retried(tmp_path, monkeypatch, capsys):
    def raise_error(*arguments):
        raise tf.errors.InternalError(None, None, "unrelated")

    monkeypatch.setattr(loop, "draw_batches", raise_error)
    with pytest.raises(tf.errors.InternalError):
        fit_toy_model(tmp_path)
    assert "Out of memory" not in capsys.readouterr().err


def test_extractor_halves_its_batch_and_keeps_order(monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(37, 2, 2, 3), dtype=np.uint8)
    image = keras.Input((2, 2, 3), name="photo")
    backbone = keras.Model(image, {"vector": keras.layers.Dense(4)(keras.layers.Flatten()(image))})
    expected, dataset = backbone(images)["vector"], tf.data.Dataset.from_tensor_slices({"photo": images})
    with monkeypatch.context() as patch:
        limit_batch_memory(patch, 9)
        outputs = list(KerasExtractor(backbone, get_cpu_context(1))(dataset))
    np.testing.assert_allclose([each["vector"] for each in outputs], expected, atol=1e-3)
    limit_batch_memory(monkeypatch, 0)
    with pytest.raises(tf.errors.OpError, match="No algorithm worked"):
        list(KerasExtractor(backbone, get_cpu_context(1))(dataset))
