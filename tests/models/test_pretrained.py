"""Download failures, as huggingface_hub reports them over a mock transport."""

import errno

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from plantkeras.errors import DownloadError
from plantkeras.models.pretrained import download_weights


@pytest.fixture
def get_error_message(tmp_path, monkeypatch):
    def download_with(handle_request):
        with httpx2.Client(transport=httpx2.MockTransport(handle_request)) as client:
            monkeypatch.setattr(_http, "_GLOBAL_CLIENT", client)
            with pytest.raises(DownloadError, match="facebook/dinov2-small") as caught:
                download_weights("facebook/dinov2-small")
        return str(caught.value)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)
    # After a connection error it would replace the mock client with a real one.
    monkeypatch.setattr(_http, "close_session", lambda: None)
    return download_with


@pytest.mark.parametrize(
    ("status", "expected"), [(429, "rate limit"), (403, "access is denied"), (401, "HF_TOKEN"), (503, "again later")]
)
def test_http_error_has_its_own_message(get_error_message, status, expected):
    message = get_error_message(lambda request: httpx2.Response(status))
    assert f"HTTP {status}" in message and expected in message
    assert "internet" not in message


def test_timeout_is_limited_to_what_poll_accepts(get_error_message, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    requests = []
    get_error_message(lambda request: requests.append(request) or httpx2.Response(403))
    assert 10**6 < max(request.extensions["timeout"]["connect"] or 0 for request in requests) < 2**31 / 1000


def test_connection_error_advises_connecting(get_error_message):
    def refuse_connection(request):
        raise httpx2.ConnectError("Name or service not known")

    assert "Connect to the internet" in get_error_message(refuse_connection)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "is full"),
        (OSError(errno.EDQUOT, "Disk quota exceeded"), "is full"),
        (RuntimeError("IO Error: No space left on device (os error 28)"), "is full"),
        (OSError(errno.EACCES, "Permission denied", "blobs"), "is not writable"),
    ],
)
def test_file_system_error_names_the_cache_directory(monkeypatch, error, expected):
    def raise_error(*arguments, **keywords):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_error)
    with pytest.raises(DownloadError) as caught:
        download_weights("facebook/dinov2-small")
    assert f"{constants.HF_HUB_CACHE} {expected}" in str(caught.value)
