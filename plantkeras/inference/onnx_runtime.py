"""An ONNX Runtime session, for calls from any number of threads."""

import json
import os
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
_FATAL_SEVERITY = 4
_import_lock = threading.Lock()


class ONNXModel:
    """Runs one image a call, on the calling thread: that is faster than splitting each operator over threads.

    Args:
        content: An ONNX file whose inputs have a batch size of 1.

    Raises:
        ValueError: If ONNX Runtime cannot load `content`.
    """

    def __init__(self, content: bytes) -> None:
        onnxruntime = _import_without_telemetry()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_SEVERITY
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
        except Exception as error:  # Its exception types share no other base class.
            raise ValueError(f"ONNX Runtime cannot load the model: {error}") from error
        self.input_shapes = {each.name: each.shape[1:] for each in self._session.get_inputs()}
        self._output_names = [each.name for each in self._session.get_outputs()]

    def read_metadata(self) -> dict[str, Any]:
        """Return the file's metadata properties, whose values are JSON."""
        return {key: json.loads(value) for key, value in self._session.get_modelmeta().custom_metadata_map.items()}

    def run_batch(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return the outputs by name, for `inputs` with a batch axis of size 1."""
        return dict(zip(self._output_names, self._session.run(self._output_names, inputs), strict=True))

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return the outputs by name. Neither `inputs` nor the outputs have a batch axis."""
        outputs = self.run_batch({name: value[np.newaxis] for name, value in inputs.items()})
        # Without the copy, each array would keep a block of the session's memory arena allocated.
        return {name: value[0].copy() for name, value in outputs.items()}


def _import_without_telemetry() -> Any:
    """Return the onnxruntime module. It reads the variable as it is imported, so the environment is then restored."""
    with _import_lock:
        is_unset = _TELEMETRY_VARIABLE not in os.environ
        os.environ.setdefault(_TELEMETRY_VARIABLE, "1")
        try:
            import onnxruntime
        finally:
            if is_unset:
                del os.environ[_TELEMETRY_VARIABLE]
    return onnxruntime
