"""The application of `serve`, on a real socket in a thread of the test process."""

import socket
from contextlib import contextmanager
from threading import Thread
from unittest import mock

import httpx2
import uvicorn

import plantkeras


@contextmanager
def serve_in_thread(model, advice=None, port=0):
    """Yield an HTTP client for the application that `plantkeras.serve(model, advice=advice)` runs."""
    with mock.patch("plantkeras.workflows.serve.run_server") as run_server:
        plantkeras.serve(model, advice=advice)
    server = uvicorn.Server(uvicorn.Config(run_server.call_args.args[0], log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            with httpx2.Client(base_url=base_url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
