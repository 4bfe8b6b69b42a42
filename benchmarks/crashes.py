"""Kill a training run at random times, resume it after each, and compare the result with an uninterrupted run.

python benchmarks/crashes.py sample --recipe fast --kills 20

Unrecognized arguments are passed to `plantkeras train`. Both runs start with an empty cache.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import time
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from plantkeras.runs import Run

STAGE_PREFIXES = {"preparing": "Devices:", "training": "Epoch ", "saving": "Saving the models"}
"""The prefix of the log line at which each stage after the first begins."""
STAGES = ("reading", *STAGE_PREFIXES)


class TrainingProcess:
    """A `plantkeras train --resume` subprocess with `arguments`, whose run and cache are in `directory`."""

    def __init__(self, arguments: Sequence[str], directory: Path) -> None:
        self.run = Run(directory / "run")
        command = [sys.executable, "-m", "plantkeras", "train", *arguments, "--out", str(self.run.path), "--resume"]
        environment = os.environ | {"PLANTKERAS_CACHE": str(directory / "cache")}
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment
        )

    def iterate_stages(self) -> Iterator[str]:
        """Yield each stage when it begins."""
        yield STAGES[0]
        pending = dict(STAGE_PREFIXES)
        for line in self.process.stderr or ():
            for stage in [stage for stage, prefix in pending.items() if line.startswith(prefix)]:
                del pending[stage]
                yield stage

    def wait_until_finished(self) -> dict[str, float]:
        """Return the duration of each stage in seconds, and exit if training fails."""
        start_times = {stage: time.monotonic() for stage in self.iterate_stages()}
        if self.process.wait():
            raise SystemExit(f"training exited with status {self.process.returncode}")
        end_times = [*list(start_times.values())[1:], time.monotonic()]
        return {stage: end - start for (stage, start), end in zip(start_times.items(), end_times, strict=True)}

    def interrupt_stage(self, stage: str, delay_seconds: float, signal_number: signal.Signals) -> str:
        """Send `signal_number` at `delay_seconds` into `stage`, or into the next stage if that one is skipped.

        Returns:
            The stage that was interrupted, or "too late".
        """
        reached = next((each for each in self.iterate_stages() if STAGES.index(each) >= STAGES.index(stage)), "")
        initial_mtime, deadline = self._get_predictions_mtime(), time.monotonic() + delay_seconds
        # Only the report is written after predictions.csv, so a longer delay would miss the process.
        while time.monotonic() < deadline and self._get_predictions_mtime() == initial_mtime:
            time.sleep(0.005)
        self.process.send_signal(signal_number)
        stderr = self.process.communicate()[1]
        if self.process.returncode == 0:
            return "too late"
        if signal_number != signal.SIGKILL and not self.run.is_finished and "--resume" not in stderr:
            return f"{reached}, without the resume command"
        if self.process.returncode not in (-signal_number, 130):
            raise SystemExit(f"training exited with status {self.process.returncode}:\n{stderr}")
        return reached

    def _get_predictions_mtime(self) -> int:
        path = self.run.predictions_file
        return path.stat().st_mtime_ns if path.exists() else 0


def read_artifacts(run: Run) -> dict[str, bytes]:
    """Return the weights and the files of `run` that resuming must reproduce exactly."""
    with zipfile.ZipFile(run.keras_file) as archive:
        weights = archive.read("model.weights.h5")
    paths = (run.history_file, run.metrics_file, run.litert_file)
    return {"weights": weights} | {path.name: path.read_bytes() for path in paths}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--signal", choices=("KILL", "TERM", "INT"), default="KILL")
    options, train_arguments = parser.parse_known_args()
    signal_number, rng = signal.Signals[f"SIG{options.signal}"], random.Random(0)

    with TemporaryDirectory() as directory:
        uninterrupted = TrainingProcess(train_arguments, Path(directory, "uninterrupted"))
        durations = uninterrupted.wait_until_finished()
        stages = sorted((list(durations)[index % len(durations)] for index in range(options.kills)), key=STAGES.index)
        interruptions: Counter[str] = Counter()
        for stage in stages:
            # Training resumes from its checkpoint, so its duration is divided among its kills. Other stages restart.
            max_delay = durations[stage] / (stages.count(stage) if stage == "training" else 1.5)
            process = TrainingProcess(train_arguments, Path(directory, "resumed"))
            interruptions[process.interrupt_stage(stage, rng.uniform(0, max_delay), signal_number)] += 1
            print(f"{signal_number.name}: {dict(interruptions)}", file=sys.stderr)
        resumed = TrainingProcess(train_arguments, Path(directory, "resumed"))
        resumed.wait_until_finished()

        expected, actual = read_artifacts(uninterrupted.run), read_artifacts(resumed.run)
        for name in expected:
            print(f"{name}: {'identical' if actual[name] == expected[name] else 'DIFFERENT'}")
        raise SystemExit(actual != expected)


if __name__ == "__main__":
    main()
