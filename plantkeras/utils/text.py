"""Text normalization for matching names, and formatting for messages."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean

from plantkeras.utils.files import PathLike

MAX_STEM_BYTES = 160


def normalize_text(name: str) -> str:
    """Return `name` in Unicode form NFC, without leading or trailing whitespace."""
    return unicodedata.normalize("NFC", name).strip()


def make_match_key(name: str) -> str:
    """Return a key for `name` that ignores case, surrounding whitespace and Unicode form."""
    return normalize_text(name.casefold())


def make_spelling_key(name: str) -> str:
    """Like `make_match_key`, for a typed label or id: it also ignores spacing, width, a final dot and leading zeros."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("\0", "").split())
    return re.sub(r"^0+(?=\d+$)|(?<=\w)\.$", "", key)


def strip_zero_decimal(number: str) -> str:
    """Return '7' for a `number` such as '7.0' or '7,00', and any other text unchanged."""
    return re.sub(r"^\s*(-?\d+)[.,]0+\s*$", r"\1", number)


def normalize_header(name: str) -> str:
    """Return `name` case-folded and without separators, so that 'Image ID', 'image_id' and 'imageId' match."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_id_like(value: str) -> bool:
    """Return whether `value` has a digit or at most two characters."""
    return len(value) <= 2 or any(map(str.isdigit, value))


def is_mostly(conditions: Iterable[bool]) -> bool:
    """Return whether at least three quarters of `conditions`, which must not be empty, are true."""
    return fmean(conditions) >= 0.75


def make_unique_suffixes(paths: Sequence[PathLike]) -> list[str]:
    """Return, for each of the absolute `paths`, its shortest POSIX suffix that no different path ends with."""
    all_parts = [Path(path).parts for path in paths]
    counts = Counter(parts[start:] for parts in set(all_parts) for start in range(len(parts)))
    starts = (max(start for start in range(len(parts)) if counts[parts[start:]] == 1) for parts in all_parts)
    return [Path(*parts[start:]).as_posix() for parts, start in zip(all_parts, starts, strict=True)]


def truncate_stem(stem: str) -> str:
    """Return `stem` as valid Unicode of at most `MAX_STEM_BYTES`, which leaves room for affixes in a file name."""
    return stem.encode(errors="ignore")[:MAX_STEM_BYTES].decode(errors="ignore")


def quote_names(names: Iterable[object], limit: int = 8) -> str:
    """Quote and join the first `limit` of `names`, with an ellipsis if there are more."""
    quoted = [f'"{name}"' for name in islice(names, limit + 1)]
    return ", ".join(quoted[:limit]) + (", …" if len(quoted) > limit else "")


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format `count` with `noun` or its `plural`, which defaults to `noun` + 's': '1 image', '3,170 images'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def make_printable(text: str) -> str:
    """Return `text` with a question mark for each surrogate, as left by a file name that is not valid Unicode."""
    return text.encode(errors="replace").decode()
