"""The command line in real processes, on recipes that train in a moment."""

import os
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack

from plantkeras.runs import Run

TIMEOUT_SECONDS = 600

SCRATCH = {"recipe": "alexnet", "image_size": 67, "network.width": 1 / 16, "network.units": 256, "epochs": 4}
FROZEN = {"recipe": "apple", "pretrained": False, "image_size": 32, "network.width": 1 / 16}


def format_flags(settings):
    """Return the keywords of `plantkeras.train` as command-line arguments."""
    pairs = [f"--set={key}={str(value).lower()}" for key, value in settings.items() if key != "recipe"]
    return ["--recipe", settings["recipe"], *pairs]


def find_free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def read_run_results(directory):
    """Return everything that the same seed must reproduce."""
    run = Run.open(directory)
    with zipfile.ZipFile(run.keras_file) as archive:
        weights = archive.read("model.weights.h5")
    files = (run.split_file, run.history_file, run.metrics_file, run.predictions_file)
    return {"weights": weights} | {file.name: file.read_text() for file in files}


def snapshot_directory(directory):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*")}


class Command(subprocess.Popen):
    """`plantkeras ARGUMENTS`, after some `setup` code."""

    def __init__(self, log, arguments, *, setup="", **environment):
        self.log = log
        code = f"{setup}\nfrom plantkeras.cli import main\nraise SystemExit(main())"
        with log.open("wb") as file:
            command = [sys.executable, "-c", code, *map(str, arguments)]
            super().__init__(command, stdout=file, stderr=file, env=os.environ | environment)

    @property
    def output(self):
        return self.log.read_bytes().decode()

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert self.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.01)

    def wait_for_output(self, text):
        self.wait_until(lambda: text in self.output)

    def assert_exit(self, code, expected_output=""):
        assert self.wait(TIMEOUT_SECONDS) == code, self.output
        assert expected_output in self.output
        assert "Traceback" not in self.output
