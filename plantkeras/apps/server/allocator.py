"""Makes glibc's allocator return freed memory to the system."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""Parameters of `mallopt`, from malloc.h."""
_THRESHOLD_BYTES = 4 << 20


def limit_retained_memory() -> None:
    """Release the heap's free pages, and from now on each freed block over `_THRESHOLD_BYTES`.

    Loading the default recipe's model leaves 140 MB free in the heap. And by default each thread's arena keeps up to
    64 MB, while the HEIC decoder starts new threads for every image.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _THRESHOLD_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _THRESHOLD_BYTES)
        libc.malloc_trim(0)
