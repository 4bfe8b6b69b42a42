import errno
import os

import pytest
import tensorflow as tf

from plantkeras.distributed.error_translation import translate_tensorflow_errors
from plantkeras.errors import TrainingError
from plantkeras.recipes import Recipe

RECIPE = Recipe(model="toy", batch_size=64)


@pytest.mark.slow  # TensorFlow waits 10 s for memory to come free.
def test_out_of_memory_suggests_smaller_batch_size():
    with pytest.raises(TrainingError, match=r"out of memory.*batch_size=32"), translate_tensorflow_errors(RECIPE):
        tf.random.uniform((2**29, 2**29))


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"),
        tf.errors.UnknownError(None, None, "CUDNN_STATUS_ALLOC_FAILED"),
    ],
)
def test_allocation_errors_suggest_smaller_batch_size(error):
    with pytest.raises(TrainingError, match="batch_size=32"), translate_tensorflow_errors(RECIPE):
        raise error


def test_full_disk_raises_os_error():
    with pytest.raises(OSError) as caught, translate_tensorflow_errors(RECIPE):
        raise tf.errors.ResourceExhaustedError(None, None, f"photos.tfrecord; {os.strerror(errno.ENOSPC)}")
    assert caught.value.errno == errno.ENOSPC


def test_unrelated_errors_pass_through():
    with pytest.raises(tf.errors.UnavailableError), translate_tensorflow_errors(RECIPE):
        raise tf.errors.UnavailableError(None, None, "on one machine")
