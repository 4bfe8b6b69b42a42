"""The static files of the page, and `app.json`, which configures it for `export --format web` or for `serve`."""

import hashlib
import json
from pathlib import Path
from typing import Any

from plantkeras.apps.diagnosis.advice import AdviceEntry
from plantkeras.utils.text import make_printable

STATIC_DIRECTORY = Path(__file__).with_name("static")
CONFIG_NAME = "app.json"
SERVICE_WORKER_NAME = "service-worker.js"


def create_config(
    model_path: Path, model: bytes, advice: list[AdviceEntry], model_card: str | None, device: object = None
) -> dict[str, Any]:
    """Return the contents of `app.json`, whose `version` changes whenever another value does.

    Args:
        model_path: The run directory, or the model file.
        model: The contents of the model file, whose digest tells apart models of one name.
        advice: The rows of the advice table.
        model_card: The relative URL of any model card, which changes with its contents.
        device: The parts of the `model` and of the `runtime`. With None, the page posts each image to `predict`.
    """
    config = {
        "model_name": make_printable(model_path.resolve().name),
        "model_id": hash_content(model)[:8],
        "advice": advice,
        "model_card": model_card,
        "device": device,
    }
    return config | {"version": hash_content(json.dumps(config).encode())}


def hash_content(content: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:16]
