import shutil

import pytest

from benchmarks.phone_browser import host_directory
from plantkeras.apps.diagnosis.onnx_runtime import SCRIPT_NAME, VERSION, WASM_NAME, load_onnx_runtime
from plantkeras.errors import DownloadError
from plantkeras.utils.files import get_cache_directory


@pytest.mark.parametrize(("content", "message"), [(b"other bytes", "wrong SHA-512 checksum"), (None, "HTTP 404")])
def test_failed_download_names_its_cause_and_caches_nothing(tmp_path, monkeypatch, content, message):
    tarball = tmp_path / "registry" / "onnxruntime-web" / "-" / f"onnxruntime-web-{VERSION}.tgz"
    tarball.parent.mkdir(parents=True)
    if content:
        tarball.write_bytes(content)
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    with host_directory(tmp_path / "registry") as url, pytest.raises(DownloadError, match=message):
        monkeypatch.setenv("npm_config_registry", url)
        load_onnx_runtime()
    assert not list((tmp_path / "cache").rglob("onnxruntime-web-*/"))


@pytest.mark.parametrize("name", [SCRIPT_NAME, WASM_NAME])
def test_truncated_cached_runtime_is_replaced(tmp_path, monkeypatch, name):
    expected = load_onnx_runtime()
    (entry,) = get_cache_directory("sources").glob("onnxruntime-web-*")
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path))
    path = shutil.copytree(entry, get_cache_directory("sources") / entry.name) / name
    path.write_bytes(path.read_bytes()[:-1000])
    monkeypatch.setattr("plantkeras.apps.diagnosis.onnx_runtime._download_tarball", lambda: b"tarball")
    monkeypatch.setattr("plantkeras.apps.diagnosis.onnx_runtime._extract_runtime", {b"tarball": expected}.get)
    assert load_onnx_runtime() == expected
    assert path.read_bytes() == (entry / name).read_bytes()
