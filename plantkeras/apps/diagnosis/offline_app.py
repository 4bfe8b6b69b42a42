"""The directory of `export --format web`: the page, ONNX Runtime Web, the model card and a service worker.

The model, the runtime and the card are named by their contents, and only `app.json` links them. During an upload, a
host therefore cannot pair one version's model with another's card or advice.
"""

import base64
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plantkeras.apps.diagnosis import page
from plantkeras.apps.diagnosis.advice import AdviceEntry, read_advice
from plantkeras.apps.diagnosis.onnx_runtime import SCRIPT_NAME, RuntimeFiles, load_onnx_runtime
from plantkeras.errors import InputError
from plantkeras.heads import restore_run_heads
from plantkeras.images.preprocessing import SEGMENTED_INPUT
from plantkeras.inference.predictor import Predictor
from plantkeras.reports.model_card import read_model_card
from plantkeras.runs import Run
from plantkeras.utils.files import PathLike

MODEL_NAME = "model.onnx"
MAX_PART_BYTES = 8 * 2**20
"""Common static hosts refuse a file over 25 MiB."""


@dataclass(frozen=True)
class OfflineApp:
    """Everything that the app holds besides its model."""

    run: Run
    advice: list[AdviceEntry]
    runtime: RuntimeFiles

    @classmethod
    def prepare(cls, run: Run, predictor: Predictor, advice_table: PathLike | None) -> OfflineApp:
        """Read `advice_table` and fetch the runtime, so that errors come before the slow conversion of `run`.

        Raises:
            InputError: If the page cannot run the model, the table is invalid, or the download fails.
        """
        if SEGMENTED_INPUT in predictor.preprocessor.input_names:
            raise InputError(
                f"{run.path} has a segmented view, which a browser cannot compute. "
                "Use `plantkeras serve`, or train without that view."
            )
        return cls(run, read_advice(advice_table, predictor.classes, bool(predictor.thresholds)), load_onnx_runtime())

    @staticmethod
    def create_directory(directory: Path) -> Path:
        """Create `directory`, and return the path in it where the ONNX model belongs."""
        directory.mkdir()
        return directory / MODEL_NAME

    def write(self, directory: Path) -> None:
        """Write the app into `directory`, and replace the model that it already holds with the model's parts."""
        model = (directory / MODEL_NAME).read_bytes()
        (directory / MODEL_NAME).unlink()
        card = read_model_card(self.run, restore_run_heads(self.run)).encode()
        card_name = f"model_card-{page.hash_content(card)}.html"
        model_parts = list(_write_parts(directory, "model", model))
        runtime_parts = list(_write_parts(directory, "onnxruntime", self.runtime.gzipped_wasm))
        device = {"model": model_parts, "runtime": runtime_parts}
        config = page.create_config(self.run.path, model, self.advice, card_name, device)
        files = {path.name: path.read_bytes() for path in sorted(page.STATIC_DIRECTORY.glob("[!.]*"))}
        files |= {SCRIPT_NAME: self.runtime.script, card_name: card, page.CONFIG_NAME: json.dumps(config).encode()}
        entries = [_write_file(directory / name, content) for name, content in files.items()]
        _write_service_worker(directory, entries + model_parts + runtime_parts)


def _write_parts(directory: Path, stem: str, content: bytes) -> Iterator[dict[str, Any]]:
    """Write `content` as files of at most `MAX_PART_BYTES`, and yield their entries in order."""
    for start in range(0, len(content), MAX_PART_BYTES):
        part = content[start : start + MAX_PART_BYTES]
        name = f"{stem}-{page.hash_content(part)}.bin"  # Some hosts add Content-Encoding to .gz.
        (directory / name).write_bytes(part)
        yield {"url": name, "byte_count": len(part), "integrity": _format_integrity(part)}


def _write_file(path: Path, content: bytes) -> dict[str, str]:
    """Write `content`, and return the service worker's entry: a `url` that changes with it, and how to verify it.

    Hosts insert scripts into HTML, so it ends with a `marker` in place of a subresource `integrity`. They recompress
    icons, which are not verified.
    """
    digest = page.hash_content(content)
    entry = {"url": f"{path.name}?v={digest}"}
    if path.suffix == ".html":
        content += f'<template id="version-{digest}"></template>\n'.encode()
        entry["marker"] = f"version-{digest}"
    elif path.stem != "icon":
        entry["integrity"] = _format_integrity(content)
    path.write_bytes(content)
    return entry


def _write_service_worker(directory: Path, entries: list[dict[str, Any]]) -> None:
    """Write the service worker with the `entries` of the app's files. If any changes, browsers install it again."""
    files = json.dumps(entries, indent=2)
    code = Path(__file__).with_name(page.SERVICE_WORKER_NAME).read_text(encoding="utf-8")
    # The closing brace makes a truncated copy a syntax error, so that it is never installed.
    script = f'{{\nconst VERSION = "{page.hash_content(files.encode())}";\nconst FILES = {files};\n\n{code}}}\n'
    (directory / page.SERVICE_WORKER_NAME).write_text(script, encoding="utf-8")


def _format_integrity(content: bytes) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(content).digest()).decode()
