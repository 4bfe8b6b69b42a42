"""The command-line entry point, which maps exceptions to messages and exit codes."""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from plantkeras.cli.arguments import parse_arguments
from plantkeras.cli.commands import run_command
from plantkeras.errors import KEYWORD_NOTE, InputError, TrainingError

EXIT_SUCCESS, EXIT_FAILURE, EXIT_INPUT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130
FULL_INSTALL_MODULES = """httpx2 huggingface_hub jinja2 keras keras_hub markupsafe matplotlib msgspec onnx scipy sklearn
    tensorboard tensorflow tensorflow_datasets"""
"""The dependencies that the package imports and the light install lacks."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, which default to those of the process, and return its exit code."""
    argv = list(sys.argv[1:] if arguments is None else arguments)
    options = parse_arguments(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # File names are not always valid Unicode.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        return EXIT_SUCCESS if run_command(argv, **options) else EXIT_FAILURE
    except KeyboardInterrupt as error:
        return _print_error(EXIT_INTERRUPTED, "Stopped.", error)
    except BrokenPipeError:  # As with `| head`. Without the redirect, the flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in FULL_INSTALL_MODULES.split():
            raise
        remedy = "The light install has only serve, and predict without --group-by. For the rest, run `pip install .`."
        return _print_error(EXIT_FAILURE, f"error: this command needs the module {error.name}. {remedy}")
    except (InputError, TrainingError) as error:
        exit_code = EXIT_INPUT_ERROR if isinstance(error, InputError) else EXIT_FAILURE
        return _print_error(exit_code, f"error: {error}", error)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = "error: the disk is full. Earlier files are intact; free some space and try again."
            return _print_error(EXIT_FAILURE, message, error)
        return _print_error(EXIT_INPUT_ERROR, f"error: {error}", error)


def run_program() -> NoReturn:
    """Run `main` and exit, avoiding the seconds of garbage collection that TensorFlow causes at import and at exit."""
    gc.set_threshold(200_000)
    # An idle OpenBLAS thread spins for 2**20 cycles. By default each occupies a core for about 0.1 s from import.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    exit_code = main()
    gc.freeze()
    sys.exit(exit_code)


def _print_error(exit_code: int, message: str, error: BaseException | None = None) -> int:
    notes = (note for note in getattr(error, "__notes__", ()) if not note.startswith(KEYWORD_NOTE))
    print(message, *notes, sep="\n", file=sys.stderr)
    return exit_code
