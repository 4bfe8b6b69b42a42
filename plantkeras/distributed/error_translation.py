"""Translates TensorFlow's out-of-memory, disk-full and lost-worker errors into errors with a remedy."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from plantkeras.distributed.cluster import WorkerUnavailableError, read_cluster
from plantkeras.errors import TrainingError
from plantkeras.recipes import Recipe

_DISK_FULL_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CUDA_OUT_OF_MEMORY = re.compile("out of memory|OUT_OF_MEMORY|ALLOC(ATION)?_FAILED")
_CONNECTION_CODES = (tf.errors.UNAVAILABLE, tf.errors.DEADLINE_EXCEEDED, tf.errors.ABORTED, tf.errors.CANCELLED)


@contextmanager
def translate_tensorflow_errors(recipe: Recipe) -> Iterator[None]:
    """Raise `OSError` for a full disk, and `TrainingError` with advice for `recipe` when memory runs out.

    Lost workers are handled as in `translate_worker_errors`. Other errors pass through.
    """
    try:
        with translate_worker_errors():
            yield
    except (tf.errors.OpError, MemoryError) as error:
        for code in _DISK_FULL_CODES:  # TensorFlow raises ResourceExhaustedError for a full disk too.
            if os.strerror(code) in str(error):
                raise OSError(code, os.strerror(code)) from error
        if isinstance(error, tf.errors.ResourceExhaustedError | MemoryError) or _CUDA_OUT_OF_MEMORY.search(str(error)):
            raise TrainingError(f"out of memory. Train again with {_suggest_settings(recipe)}.") from error
        raise


@contextmanager
def translate_worker_errors() -> Iterator[None]:
    """Raise `WorkerUnavailableError` in place of TensorFlow's connection errors, if there are several workers."""
    try:
        yield
    except tf.errors.OpError as error:
        is_disconnected = error.error_code in _CONNECTION_CODES or "Collective ops is aborted" in str(error)
        if is_disconnected and read_cluster().worker_count > 1:
            raise WorkerUnavailableError(
                "lost contact with another worker. Check its log, then restart every worker with --resume."
            ) from error
        raise


def _suggest_settings(recipe: Recipe) -> str:
    """Return the change to `recipe` that would reduce its memory use."""
    if recipe.frozen:
        return "--set copies=0" if recipe.copies else "a smaller image_size, or fewer images"
    return f"--set batch_size={recipe.batch_size // 2}" if recipe.batch_size >= 4 else "a smaller image_size"
