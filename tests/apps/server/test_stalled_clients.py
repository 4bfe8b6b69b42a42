import select
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from plantkeras.apps.server import server, uploads
from plantkeras.inference.predictor import Predictor
from tests.apps.server.running_server import MODEL, serve_in_thread, start_upload

REQUEST = b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"


@pytest.fixture
def client():
    with serve_in_thread(MODEL) as client:
        yield client


@pytest.fixture
def image(leaves):
    return min(leaves.glob("*/*.jpg")).read_bytes()


def open_connection(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)


def send_until_response(connection):
    """Send one byte every 10 ms until the server responds or disconnects, and return its first bytes."""
    with suppress(ConnectionError):
        for _ in range(6000):
            if select.select([connection], [], [], 0.01)[0]:
                return connection.recv(100)
            connection.sendall(b"x")
        pytest.fail("the server kept the connection open")
    return b""


def test_connection_without_request_is_closed(client, monkeypatch):
    monkeypatch.setattr(server, "HEADER_TIMEOUT_SECONDS", 0.05)
    with open_connection(client) as connection:
        assert connection.recv(100) == b""


@pytest.mark.parametrize("is_second_request", [False, True])
def test_incomplete_header_is_dropped_though_bytes_arrive(client, monkeypatch, is_second_request):
    if not is_second_request:
        monkeypatch.setattr(server, "HEADER_TIMEOUT_SECONDS", 0.2)
    with open_connection(client) as connection, suppress(ConnectionError):
        if is_second_request:
            client.get("/health")  # The server has now accepted `connection`, and started its first timer.
            monkeypatch.setattr(server, "HEADER_TIMEOUT_SECONDS", 0.2)
            connection.sendall(REQUEST)
            response = b""
            while not response.endswith(b"}"):
                response += connection.recv(1000)
        connection.sendall(b"GET /")
        assert send_until_response(connection) == b""


def test_header_timeout_does_not_interrupt_slow_prediction(client, image, monkeypatch):
    predict_image = Predictor.predict_image
    monkeypatch.setattr(server, "HEADER_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(Predictor, "predict_image", lambda *arguments: time.sleep(2.1) or predict_image(*arguments))
    assert client.post("/predict", content=image).status_code == 200


@pytest.mark.parametrize("sent_byte_count", [0, 10])
def test_idle_upload_returns_408(client, monkeypatch, sent_byte_count):
    monkeypatch.setattr(uploads, "IDLE_TIMEOUT_SECONDS", 0.05)
    with start_upload(client, 1000, sent_byte_count) as response:
        assert b" 408 " in response.readline()


def test_upload_below_minimum_rate_is_dropped(client, monkeypatch):
    monkeypatch.setattr(uploads, "IDLE_TIMEOUT_SECONDS", 0.5)
    with open_connection(client) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: 100000\r\n\r\n")
        assert send_until_response(connection)[:12] in (b"HTTP/1.1 408", b"")  # A reset can discard the response.


@pytest.mark.parametrize("is_form", [False, True])
def test_stalled_uploads_are_evicted_for_other_clients(client, image, monkeypatch, is_form):
    byte_count = 10 * len(image)
    monkeypatch.setattr(uploads, "MAX_BUFFERED_BYTES", 8 * byte_count)
    with ExitStack() as stack:
        stalled = [stack.enter_context(start_upload(client, 10**7, byte_count)) for _ in range(9)]
        (evicted, *_), _, _ = select.select(stalled, [], [], 60)  # The other eight now fill the buffer.
        assert b" 503 " in evicted.readline()
        body = {"files": {"image": image}} if is_form else {"content": image}
        assert [client.post("/predict", **body).status_code for _ in range(3)] == [200] * 3


def test_finished_and_rejected_uploads_release_their_bytes(client, image, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_BUFFERED_BYTES", len(image))
    monkeypatch.setattr(uploads, "IDLE_TIMEOUT_SECONDS", 0.05)
    with start_upload(client, 10**6, 10) as response:
        assert b" 408 " in response.readline()
    monkeypatch.setattr(uploads, "IDLE_TIMEOUT_SECONDS", 60)
    statuses = [client.post("/predict", content=body).status_code for body in (image, image + b"\0") * 2]
    assert statuses == [200, 503] * 2
