"""A pool of LiteRT interpreters, for calls from any number of threads."""

import json
from collections.abc import Mapping
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

LITERT_IDENTIFIER = b"TFL3"
"""Bytes 4 to 8 of a flatbuffer."""


class LiteRTModel:
    """Runs one image a call, each call on its own interpreter: that is faster than one multithreaded interpreter.

    Args:
        content: A LiteRT flatbuffer with one signature.
    """

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._idle_runners: SimpleQueue[Any] = SimpleQueue()
        self._first_interpreter = self._create_interpreter()
        runner = self._first_interpreter.get_signature_runner()
        self.input_shapes = {name: each["shape"][1:].tolist() for name, each in runner.get_input_details().items()}
        self._outputs = runner.get_output_details()
        self._idle_runners.put(runner)

    def read_metadata(self) -> dict[str, Any]:
        """Return the JSON object in the constant output `metadata`."""
        return dict(json.loads(self._first_interpreter.get_tensor(self._outputs["metadata"]["index"]).tobytes()))

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return the outputs by name. Neither `inputs` nor the outputs have a batch axis."""
        try:
            runner = self._idle_runners.get_nowait()
        except Empty:
            runner = self._create_interpreter().get_signature_runner()
        outputs = runner(**{name: value[np.newaxis] for name, value in inputs.items()})
        self._idle_runners.put(runner)
        return {name: value[0] for name, value in outputs.items()}

    def _create_interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(model_content=self._content, num_threads=1)
