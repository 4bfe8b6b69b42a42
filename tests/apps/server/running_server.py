"""The application of `serve`, on a real socket in a thread of the test process."""

import socket
import time
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from unittest import mock

import httpx2

import plantkeras
from plantkeras.apps.server.server import create_server

MODEL = Path(__file__).parents[2] / "stored" / "format-1" / "run" / "model.tflite"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def start_upload(client, content_length, sent_byte_count):
    """Yield the response stream of a request of which only `sent_byte_count` bytes of the body are sent."""
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        header = f"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: {content_length}\r\n\r\n"
        connection.sendall(header.encode() + bytes(sent_byte_count))
        with connection.makefile("rb") as stream:
            yield stream


@contextmanager
def serve_in_thread(model, advice=None, port=0):
    """Yield an HTTP client for the application that `plantkeras.serve(model, advice=advice)` runs."""
    with mock.patch("plantkeras.workflows.serve.run_server") as run_server:
        plantkeras.serve(model, advice=advice)
    server = create_server(run_server.call_args.args[0], log_config=None)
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
