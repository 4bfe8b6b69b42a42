import pytest

from benchmarks.phone_browser import host_directory
from plantkeras.errors import DownloadError
from plantkeras.web.onnx_runtime import VERSION, ensure_onnx_runtime


@pytest.mark.parametrize(("content", "message"), [(b"other bytes", "wrong SHA-512 checksum"), (None, "HTTP 404")])
def test_failed_download_names_its_cause_and_caches_nothing(tmp_path, monkeypatch, content, message):
    tarball = tmp_path / "registry" / "onnxruntime-web" / "-" / f"onnxruntime-web-{VERSION}.tgz"
    tarball.parent.mkdir(parents=True)
    if content:
        tarball.write_bytes(content)
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    with host_directory(tmp_path / "registry") as url, pytest.raises(DownloadError, match=message):
        monkeypatch.setenv("npm_config_registry", url)
        ensure_onnx_runtime()
    assert not list((tmp_path / "cache").rglob("onnxruntime-web-*/"))
