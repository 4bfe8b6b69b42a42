import errno
import json
import logging
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from unittest import mock

import pytest

import plantkeras
from plantkeras.apps.server import prediction_queue, uploads
from plantkeras.errors import InputError
from plantkeras.inference.predictor import Predictor
from tests.apps.server.running_server import MODEL, serve_in_thread, start_upload, wait_until


@pytest.fixture(scope="module")
def client():
    with serve_in_thread(MODEL) as client:
        yield client


@pytest.fixture(scope="module")
def images(leaves):
    return [path.read_bytes() for path in sorted(leaves.glob("*/*.jpg"))]


@pytest.fixture(autouse=True)
def assert_no_logged_error(caplog):
    yield
    assert [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


def test_concurrent_responses_equal_predict(client, images):
    with ThreadPoolExecutor(16) as pool:
        actual = list(pool.map(lambda image: client.post("/predict", content=image).json(), images))
    assert actual == [prediction.as_dict() for prediction in plantkeras.predict(MODEL, images)]


def test_get_predict_returns_405_and_names_post(client):
    response = client.get("/predict")
    assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert "POST request" in response.json()["detail"]


def test_form_returns_one_line_per_file_with_its_name(client, images):
    expected = plantkeras.predict(MODEL, images[0])[0].as_dict() | {"path": "<b>é.jpg"}
    assert client.post("/predict", files={"file": ("<b>é.jpg", images[0])}).json() == expected
    response = client.post("/predict", files=[("image", ("<b>é.jpg", images[0])), ("image", ("empty.jpg", b""))])
    first, second = map(json.loads, response.text.splitlines())
    assert (response.status_code, response.headers["content-type"]) == (200, "application/jsonl")
    assert (first, second["path"], second["status"]) == (expected, "empty.jpg", "error")


@pytest.mark.parametrize("is_form", [False, True])
def test_large_upload_uses_anonymous_file_that_is_closed(client, images, monkeypatch, tmp_path, is_form):
    files, image, create_file = [], images[0] + bytes(2_000_000), tempfile.TemporaryFile

    def record_file(**options):
        files.append(create_file(**options | {"dir": tmp_path}))
        assert list(tmp_path.iterdir()) == [] or sys.platform == "win32"
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", record_file)
    response = client.post("/predict", **{"files": {"image": image}} if is_form else {"content": image})
    assert (response.status_code, [file.closed for file in files]) == (200, [True])


def test_full_disk_returns_503_only_for_large_upload(client, images, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    response = client.post("/predict", content=images[0] + bytes(2_000_000))
    assert response.status_code == 503
    assert "No space left" in response.json()["detail"]
    assert client.post("/predict", content=images[0]).status_code == 200


@pytest.mark.parametrize(("byte_count", "reason"), [(0, "empty"), (1500, "corrupt or truncated")])
def test_damaged_image_returns_422_with_reason(client, images, byte_count, reason):
    response = client.post("/predict", content=images[0][:byte_count])
    assert response.status_code == 422
    assert reason in response.json()["reason"]


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        ("", b"text"),
        ("; boundary=x", b"text"),
        ("; boundary=x", b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\ntext\r\n--x--\r\n'),
        ("; boundary=x", b'--x\r\nContent-Disposition: form-data; name="a"; filename="a.jpg"\r\n\r\ntruncated'),
    ],
)
def test_malformed_form_returns_400(client, parameters, body):
    response = client.post("/predict", content=body, headers={"Content-Type": f"multipart/form-data{parameters}"})
    assert response.status_code == 400
    assert "multipart form" in response.json()["detail"]


def test_oversized_body_returns_413(client, monkeypatch):
    with start_upload(client, uploads.MAX_BODY_BYTES + 1, 0) as response:
        assert b" 413 " in response.readline()
    monkeypatch.setattr(uploads, "MAX_BODY_BYTES", 1_000_000)
    chunked_response = client.post("/predict", content=iter([bytes(600_000)] * 2))
    assert chunked_response.status_code == 413
    assert "limit of 1 MB" in chunked_response.json()["detail"]


def test_full_queue_returns_503_and_recovers(client, images, monkeypatch):
    release, predict_image = Event(), Predictor.predict_image
    monkeypatch.setattr(Predictor, "predict_image", lambda *arguments: release.wait(60) and predict_image(*arguments))
    monkeypatch.setattr(prediction_queue, "MAX_QUEUE_LENGTH", 3)
    with ThreadPoolExecutor(3) as pool:
        accepted = [pool.submit(client.post, "/predict", content=images[0]) for _ in range(3)]
        wait_until(lambda: client.get("/health").json()["queue_length"] == 3)
        rejected = client.post("/predict", content=images[0])
        release.set()
    assert (rejected.status_code, rejected.headers["Retry-After"]) == (503, "1")
    assert "limit of 3 images" in rejected.json()["detail"]
    assert [future.result().status_code for future in accepted] == [200] * 3
    assert client.get("/health").json() == {"status": "ok", "classes": ["healthy", "rust"], "queue_length": 0}


def test_openapi_describes_every_response_field(client, images):
    description = client.get("/openapi.json").json()
    assert set(description["paths"]) == {"/predict", "/health"}
    assert set(description["paths"]["/predict"]["post"]["responses"]) == {"200", "400", "408", "413", "422", "503"}
    fields = description["components"]["schemas"]["Prediction"]["properties"]
    assert set(client.post("/predict", content=b"").json()) | {"mask"} <= set(fields)


def test_unusable_address_is_an_input_error(client):
    with pytest.raises(InputError, match="Choose another --port"):
        plantkeras.serve(MODEL, port=client.base_url.port)
    with pytest.raises(InputError, match="from 0 to 65535, not 70000"):
        plantkeras.serve(MODEL, port=70_000)
