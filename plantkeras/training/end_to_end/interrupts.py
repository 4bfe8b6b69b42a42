"""Defers SIGINT and SIGTERM until a step has ended, when the variables are consistent."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def defer_interrupts() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second one interrupts at once."""
    requested = threading.Event()

    def handle_signal(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle_signal))
        yield requested
    if requested.is_set():
        raise KeyboardInterrupt
