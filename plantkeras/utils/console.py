"""Log messages and progress bars on standard error, and suppression of native library logs.

tqdm is imported lazily, because `predict` runs without it.
"""

import io
import logging
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any

LOG_INTERVAL_SECONDS = 5
_STDERR = 2
_suppression_lock = threading.Lock()
_suppression = ExitStack()
_suppression_count = 0
_original_descriptors: list[int] = []
"""Holds the duplicate of descriptor 2 for as long as native logs go to the null device."""


def log_info(message: str) -> None:
    """Print `message` to standard error without breaking a progress bar."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)


def track_progress(
    items: Iterable[Any] | None, title: str, *, total: int | None = None, unit: str = "image", initial: int = 0
) -> Any:
    """Return a tqdm progress bar over `items`, or one to update manually if `items` is None.

    Outside a terminal or notebook, it prints a plain line every `LOG_INTERVAL_SECONDS`.
    """
    from tqdm import tqdm

    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.5 if is_interactive else LOG_INTERVAL_SECONDS
    style: dict[str, Any] = {} if is_interactive else {"file": _LineWriter(), "position": 0, "ncols": 0}
    style |= {"delay": interval, "mininterval": interval}
    # Without smoothing, the estimated remaining time includes recurring pauses, such as validation.
    return tqdm(items, title, total, leave=False, unit=unit, initial=initial, miniters=1, smoothing=0, **style)


class _LineWriter:
    """A stream for tqdm that prints each redraw as a line on standard error and drops blank output."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


@contextmanager
def suppress_native_logs() -> Iterator[None]:
    """Discard what TensorFlow's and LiteRT's native code logs, unless `PLANTKERAS_VERBOSE` is set.

    Calls may overlap in any order, in any threads: the first redirects, and the last to end restores.
    """
    global _suppression_count
    with _suppression_lock:
        if not _suppression_count and not os.environ.get("PLANTKERAS_VERBOSE"):
            _redirect_native_logs(_suppression)
        _suppression_count += 1
    try:
        yield
    finally:
        with _suppression_lock:
            _suppression_count -= 1
            if not _suppression_count:
                _suppression.close()


def record_native_logs() -> None:
    """Keep the logs that `suppress_native_logs` is discarding, until it ends, to explain a crash in native code."""
    from plantkeras.utils.crash_report import report_crash

    with _suppression_lock:
        if _original_descriptors:
            _suppression.enter_context(report_crash(_STDERR, _original_descriptors.pop()))


def _redirect_native_logs(stack: ExitStack) -> None:
    """Point file descriptor 2 at the null device and disable `logging`, until `stack` closes.

    Native code writes to that descriptor at any log level. If `sys.stderr` does too, it moves to a duplicate.
    """
    original = stack.enter_context(io.FileIO(os.dup(_STDERR), "w"))
    if sys.__stderr__ and sys.stderr is sys.__stderr__:
        duplicate = io.FileIO(original.fileno(), "w", closefd=False)
        stream = io.TextIOWrapper(duplicate, sys.stderr.encoding, "backslashreplace", write_through=True)
        stack.enter_context(redirect_stderr(stream))
    stack.callback(os.dup2, original.fileno(), _STDERR)
    with io.FileIO(os.devnull, "w") as null_device:
        os.dup2(null_device.fileno(), _STDERR)
    _original_descriptors.append(original.fileno())
    stack.callback(_original_descriptors.clear)
    stack.callback(logging.disable, logging.root.manager.disable)
    logging.disable(logging.ERROR)
