"""The writer and the loader of each export format. TensorFlow is imported only where one needs it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from plantkeras.exporters.runtimes import Runtime, load_litert, load_onnx, load_saved_model
from plantkeras.heads import HeadList
from plantkeras.inference.model_file import load_model_file
from plantkeras.runs import Run

if TYPE_CHECKING:
    from plantkeras.conversion.converter import ConvertedModel


class ExportFormat(NamedTuple):
    """How to write and load one format.

    Attributes:
        write: Takes a run, the output path, and whether to quantize the weights to int8.
        load: Takes the path of an export, and the heads that decode its outputs.
        file_name: The default name inside an output directory. None if the export is itself a directory.
    """

    write: Callable[[Run, Path, bool], None]
    load: Callable[[Path, HeadList], Runtime]
    file_name: str | None


def _write_litert(run: Run, path: Path, int8: bool) -> None:
    path.write_bytes(_read_run_file(run, run.litert_file, int8) or _convert_run(run, int8).to_litert())


def _write_onnx(run: Run, path: Path, int8: bool) -> None:
    path.write_bytes(_read_run_file(run, run.onnx_file, int8) or _convert_run(run, int8).to_onnx())


def _read_run_file(run: Run, path: Path, int8: bool) -> bytes | None:
    """Return the content of the model file `path` of `run`, or None if it is missing or must be quantized.

    A file with 8-bit activations is not converted again, because float32 ones would change its predictions.
    """
    return path.read_bytes() if path.is_file() and (not int8 or run.recipe.litert == "int8") else None


def _convert_run(run: Run, int8: bool) -> ConvertedModel:
    """Convert the model.keras of `run`, with the metadata of its scored file and float32 activations."""
    from plantkeras.conversion.converter import ConvertedModel, convert_backbone
    from plantkeras.models.loading import load_keras_model

    is_quantized = int8 or run.recipe.litert != "float32"
    graph = convert_backbone(load_keras_model(run), "int8-weights" if is_quantized else "float32")
    return ConvertedModel(graph, load_model_file(run.scored_file).metadata)


def _write_saved_model(run: Run, path: Path, int8: bool) -> None:
    from plantkeras.exporters.saved_model import write_saved_model
    from plantkeras.models.loading import load_keras_model

    write_saved_model(load_keras_model(run), path, int8=int8)


FORMATS = {
    "savedmodel": ExportFormat(_write_saved_model, load_saved_model, None),
    "litert": ExportFormat(_write_litert, load_litert, "model.tflite"),
    "onnx": ExportFormat(_write_onnx, load_onnx, "model.onnx"),
}
