"""The single checkpoint file from which training resumes exactly."""

import hashlib
import io
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.training.end_to_end.epochs import StepTotals, find_best_epoch
from plantkeras.utils.console import log_info
from plantkeras.utils.files import write_atomically

INTERVAL_FRACTION, MAX_INTERVAL_SECONDS = 0.1, 300
"""The interval between checkpoints is this fraction of the elapsed time, up to the maximum."""
MIN_INTERVAL_PER_WRITE = 30
"""On a slow disk, the interval is at least this multiple of the time that a checkpoint takes to write."""
_CHECKSUM = "sha256"  # It follows the archive, whose own checksums omit its headers.


@dataclass
class TrainingState:
    """The progress of training, apart from the variables.

    Attributes:
        history: A row for each completed epoch.
        totals: Those of the current epoch. With `history`, they give the step.
        earlier_seconds: The training time of earlier processes.
        best_weights: The weights after `best_epoch`.
        filters: The first convolution's kernel, at the start and after each epoch.
        prefers_last_epoch: Whether `select_epoch` applies. A checkpoint without this key keeps `best_epoch`.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    totals: StepTotals = field(default_factory=StepTotals)
    earlier_seconds: float = 0.0
    best_weights: list[NDArray[Any]] = field(default_factory=list)
    filters: list[NDArray[Any]] = field(default_factory=list)
    prefers_last_epoch: bool = True

    @property
    def best_epoch(self) -> int:
        return find_best_epoch(self.history)


class CheckpointManager:
    """Saves and restores `variables` and a `TrainingState` at `path`, which only the chief needs to reach."""

    def __init__(self, path: Path, variables: Sequence[keras.Variable], distributed: DistributedContext) -> None:
        self._path, self._variables, self._distributed = path, variables, distributed
        self._start_time = self._due_time = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_time

    def save_state(self, state: TrainingState) -> None:
        """Replace the checkpoint. Raises `FloatingPointError`, and keeps it, if a variable is not finite."""
        self._distributed.run_on_chief(self._write_file, state)

    def restore_state(self) -> TrainingState | None:
        """Assign the variables from the checkpoint. Returns None, with nothing changed, if there is no valid one."""
        if not (content := self._distributed.broadcast_bytes(self._distributed.run_on_chief(self._read_file) or b"")):
            return None
        with np.load(io.BytesIO(content)) as file:

            def read_list(name: str) -> list[NDArray[Any]]:
                return [file[key] for key in file if key.startswith(f"{name}/")]

            # The last variables, those of loss scaling, are missing on one side if the precision has changed.
            for variable, value in zip(self._variables, read_list("variables"), strict=False):
                variable.assign(value)
            position = json.loads(file["position"].item())
            totals, seconds = StepTotals(*position["totals"]), position["earlier_seconds"]
            best_weights, filters = read_list("best"), read_list("filters")
            prefers_last_epoch = position.get("prefers_last_epoch", False)
            return TrainingState(position["history"], totals, seconds, best_weights, filters, prefers_last_epoch)

    def _write_file(self, state: TrainingState) -> None:
        start = time.monotonic()
        values = [variable.numpy() for variable in self._variables]
        if not all(np.isfinite(value).all() for value in values):
            raise FloatingPointError("the weights are no longer finite")
        lists = {"variables": values, "best": state.best_weights, "filters": state.filters}
        arrays: dict[str, Any] = {f"{name}/{i}": item for name in lists for i, item in enumerate(lists[name])}
        seconds = state.earlier_seconds + start - self._start_time
        position = {"history": state.history, "totals": state.totals, "earlier_seconds": seconds}
        position["prefers_last_epoch"] = state.prefers_last_epoch
        with write_atomically(self._path) as partial, partial.open("w+b") as file:
            np.savez(file, position=json.dumps(position), **arrays)
            file.seek(0)
            file.write(hashlib.file_digest(file, _CHECKSUM).digest())
        now = time.monotonic()
        interval = min(INTERVAL_FRACTION * (now - self._start_time), MAX_INTERVAL_SECONDS)
        self._due_time = now + max(1, interval, MIN_INTERVAL_PER_WRITE * (now - start))

    def _read_file(self) -> bytes:
        if not self._path.is_file():
            return b""
        content, checksum = self._path.read_bytes(), hashlib.new(_CHECKSUM)
        archive = content[: -checksum.digest_size]
        checksum.update(archive)
        if content.endswith(checksum.digest()):
            return archive
        log_info("The checkpoint is corrupt, so training starts again from the first epoch.")
        return b""
