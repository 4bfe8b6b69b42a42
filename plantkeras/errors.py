"""Exceptions whose messages are written for users."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """An invalid argument or input file. The message names the problem, its location and a remedy."""


class ImageDecodeError(InputError):
    """One image cannot be read or decoded. The message gives the reason, without the path."""


class DownloadError(InputError):
    """A download failed. The same call may succeed later."""


class TrainingError(RuntimeError):
    """Training cannot continue. The message gives the cause and a remedy."""


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return an error for an unknown `name` of some `kind`, with the closest match and a list of `known_names`."""
    choices = sorted(known_names)
    nearest = get_close_matches(name, choices, n=1, cutoff=0.4)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    return InputError(f'unknown {kind} "{name}".{hint} Choose from: {", ".join(choices)}.')
