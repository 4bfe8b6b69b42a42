"""Disables the thread pools of OpenCV and BLAS while images are processed in Python threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
from threadpoolctl import threadpool_limits


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Limit OpenCV and BLAS to the calling thread. On small arrays, their workers spin for longer than they compute."""
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(thread_count)
