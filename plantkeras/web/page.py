"""The static files of the page, and `app.json`, which configures it for `export --format web` or for `serve`."""

from pathlib import Path
from typing import TypedDict

from plantkeras.web.advice import AdviceEntry

STATIC_DIRECTORY = Path(__file__).with_name("static")
CONFIG_NAME = "app.json"
MODEL_CARD_NAME = "model_card.html"
SERVICE_WORKER_NAME = "service-worker.js"


class DeviceFiles(TypedDict):
    """The relative URLs of the ONNX model and of ONNX Runtime's gzipped WebAssembly module, and their total size."""

    model: str
    runtime: str
    byte_count: int


class PageConfig(TypedDict):
    """The contents of `app.json`.

    Attributes:
        model_name: Identifies the model in the page's history.
        advice: The rows of the advice table.
        model_card: The relative URL of the model card, or None if there is none.
        device: What the page loads to run the model itself. With None, it posts each image to `predict`.
    """

    model_name: str
    advice: list[AdviceEntry]
    model_card: str | None
    device: DeviceFiles | None
