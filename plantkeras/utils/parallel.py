"""An ordered parallel map. Threads suffice, because OpenCV, hashlib and both runtimes release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

CPU_COUNT = os.process_cpu_count() or 1


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order, with a bounded prefetch so that memory stays constant."""
    pool = ThreadPoolExecutor(CPU_COUNT)
    try:
        yield from pool.map(function, items, buffersize=4 * CPU_COUNT)
    finally:
        pool.shutdown(cancel_futures=True)
