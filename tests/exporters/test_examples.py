"""The examples in docs/reference/exports.md."""

import base64
import json
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
import tensorflow as tf
from PIL import ExifTags, Image

import plantkeras

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
MANUAL = (ROOT / "docs" / "reference" / "exports.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def image_paths(tmp_path_factory, leaves):
    """Write a JPEG leaf with EXIF rotation, a PNG leaf, and an image without a leaf."""
    directory, exif = tmp_path_factory.mktemp("images"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(min(leaves.glob("rust/*"))).resize((500, 300)).save(directory / "1.jpg", exif=exif)
    Image.open(min(leaves.glob("healthy/*"))).save(directory / "2.png")
    Image.radial_gradient("L").save(directory / "3.png")
    return sorted(directory.iterdir())


@pytest.fixture(scope="module")
def onnx_file(fast_run, tmp_path_factory):
    return plantkeras.export(fast_run, format="onnx", out=tmp_path_factory.mktemp("onnx")).path


@pytest.fixture(scope="module")
def check_example(fast_run, image_paths):
    def run_example(name, model, *, blocked_modules=("plantkeras", "tensorflow")):
        lines = run_python(
            blocked_modules, f"runpy.run_path({str(EXAMPLES / name)!r})", model, *image_paths
        ).splitlines()
        for line, expected in zip(lines, fast_run.predict(image_paths), strict=True):
            label, confidence, status = line.split()
            assert (label, status) == (expected.label, expected.status)
            assert float(confidence) == pytest.approx(expected.confidence, abs=0.02)

    return run_example


def run_python(blocked_modules, code, *arguments):
    """Return the output of `code` in a process that cannot import `blocked_modules`."""
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({list(blocked_modules)!r})); {code}"
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)


@contextmanager
def run_http_server(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("with_*.py")), ids=lambda path: path.name)
def test_manual_contains_example_script(script):
    assert script.read_text(encoding="utf-8") in MANUAL


def test_tensorflow_example_runs_without_plantkeras(check_example, fast_run):
    check_example("with_tensorflow.py", fast_run.saved_model, blocked_modules=["plantkeras"])


def test_litert_example_runs_without_tensorflow(check_example, fast_run):
    check_example("with_litert.py", fast_run.litert_file)


def test_onnx_example_runs_without_tensorflow(check_example, onnx_file):
    check_example("with_onnx.py", onnx_file)


def test_serving_example_request_matches_signature(check_example, fast_run):
    model = tf.saved_model.load(fast_run.saved_model)

    class RowFormatHandler(BaseHTTPRequestHandler):
        """A fake TensorFlow Serving: the row format of its REST API, around the real signature."""

        def do_POST(self):
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
            inputs = {name: tf.constant([base64.b64decode(row[name]["b64"]) for row in rows]) for name in rows[0]}
            outputs = model.signatures["serving_default"](**inputs)
            columns = [output.numpy().tolist() for output in outputs.values()]
            predictions = [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"predictions": predictions}, default=bytes.decode).encode())

    with run_http_server(RowFormatHandler) as address:
        check_example("with_serving.py", f"{address}/v1/models/leaves:predict")
