"""The loading of a .onnx or .tflite file."""

from pathlib import Path
from typing import Any, NamedTuple

from plantkeras.errors import InputError
from plantkeras.inference.litert_runtime import LITERT_IDENTIFIER, LiteRTModel
from plantkeras.inference.onnx_runtime import ONNXModel
from plantkeras.predictions import MODEL_FORMAT
from plantkeras.runs import Run
from plantkeras.utils.files import PathLike, check_format_version

_REMEDY = "Give a run directory, or its model.onnx or model.tflite."


class ModelFile(NamedTuple):
    """The `path` as provided, the file in its runtime, its `metadata`, and its `run` if `path` is a run directory."""

    path: PathLike
    model: ONNXModel | LiteRTModel
    metadata: dict[str, Any]
    run: Run | None


def load_model_file(model: PathLike) -> ModelFile:
    """Load `model`, a .onnx or .tflite file, or the scored file of a run directory.

    Raises:
        InputError: If `model` is missing, corrupt, of a later format, or a model that needs TensorFlow.
    """
    path = Path(model).expanduser()
    if path.is_file() and path.suffix == ".keras":
        raise InputError(f"{model} is a Keras file, which ONNX Runtime and LiteRT cannot load. {_REMEDY}")
    if (path / "saved_model.pb").is_file():
        raise InputError(f"{model} is a SavedModel, which ONNX Runtime and LiteRT cannot load. {_REMEDY}")
    run = None if path.is_file() or path.suffix in (".tflite", ".onnx") else Run.open(path)
    path = run.scored_file if run else path
    try:
        content = path.read_bytes()
        is_litert = path.suffix == ".tflite" or content[4:8] == LITERT_IDENTIFIER
        loaded = (LiteRTModel if is_litert else ONNXModel)(content)
        metadata = loaded.read_metadata()
        format_version = metadata["format"]
    except FileNotFoundError:
        raise InputError(f"{model} does not exist. Give a run directory, or a .onnx or .tflite file.") from None
    except ValueError, KeyError, RuntimeError:
        raise InputError(f"{path} is corrupt, or is not a plantkeras model. {_REMEDY}") from None
    check_format_version(model, format_version, MODEL_FORMAT)
    return ModelFile(model, loaded, metadata, run)
