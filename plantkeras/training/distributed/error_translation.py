"""Translates TensorFlow's out-of-memory, disk-full and lost-worker errors into errors with a remedy."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from plantkeras.errors import TrainingError
from plantkeras.recipes import Recipe
from plantkeras.training.distributed.cluster import WorkerUnavailableError, read_cluster
from plantkeras.utils.cuda import prepare_cuda

_DISK_FULL_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OUT_OF_MEMORY_PATTERN = re.compile(
    "out of memory|OUT_OF_MEMORY|ALLOC(ATION)?_FAILED"
    "|Dst tensor is not initialized"  # A copy to the GPU found no memory.
    "|No algorithm (without scratch )?worked"  # cuDNN's autotuner found none for its workspace.
)
_CONNECTION_CODES = (tf.errors.UNAVAILABLE, tf.errors.DEADLINE_EXCEEDED, tf.errors.ABORTED, tf.errors.CANCELLED)


@contextmanager
def translate_tensorflow_errors(recipe: Recipe) -> Iterator[None]:
    """Raise `OSError` for a full disk, and `TrainingError` with advice for `recipe` when memory runs out.

    Lost workers are handled as in `translate_worker_errors`. Other errors pass through, and `prepare_cuda` explains
    fatal ones.
    """
    prepare_cuda()
    try:
        with translate_worker_errors():
            yield
    except (tf.errors.OpError, MemoryError) as error:
        if is_out_of_memory(error):
            raise TrainingError(_describe_out_of_memory(error, recipe)) from error
        if code := _find_disk_full_code(error):
            raise OSError(code, os.strerror(code)) from error
        raise


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` reports a failed allocation, on any device."""
    if isinstance(error, tf.errors.ResourceExhaustedError):  # TensorFlow raises it for a full disk too.
        return not _find_disk_full_code(error)
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY_PATTERN.search(str(error)))


def _find_disk_full_code(error: Exception) -> int | None:
    return next((code for code in _DISK_FULL_CODES if os.strerror(code) in str(error)), None)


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


def _describe_out_of_memory(error: Exception, recipe: Recipe) -> str:
    """Return a message with the remedies that are left. One worker has already halved its batch as far as it can."""
    is_gpu = not isinstance(error, MemoryError) and bool(tf.config.get_visible_devices("GPU"))
    worker_count = read_cluster().worker_count
    if not recipe.frozen and worker_count > 1 and recipe.batch_size >= 4 * worker_count:
        setting = f"--set batch_size={recipe.batch_size // 2}"
    elif recipe.frozen and recipe.copies and not is_gpu:
        setting = "--set copies=0"
    else:
        setting = "a smaller recipe or image_size"
    if is_gpu:
        return (
            "the GPU is out of memory. Close the other programs that nvidia-smi lists, use the CPU with "
            f"CUDA_VISIBLE_DEVICES=-1, or start a new run with {setting}."
        )
    return f"out of memory. Close other programs, or start a new run with {setting}."
