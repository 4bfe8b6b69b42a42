import errno
import os
from types import SimpleNamespace

import pytest
import tensorflow as tf

from plantkeras.errors import TrainingError
from plantkeras.recipes import Recipe
from plantkeras.training.distributed import error_translation
from plantkeras.training.distributed.error_translation import translate_tensorflow_errors

RECIPE = Recipe(model="toy", batch_size=64)


@pytest.mark.slow  # TensorFlow waits 10 s for memory to come free.
def test_failed_allocation_raises_training_error():
    with pytest.raises(TrainingError, match="out of memory"), translate_tensorflow_errors(RECIPE):
        tf.random.uniform((2**29, 2**29))


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"),
        tf.errors.UnknownError(None, None, "CUDNN_STATUS_ALLOC_FAILED"),
        tf.errors.InternalError(None, None, "Failed copying input tensor: Dst tensor is not initialized."),
        tf.errors.NotFoundError(None, None, "No algorithm worked!"),
    ],
)
def test_gpu_allocation_errors_suggest_cpu(monkeypatch, error, is_frozen):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["GPU:0"])
    recipe = Recipe(model="toy", frozen=is_frozen, copies=2)
    with pytest.raises(TrainingError, match="GPU is out of memory") as caught, translate_tensorflow_errors(recipe):
        raise error
    assert "CUDA_VISIBLE_DEVICES=-1" in str(caught.value)
    assert "copies" not in str(caught.value) and "batch_size" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "worker_count", "advice"),
    [({}, 1, "smaller recipe"), ({}, 2, "batch_size=32"), ({"frozen": True, "copies": 2}, 1, "copies=0")],
)
def test_host_allocation_error_suggests_setting_that_applies(monkeypatch, settings, worker_count, advice):
    monkeypatch.setattr(error_translation, "read_cluster", lambda: SimpleNamespace(worker_count=worker_count))
    recipe = Recipe(model="toy", batch_size=64, **settings)
    with pytest.raises(TrainingError, match=advice), translate_tensorflow_errors(recipe):
        raise MemoryError


def test_full_disk_raises_os_error():
    with pytest.raises(OSError) as caught, translate_tensorflow_errors(RECIPE):
        raise tf.errors.ResourceExhaustedError(None, None, f"photos.tfrecord; {os.strerror(errno.ENOSPC)}")
    assert caught.value.errno == errno.ENOSPC


def test_unrelated_errors_pass_through():
    with pytest.raises(tf.errors.UnavailableError), translate_tensorflow_errors(RECIPE):
        raise tf.errors.UnavailableError(None, None, "on one machine")
