"""The directory of `export --format web`: the page, ONNX Runtime Web, the model card and a service worker."""

import base64
import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from plantkeras.errors import InputError
from plantkeras.images.preprocessing import SEGMENTED_INPUT
from plantkeras.inference.predictor import Predictor
from plantkeras.reports.model_card import read_model_card
from plantkeras.runs import Run
from plantkeras.utils.files import PathLike
from plantkeras.web.advice import AdviceEntry, read_advice
from plantkeras.web.onnx_runtime import SCRIPT_NAME, WASM_NAME, ensure_onnx_runtime
from plantkeras.web.page import CONFIG_NAME, MODEL_CARD_NAME, SERVICE_WORKER_NAME, STATIC_DIRECTORY, PageConfig

MODEL_NAME = "model.onnx"
_VERIFIED_NAMES = (MODEL_NAME, WASM_NAME, CONFIG_NAME)
"""The files that the service worker checks against their digests. A host may rewrite HTML, CSS and JavaScript."""


@dataclass(frozen=True)
class OfflineApp:
    """Everything that the app holds besides its model."""

    run: Run
    advice: list[AdviceEntry]
    runtime_directory: Path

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
        advice = read_advice(advice_table, predictor.classes) if advice_table is not None else []
        return cls(run, advice, ensure_onnx_runtime())

    @staticmethod
    def create_directory(directory: Path) -> Path:
        """Create `directory`, and return the path in it where the ONNX model belongs."""
        directory.mkdir()
        return directory / MODEL_NAME

    def write(self, directory: Path) -> None:
        """Write the app into `directory`, which already holds the model."""
        runtime_files = [self.runtime_directory / name for name in (SCRIPT_NAME, WASM_NAME)]
        for source in [*STATIC_DIRECTORY.glob("[!.]*"), *runtime_files]:
            shutil.copyfile(source, directory / source.name)
        (directory / MODEL_CARD_NAME).write_text(read_model_card(self.run), encoding="utf-8")
        config = PageConfig(
            model_name=self.run.path.resolve().name,
            advice=self.advice,
            model_card=MODEL_CARD_NAME,
            device={
                "model": _describe_file(directory / MODEL_NAME)["url"],
                "runtime": _describe_file(directory / WASM_NAME)["url"],
                "byte_count": sum((directory / name).stat().st_size for name in (MODEL_NAME, WASM_NAME)),
            },
        )
        (directory / CONFIG_NAME).write_text(json.dumps(config), encoding="utf-8")
        _write_service_worker(directory)


def _write_service_worker(directory: Path) -> None:
    """Write the service worker with a list of the files in `directory`. If any changes, browsers install it again."""
    files = json.dumps([_describe_file(path) for path in sorted(directory.iterdir())], indent=2)
    version = hashlib.sha256(files.encode()).hexdigest()[:16]
    code = Path(__file__).with_name(SERVICE_WORKER_NAME).read_text(encoding="utf-8")
    header = f'const VERSION = "{version}";\nconst FILES = {files};\n\n'
    (directory / SERVICE_WORKER_NAME).write_text(header + code, encoding="utf-8")


def _describe_file(path: Path) -> dict[str, str]:
    """Return a `url` for `path` that changes with its contents, and its subresource `integrity` or ""."""
    digest = hashlib.sha256(path.read_bytes()).digest()
    integrity = f"sha256-{base64.b64encode(digest).decode()}" if path.name in _VERIFIED_NAMES else ""
    return {"url": f"{path.name}?v={digest.hex()[:16]}", "integrity": integrity}
