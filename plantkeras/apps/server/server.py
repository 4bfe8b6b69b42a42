"""Runs an ASGI application until SIGINT or SIGTERM."""

import ctypes
import platform
import socket
from contextlib import suppress
from typing import Any, override

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from plantkeras.errors import InputError
from plantkeras.utils.console import log_info

SHUTDOWN_TIMEOUT_SECONDS = 8
"""How long requests in progress may delay the exit. Docker sends SIGKILL after 10."""
HEADER_TIMEOUT_SECONDS = 30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""Parameters of `mallopt`, from malloc.h."""


class _HeaderTimeoutProtocol(H11Protocol):
    """Drops a connection whose next request header is late. Uvicorn's keep-alive timer ends at the first byte."""

    @override
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._abort_if_waiting)

    @override
    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._abort_if_waiting)
        super().on_response_complete()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    def _abort_if_waiting(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()


def create_server(app: ASGIApp, **options: Any) -> uvicorn.Server:
    """Return a server for `app`, with further `options` of `uvicorn.Config`."""
    options |= {"http": _HeaderTimeoutProtocol, "ws": "none", "timeout_graceful_shutdown": SHUTDOWN_TIMEOUT_SECONDS}
    return uvicorn.Server(uvicorn.Config(app, **options))


def run_server(app: ASGIApp, host: str, port: int) -> None:
    """Serve `app` on `host` and `port`, where 0 selects a free port, and log its URL.

    On SIGINT or SIGTERM it stops listening, completes the requests in progress, and returns.

    Raises:
        InputError: If the address is invalid or in use.
    """
    server = create_server(app, log_level="warning")
    # Uvicorn raises the signal again after its shutdown.
    with _create_listener(host, port) as listener, suppress(KeyboardInterrupt):
        url_host = f"[{host}]" if listener.family == socket.AF_INET6 else host
        log_info(f"Serving on http://{url_host}:{listener.getsockname()[1]}/ (Ctrl-C to stop)")
        server.run([listener])


def limit_retained_memory(threshold_bytes: int = 4 << 20) -> None:
    """Make glibc release the heap's free pages, and for the rest of the process each block over `threshold_bytes`.

    Loading the default recipe's model leaves 140 MB free in the heap. And by default each thread's arena keeps up to
    64 MB, while the HEIC decoder starts new threads for every image.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, threshold_bytes)
        libc.mallopt(_M_MMAP_THRESHOLD, threshold_bytes)
        libc.malloc_trim(0)


def _create_listener(host: str, port: int) -> socket.socket:
    if not host.strip():  # The socket API would read it as every interface.
        raise InputError("--host is empty. Give 127.0.0.1 for this machine only, or 0.0.0.0 for every interface.")
    if not 0 <= port <= 65535:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        flags = "--port" if host == "127.0.0.1" else "--host or --port"
        raise InputError(f"cannot listen: {error.strerror}. Choose another {flags}.") from None
    # Connections inherit it. asyncio sets it only on listeners of its own, and without it responses wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
