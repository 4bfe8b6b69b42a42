"""`serve` behind a real nginx, with the configuration in the manual."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

import plantkeras
from plantkeras.apps.server.uploads import MAX_BODY_BYTES
from tests.apps.server.running_server import MODEL, serve_in_thread, start_upload, wait_until

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
MANUAL = Path(__file__).parents[3] / "docs" / "reference" / "apps.md"

pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")


def build_configuration(port, upstream_port):
    (server_block,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    for documented, actual in ("listen 80;", f"listen 127.0.0.1:{port};"), (":8000;", f":{upstream_port};"):
        assert documented in server_block
        server_block = server_block.replace(documented, actual)
    paths = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths} {server_block} }}"


@pytest.fixture(scope="module")
def proxy_client():
    # Under root, nginx runs as `nobody`, who cannot enter pytest's temporary directories.
    with serve_in_thread(MODEL) as upstream, tempfile.TemporaryDirectory() as directory:
        if user := "nobody" if os.geteuid() == 0 else None:
            shutil.chown(directory, user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        Path(directory, "nginx.conf").write_text(build_configuration(port, upstream.base_url.port))
        process = subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"], user=user)
        with process, httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            try:
                wait_until(lambda: Path(directory, "pid").exists() or process.poll() is not None)  # It then listens.
                assert process.poll() is None
                yield client
            finally:
                process.terminate()


@pytest.fixture(scope="module")
def image(leaves):
    """A JPEG that is padded to nearly the largest body."""
    return min(leaves.glob("*/*.jpg")).read_bytes().ljust(MAX_BODY_BYTES - 1000, b"\0")


def test_proxy_serves_page(proxy_client):
    response = proxy_client.get("/")
    assert (response.status_code, response.headers["server"][:5]) == (200, "nginx")
    assert "<html" in response.text


def test_largest_body_and_form_equal_predict(proxy_client, image):
    expected = plantkeras.predict(MODEL, image)[0].as_dict()
    assert proxy_client.post("/predict", content=image).json() == expected
    assert proxy_client.post("/predict", files={"image": ("a.jpg", image)}).json() == expected | {"path": "a.jpg"}


def test_errors_keep_their_status(proxy_client):
    assert "not a JPEG" in proxy_client.post("/predict", content=b"text").json()["reason"]
    with start_upload(proxy_client, MAX_BODY_BYTES + 1, 1000) as response:
        assert b" 413 " in response.readline()


def test_request_is_answered_during_eight_stalled_uploads(proxy_client, image):
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(start_upload(proxy_client, MAX_BODY_BYTES, MAX_BODY_BYTES - 1))
        assert proxy_client.post("/predict", content=image).status_code == 200
