"""The static files of the page, and `app.json`, which configures it for `export --format web` or for `serve`."""

import hashlib
import json
from pathlib import Path
from typing import TypedDict

from plantkeras.apps.diagnosis.advice import AdviceEntry
from plantkeras.utils.text import make_printable

STATIC_DIRECTORY = Path(__file__).with_name("static")
CONFIG_NAME = "app.json"
MODEL_CARD_NAME = "model_card.html"
SERVICE_WORKER_NAME = "service-worker.js"


class FilePart(TypedDict):
    """A piece of a large file: its relative URL, its size, and its SHA-256 digest in base64."""

    url: str
    byte_count: int
    sha256: str


class DeviceFiles(TypedDict):
    """The parts of the ONNX model, and those of ONNX Runtime's gzipped WebAssembly module."""

    model: list[FilePart]
    runtime: list[FilePart]


class PageConfig(TypedDict):
    """The contents of `app.json`.

    Attributes:
        version: Changes whenever another attribute does.
        model_name: The name of the run's directory, or of the model file.
        model_id: The start of the model file's SHA-256 digest, which tells apart models of one name.
        advice: The rows of the advice table.
        model_card: The relative URL of the model card, which changes with its contents. None if there is none.
        device: What the page loads to run the model itself. With None, it posts each image to `predict`.
    """

    version: str
    model_name: str
    model_id: str
    advice: list[AdviceEntry]
    model_card: str | None
    device: DeviceFiles | None


def create_page_config(
    model_path: Path, model: bytes, advice: list[AdviceEntry], model_card: str | None, device: DeviceFiles | None = None
) -> PageConfig:
    """Return the configuration for the run or file at `model_path`, whose model file has the contents `model`."""
    config = PageConfig(
        version="",
        model_name=make_printable(model_path.resolve().name),
        model_id=hash_content(model)[:8],
        advice=advice,
        model_card=model_card,
        device=device,
    )
    config["version"] = hash_content(json.dumps(config).encode())
    return config


def hash_content(content: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:16]
