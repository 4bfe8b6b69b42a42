"""The command-line entry point, which maps exceptions to messages and exit codes."""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from plantkeras.cli.arguments import build_parser
from plantkeras.cli.commands import EXIT_FAILURE, EXIT_INPUT_ERROR, EXIT_INTERRUPTED
from plantkeras.errors import InputError, TrainingError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, which default to those of the process, and return its exit code."""
    argv = list(sys.argv[1:] if arguments is None else arguments)
    options = build_parser().parse_args(argv)
    options.argv = argv
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names are not always valid Unicode.
    try:
        return int(options.handler(options))
    except KeyboardInterrupt as error:
        return _print_error("Stopped.", error, EXIT_INTERRUPTED)
    except BrokenPipeError:  # As with `| head`. Without the redirect, the flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except ModuleNotFoundError as error:
        remedy = "The light install has only serve, and predict without --group-by. For the rest, run `pip install .`."
        return _print_error(f"error: this command needs the module {error.name}. {remedy}", error, EXIT_FAILURE)
    except TrainingError as error:
        return _print_error(f"error: {error}", error, EXIT_FAILURE)
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = "error: the disk is full. Earlier files are intact; free some space and try again."
            return _print_error(message, error, EXIT_FAILURE)
        return _print_error(f"error: {error}", error, EXIT_INPUT_ERROR)


def run_program() -> NoReturn:
    """Run `main` and exit, avoiding the seconds of garbage collection that TensorFlow causes at import and at exit."""
    gc.set_threshold(200_000)
    # An idle OpenBLAS thread spins for 2**20 cycles. By default each occupies a core for about 0.1 s from import.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    exit_code = main()
    gc.freeze()
    sys.exit(exit_code)


def _print_error(message: str, error: BaseException, exit_code: int) -> int:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return exit_code
