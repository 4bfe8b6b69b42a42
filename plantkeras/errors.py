"""Exceptions whose messages are written for users."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

KEYWORD_NOTE = "Keywords in Python"
_FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z0-9-]*")
_IRREGULAR_KEYWORDS = {"--set": "the recipe key itself", "--photos": "photos (in predict, photos_directory)"}


class _UserError(Exception):
    """A message that names command-line flags gains a note with the keyword of each, for a Python traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        keywords = {flag: _IRREGULAR_KEYWORDS.get(flag, flag[2:].replace("-", "_")) for flag in _FLAG.findall(message)}
        if keywords:
            self.add_note(f"{KEYWORD_NOTE}: {', '.join(f'{name} for {flag}' for flag, name in keywords.items())}.")


class InputError(_UserError, ValueError):
    """An invalid argument or input file. The message names the problem, its location and a remedy."""


class ImageDecodeError(InputError):
    """One image cannot be read or decoded. The message gives the reason, without the path."""


class DownloadError(InputError):
    """A download failed. The same call may succeed later."""


class TrainingError(_UserError, RuntimeError):
    """Training cannot continue. The message gives the cause and a remedy."""


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return an error for an unknown `name` of some `kind`, with the closest match and a list of `known_names`."""
    choices = sorted(known_names)
    nearest = get_close_matches(name, choices, n=1, cutoff=0.4)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    return InputError(f'unknown {kind} "{name}".{hint} Choose from: {", ".join(choices)}.')
