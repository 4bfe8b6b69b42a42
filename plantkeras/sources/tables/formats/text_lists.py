"""Space-delimited lists of `path label` lines, in which the path and the label may contain spaces."""

import re

from plantkeras.datasets.split_names import parse_split_name
from plantkeras.images.discovery import IMAGE_SUFFIXES
from plantkeras.utils.text import is_mostly

IMAGE_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})\b", re.IGNORECASE)

# The path ends at the last image suffix of the line.
_PATH_FIRST = re.compile(rf'(?>"?(.+{IMAGE_SUFFIX.pattern})"?) +([^\s,;|].*)', re.IGNORECASE)


def is_space_delimited(lines: list[str]) -> bool:
    """Return whether most of the first `lines` are an image file name, spaces and more text."""
    sample = [line.strip() for line in lines[:200] if line.strip()]
    return 2 * sum(bool(_PATH_FIRST.fullmatch(line)) for line in sample) > len(sample)


def split_lines(lines: list[str]) -> list[list[str]]:
    """Split the lines of a space-delimited list into cells.

    Args:
        lines: All lines of the file.

    Returns:
        The cells of each line. A list of paths without labels has one cell per line.
    """
    lines = [line.strip() for line in lines]
    filled = list(filter(None, lines))
    if not is_space_delimited(lines):
        if not filled or not is_mostly(bool(IMAGE_SUFFIX.search(line)) for line in filled):
            return [line.rsplit(maxsplit=1) for line in lines]  # Paths without a suffix.
        is_label_first = all(" " in line for line in filled)
        return [line.split(maxsplit=1) if is_label_first else [line] for line in lines]

    matches = [_PATH_FIRST.fullmatch(line) for line in lines]
    values = [match[2].split() for match in matches if match]
    header = filled[0].split() if not IMAGE_SUFFIX.search(filled[0]) else []
    widths = set(map(len, values))
    value_count = 1
    if widths == {len(header) - 1} or (len(widths) == 1 and all("".join(row).isdecimal() for row in values)):
        value_count = len(values[0])
    elif all(len(row) > 1 and parse_split_name(row[-1]) for row in values):
        value_count = 2

    def split_line(line: str, match: re.Match[str] | None) -> list[str]:
        if match:
            return [match[1], *(cell.strip('"') for cell in match[2].rsplit(maxsplit=value_count - 1))]
        is_header = line == filled[0] and len(header) == value_count + 1
        return header if is_header else [line]

    return list(map(split_line, lines, matches, strict=True))
