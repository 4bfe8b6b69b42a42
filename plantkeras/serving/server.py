"""Runs an ASGI application until SIGINT or SIGTERM."""

import socket
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from plantkeras.errors import InputError
from plantkeras.utils.console import log_info

SHUTDOWN_TIMEOUT_SECONDS = 8
"""How long requests in progress may delay the exit. Docker sends SIGKILL after 10."""


def run_server(app: ASGIApp, host: str, port: int) -> None:
    """Serve `app` on `host` and `port`, where 0 selects a free port, and log its URL.

    On SIGINT or SIGTERM it stops listening, completes the requests in progress, and returns.

    Raises:
        InputError: If the address is invalid or in use.
    """
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS)
    # Uvicorn raises the signal again after its shutdown.
    with _create_listener(host, port) as listener, suppress(KeyboardInterrupt):
        url_host = f"[{host}]" if listener.family == socket.AF_INET6 else host
        log_info(f"Serving on http://{url_host}:{listener.getsockname()[1]}/ (Ctrl-C to stop)")
        uvicorn.Server(config).run([listener])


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
