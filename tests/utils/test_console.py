import logging
import os
import sys

import pytest

from plantkeras.utils import console


def test_progress_prints_plain_lines_outside_terminal(capsys, monkeypatch):
    monkeypatch.setattr(console, "LOG_INTERVAL_SECONDS", 1e-9)
    for index in console.track_progress(range(2), "Reading"):
        console.log_info(f"message {index}")
    lines = capsys.readouterr().err.removesuffix("\n").split("\n")
    assert [line.partition(":")[0] for line in lines] == ["message 0", "Reading", "message 1", "Reading"]
    assert "2/2" in lines[-1]
    assert all(line.isprintable() and line.isascii() for line in lines)


def test_progress_is_hidden_for_short_loops(capsys):
    assert list(console.track_progress(range(3), "Reading")) == [0, 1, 2]
    assert capsys.readouterr().err == ""


def test_suppress_native_logs_keeps_package_messages(capfd, monkeypatch):
    monkeypatch.delenv("PLANTKERAS_VERBOSE", raising=False)
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    with console.suppress_native_logs():
        os.write(2, b"native\n")
        console.log_info("package")
    os.write(2, b"afterwards\n")
    assert capfd.readouterr().err == "package\nafterwards\n"


def test_overlapping_suppression_restores_stderr_and_logging(capfd, monkeypatch):
    monkeypatch.delenv("PLANTKERAS_VERBOSE", raising=False)
    first, second = console.suppress_native_logs(), console.suppress_native_logs()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    os.write(2, b"suppressed\n")
    second.__exit__(None, None, None)
    os.write(2, b"restored\n")
    assert (capfd.readouterr().err, logging.root.manager.disable) == ("restored\n", logging.NOTSET)


@pytest.mark.parametrize("environment", ["terminal", "notebook"])
def test_progress_draws_on_stderr_when_interactive(capsys, monkeypatch, environment):
    if environment == "terminal":
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    else:
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    with console.track_progress(None, "Reading", total=2) as bar:
        bar.refresh()
    assert capsys.readouterr().err.startswith("\rReading:   0%|")
