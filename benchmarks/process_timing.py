"""Wall time and peak memory of a subprocess."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Measurement(NamedTuple):
    """The wall time of a command, the peak memory of its largest process, and its standard output."""

    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure_command(*command: object, **environment: object) -> Measurement:
    """Run `command` with the additional variables in `environment`, and exit if it fails."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    wrapped_command = [sys.executable, __file__, *map(str, command)]
    process = subprocess.run(wrapped_command, capture_output=True, text=True, env=variables)
    if process.returncode:
        sys.exit(f"{command} failed:\n{process.stderr[-2000:]}")
    seconds, megabytes = map(float, process.stderr.split()[-2:])
    return Measurement(seconds, megabytes, process.stdout)


def measure_plantkeras(*arguments: object, cache_directory: Path | None = None) -> Measurement:
    """Run `plantkeras` with `arguments`, on `cache_directory` or else an empty cache."""
    with tempfile.TemporaryDirectory() as empty_directory:
        cache = cache_directory or empty_directory
        return measure_command(sys.executable, "-m", "plantkeras", *arguments, PLANTKERAS_CACHE=cache)


if __name__ == "__main__":  # A process inherits its parent's peak memory, so this small process is the parent.
    start_time = time.perf_counter()
    _, wait_status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
    peak_megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print("", time.perf_counter() - start_time, peak_megabytes, file=sys.stderr)
    sys.exit(bool(wait_status))
