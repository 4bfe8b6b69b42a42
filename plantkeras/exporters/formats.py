"""The writer and the loader of each export format. TensorFlow is imported only where one needs it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from plantkeras.conversion.flatbuffer import quantize_weights
from plantkeras.errors import InputError
from plantkeras.exporters.runtimes import Runtime, load_litert, load_onnx, load_saved_model
from plantkeras.runs import Run
from plantkeras.tasks import Task, restore_task


class ExportFormat(NamedTuple):
    """How to write and load one format.

    Attributes:
        write: Takes a run, the output path, and whether to quantize the weights to int8.
        load: Takes the path of an export, and the task that decodes its outputs.
        file_name: The default name inside an output directory. None if the export is itself a directory.
    """

    write: Callable[[Run, Path, bool], None]
    load: Callable[[Path, Task], Runtime]
    file_name: str | None


def _write_litert(run: Run, path: Path, int8: bool) -> None:
    if not run.litert_file.is_file():
        raise InputError(f"{run.path} has no model.tflite. Train it again with --set litert=float32.")
    content = run.litert_file.read_bytes()
    path.write_bytes(quantize_weights(content) if int8 else content)


def _write_onnx(run: Run, path: Path, int8: bool) -> None:
    if run.onnx_file.is_file():
        from plantkeras.exporters.onnx_weights import quantize_onnx_weights

        content = run.onnx_file.read_bytes()
        path.write_bytes(quantize_onnx_weights(content, restore_task(run.config).logit_count) if int8 else content)
    else:
        from plantkeras.exporters.onnx import convert_to_onnx

        _write_litert(run, path, int8)
        path.write_bytes(convert_to_onnx(path.read_bytes(), run.classes))


def _write_saved_model(run: Run, path: Path, int8: bool) -> None:
    from plantkeras.exporters.saved_model import write_saved_model
    from plantkeras.models.loading import load_keras_model

    write_saved_model(load_keras_model(run), path, int8=int8)


FORMATS = {
    "savedmodel": ExportFormat(_write_saved_model, load_saved_model, None),
    "litert": ExportFormat(_write_litert, load_litert, "model.tflite"),
    "onnx": ExportFormat(_write_onnx, load_onnx, "model.onnx"),
}
