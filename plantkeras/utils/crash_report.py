"""Explains a crash in native code, after which no Python code runs, from a second process.

That process runs this file as a script, with the standard library only.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TAIL_LINE_COUNT, _MAX_LINE_LENGTH = 5, 300


@contextmanager
def report_crash(log_descriptor: int, stderr_descriptor: int) -> Iterator[None]:
    """Redirect `log_descriptor` to a temporary file, which is kept only if this process ends inside the block.

    The explanation is then written to `stderr_descriptor`.
    """
    with tempfile.NamedTemporaryFile(prefix="plantkeras-", suffix=".log") as log:
        os.dup2(log.fileno(), log_descriptor)
        command = [sys.executable, "-I", "-S", __file__, log.name]
        # In its own session, the monitor gets no Ctrl-C from the terminal.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=stderr_descriptor, start_new_session=True
        ) as monitor:
            try:
                yield
            finally:
                monitor.kill()


def _describe_crash(log_path: Path) -> str:
    lines = [line for line in log_path.read_text(errors="replace").splitlines() if line.strip()]
    # A fatal message is followed by the addresses of a stack trace.
    messages = [line[:_MAX_LINE_LENGTH] for line in lines if not line.lstrip().startswith(("@", "***"))]
    return (
        f"\nerror: the process crashed or was killed. The log of TensorFlow and CUDA is {log_path}, and ends with:\n"
        + "".join(f"    {message}\n" for message in messages[-_TAIL_LINE_COUNT:])
        + "A fatal CUDA or cuDNN error usually means that the GPU's memory is full, or that its driver does not suit "
        'the libraries of pip install ".[gpu]". To use the CPU, repeat the command with CUDA_VISIBLE_DEVICES=-1, '
        "and for train with --out RUN --resume."
    )


if __name__ == "__main__":
    sys.stdin.read()  # The pipe closes when the parent process ends.
    print(_describe_crash(Path(sys.argv[1])), file=sys.stderr)
