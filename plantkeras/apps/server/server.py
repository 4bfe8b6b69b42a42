"""Runs an ASGI application until SIGINT or SIGTERM."""

import asyncio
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


class _HeaderTimeoutProtocol(H11Protocol):
    """Drops a connection whose next request header is late. Uvicorn's keep-alive timer ends at the first byte."""

    _header_timer: asyncio.TimerHandle

    @override
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_header_timer()

    @override
    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._start_header_timer()
        super().on_response_complete()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    def _start_header_timer(self) -> None:
        def abort_if_waiting() -> None:
            if self.cycle is None or self.cycle.response_complete:
                self.transport.abort()

        self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, abort_if_waiting)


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
