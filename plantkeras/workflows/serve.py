"""`plantkeras serve`: the diagnosis page and a JSON API, without TensorFlow."""

from pathlib import Path

from plantkeras.apps.diagnosis.advice import read_advice
from plantkeras.apps.server.app import create_app
from plantkeras.apps.server.server import limit_retained_memory, run_server
from plantkeras.inference.predictor import Predictor
from plantkeras.utils.console import suppress_native_logs
from plantkeras.utils.files import PathLike


def serve(model: PathLike, *, host: str = "127.0.0.1", port: int = 8000, advice: PathLike | None = None) -> None:
    """Serve a model over HTTP, and return after Ctrl-C.

    Args:
        model: A run directory, or a .onnx or .tflite file.
        host: The address to listen on. The default accepts connections from this machine only.
        port: The TCP port. 0 selects a free one.
        advice: A table with the columns `label`, `name`, `advice` and optionally `language`, for the page.

    Raises:
        InputError: If the model or the table is invalid, or the address is in use.
    """
    with suppress_native_logs():
        predictor = Predictor(model)
    entries = read_advice(advice, predictor.classes, bool(predictor.thresholds))
    app = create_app(predictor, Path(model).expanduser(), entries)
    limit_retained_memory()
    run_server(app, host, port)
