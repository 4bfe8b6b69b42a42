"""The meaning of one cell: a file name, a boolean, or a marker of a missing value.

Each role has its own markers, since `unknown` and `Na` are valid labels, and `ND` and `999` are valid ids.
"""

import re
from functools import lru_cache

from plantkeras.images.discovery import IMAGE_SUFFIXES
from plantkeras.utils.text import make_match_key

IMAGE_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})\b", re.IGNORECASE)
DASHES = re.compile(r"[-\N{HYPHEN}-\N{HORIZONTAL BAR}\N{MINUS SIGN}]+")
# Besides the usual markers: a spreadsheet's errors in any language, such as #REF!, #NV or Err:502.
MISSING_VALUE = re.compile(r"NA|N/A|n/a|[nN]\.[adAD]\.|NaN|nan|NULL|null|<NA>|\?|#\S+[!?]|#N/?[ABDV]|Err:\d{3}|###+")
MISSING_GRADE = re.compile(
    rf"{MISSING_VALUE.pattern}|{DASHES.pattern}|(?i:[.*?_/…]+|n[./ ]*[ad]\.?|nan|null|missing|no data|-9+|9{{3,}}"
    r"|not (?:scored|rated|assessed|determined|available|applicable))"
)
MISSING_ID = re.compile(r"#?n[/.]?a\.?|nan|none|null|unknown|missing|\?+", re.IGNORECASE)
_MISSING_IMAGE = re.compile(r"\W*|#?n\W?[ad]\W?|nan|null|none|missing|lost|no (?:photo|image|picture)")
_BOOLEAN_WORDS = dict.fromkeys(("true", "yes", "y", "x"), True) | dict.fromkeys(("false", "no", "n", ""), False)
_SUFFIXES = tuple(IMAGE_SUFFIXES)


def is_file_name(cell: str) -> bool:
    """Return whether `cell` ends with an image suffix."""
    return cell.rstrip().lower().endswith(_SUFFIXES)


def is_missing_image(cell: str) -> bool:
    """Return whether `cell` is blank, or a placeholder such as `NA`."""
    return bool(_MISSING_IMAGE.fullmatch(make_match_key(cell)))


def has_letter(cell: str) -> bool:
    return any(map(str.isalpha, cell))


@lru_cache(1024)
def parse_one_hot_cell(cell: str) -> bool | None:
    """Return the boolean value of the one-hot `cell` (`1`, `yes`, `x`, ...), or None if it has another value."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _BOOLEAN_WORDS.get(make_match_key(cell))
