"""The parser of CSV, TSV and other delimited text, which infers the separator and the meaning of quotation marks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from plantkeras.datasets.split_names import parse_split_name
from plantkeras.errors import InputError
from plantkeras.sources.tables.cells import IMAGE_SUFFIX
from plantkeras.utils.text import is_mostly

_HEAD_LENGTH, _HEAD_ROWS = 100_000, 200
# The path ends at the last image suffix of the line.
_PATH_FIRST = re.compile(rf'(?>"?(.+{IMAGE_SUFFIX.pattern})"?) +([^\s,;|].*)', re.IGNORECASE)


def parse_text(text: str, path: Path, max_cells: int, *, is_plain_text: bool) -> Iterator[list[str]]:
    """Yield the rows of the `text` of `path`. If it `is_plain_text` by its suffix, spaces may be the separator.

    `max_cells` is checked before parsing, since a single longer line would exhaust memory.
    """
    head = text[:_HEAD_LENGTH]
    scores = {separator: _score_separator(head, separator) for separator in "\t;,|"}
    separator = max(scores, key=scores.__getitem__)
    if text.count(separator) > max_cells:
        raise InputError(f"{path} is over the limit of {max_cells:,} cells. Shorten it.")
    lines = head.splitlines()[:_HEAD_ROWS]
    has_separator = 2 * scores[separator][0] >= sum(bool(line.strip()) for line in lines)
    if _is_space_delimited(lines) or (is_plain_text and not has_separator):
        yield from split_lines(text.splitlines())
        return
    if (quoted := _quote_ditto_marks(text, separator)) != text:
        # A lone quotation mark may also open a cell that begins with a separator or a line break. The correct
        # parse has more rows of the same width as those above the mark.
        pairs = zip(_split_records(text, separator), _split_records(quoted, separator), strict=False)
        width = max((len(cells) for cells, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)), default=0)
        text = max(text, quoted, key=lambda candidate: _score_parse(candidate, separator, path, width))
    yield from _parse_records(text, separator, path)


def split_lines(lines: list[str]) -> list[list[str]]:
    """Split each of the `lines` of a `path label` list, in which both may contain spaces. A lone path is one cell."""
    lines = [line.strip() for line in lines]
    filled = list(filter(None, lines))
    if not _is_space_delimited(lines):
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


def _is_space_delimited(lines: list[str]) -> bool:
    """Return whether most of the first `lines` are an image file name, spaces and more text."""
    sample = [line.strip() for line in lines[:_HEAD_ROWS] if line.strip()]
    return 2 * sum(bool(_PATH_FIRST.fullmatch(line)) for line in sample) > len(sample)


def _score_separator(text: str, separator: str) -> tuple[int, int]:
    """Return how many leading rows of `text` have the most common cell count under `separator`, and that count."""
    scores = [(0, 0)]
    for candidate in text, _quote_ditto_marks(text, separator):
        rows = islice(_split_records(candidate, separator), _HEAD_ROWS)
        scores += [(count, width) for width, count in Counter(map(len, rows)).items() if width > 1]
    return max(scores)


def _split_records(text: str, separator: str) -> Iterator[list[str]]:
    """Yield the rows of `text`, whose quoting may be invalid, up to the first cell that is too long to parse."""
    with suppress(csv.Error):
        yield from csv.reader(io.StringIO(text, newline=""), delimiter=separator)


def _quote_ditto_marks(text: str, separator: str) -> str:
    """Return `text` with valid quoting for each cell that is a lone quotation mark."""
    boundary = rf"{re.escape(separator)}\r\n"
    start, end, content = rf"(?<![^{boundary}]) *", rf" *(?![^{boundary}])", r'(?:[^"]++|"")*+'
    if not re.search(f'{start}"{end}', text):
        return text
    quoted_cell = rf'"(?!{end}){content}"|"{content}(?<![ {boundary}])"(?={end})'
    return re.sub(rf'{start}(?:({quoted_cell})|"{end})', lambda match: match[0] if match[1] else '""""', text)


def _score_parse(text: str, separator: str, path: Path, width: int) -> tuple[int, ...]:
    """Rank `text` by its rows of `width` cells, its lack of one-cell rows, its regularity, and then its row count."""
    with suppress(InputError):
        counts = Counter(map(len, filter(None, _parse_records(text, separator, path))))
        return counts[width], -counts[1], len(counts) == 1, counts.total()
    return (-1,)


def _parse_records(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    has_padding = f'{separator} "' in text
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=has_padding, strict=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _contains_merged_rows(cells, separator):
                raise csv.Error(f"a quoted cell includes the rows up to line {reader.line_num}")
            yield cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotation marks there.") from error


def _contains_merged_rows(cells: list[str], separator: str) -> bool:
    """Return whether two lines of the record `cells` have the same width, and an image name in the same column."""
    lines = (line.split(separator) for line in separator.join(cells).splitlines())
    positions = Counter(
        (len(line), column)
        for line in lines
        for column, cell in enumerate(line)
        if len(line) == len(cells) > 1 and IMAGE_SUFFIX.search(cell)
    )
    return max(positions.values(), default=0) > 1
