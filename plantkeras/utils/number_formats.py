"""Renders a workbook's numbers and dates by their number format codes (ECMA-376, part 1, section 18.8.31)."""

import re
from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache
from math import isfinite
from typing import NamedTuple

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|d+|m+|y+|.', re.IGNORECASE | re.DOTALL)
_PLACEHOLDERS = ("0", "#", "?")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
_SIGNIFICANT_DIGITS = 15
"""The precision of a spreadsheet. It hides binary rounding errors, as in 0.1 + 0.2."""


class _NumberFormat(NamedTuple):
    """The first section of a format code. The defaults are those of `General`."""

    integer_slots: tuple[str, ...] = ("", "")
    """The literal text before, between and after the digit placeholders of the integer part."""
    min_integer_digits: int = 1
    min_decimals: int = 0
    max_decimals: int | None = None
    suffix: str = ""
    is_percentage: bool = False


def format_value(value: object, number_format: str, *, is_rounded: bool = False) -> str:
    """Return the text of a cell with `value` and `number_format`, such as `5%`, `007` or `IMG_0412`.

    The text has a decimal point and no thousands separator in any locale. A whole number has no decimals.

    Args:
        value: A number, boolean, date, time or duration.
        number_format: The cell's format code. Only its first section applies, so zero never becomes a dash.
        is_rounded: Whether to omit the decimals, the day or the year that the format hides. Otherwise numbers have
            their full precision, and dates are ISO 8601.
    """
    match value:
        case bool():
            return str(value).upper()
        case int() | float() if isinstance(value, int) or isfinite(value):
            return _format_number(value, _parse_number_format(number_format), is_rounded)
        case datetime() if value.time() == time() and not {"h", "H"} & set(_split_tokens(number_format)):
            return _format_short_date(value.date(), number_format) if is_rounded else value.date().isoformat()
    return str(value)


def _split_tokens(number_format: str) -> list[str]:
    """Return the tokens of the first section of `number_format`, without colors, conditions and padding."""
    tokens = [*_TOKEN.findall(number_format), ";"]
    return [token for token in tokens[: tokens.index(";")] if token[0] not in "[_*"]


def _unquote_token(token: str) -> str:
    return token[1:] if token[0] == "\\" else token.strip('"')


@lru_cache(256)
def _parse_number_format(number_format: str) -> _NumberFormat:
    """Parse `number_format`. Scientific, fractional, scaled and digit-free formats count as `General`."""
    tokens = _split_tokens(number_format)
    shape = "".join(token if len(token) == 1 else "0" if token.lower() == "general" else " " for token in tokens)
    if not re.search("[0#?]", shape) or re.search(r"[eE][+-]|[0#?]/[\d#?]|[0#?],+(?![0#?,])", shape):
        return _NumberFormat()
    decimals = re.search(r"\.[0#?]+|(?<=[0#?])(?=[^0#?]*$)", shape)
    assert decimals is not None
    slots = [""]
    for token, symbol in zip(tokens[: decimals.start()], shape, strict=False):
        if symbol in _PLACEHOLDERS:
            slots.append("")
        elif symbol != ",":
            slots[-1] += _unquote_token(token)
    return _NumberFormat(
        integer_slots=tuple(slots) if len(slots) > 1 else (*slots, ""),
        min_integer_digits=max(1, shape[: decimals.start()].count("0")),
        min_decimals=decimals[0].count("0"),
        max_decimals=None if "general" in map(str.lower, tokens) else len(decimals[0][1:]),
        suffix="".join(map(_unquote_token, tokens[decimals.end() :])),
        is_percentage="%" in shape,
    )


def _format_number(value: float, layout: _NumberFormat, is_rounded: bool) -> str:
    number = Decimal(value if isinstance(value, int) else f"{value:.{_SIGNIFICANT_DIGITS}g}")
    precision = f".{layout.max_decimals}" if is_rounded and layout.max_decimals is not None else ""
    with localcontext(rounding=ROUND_HALF_UP):
        text = format(number.scaleb(2) if layout.is_percentage else number, f"z{precision}f")
    integer, _, decimals = text.removeprefix("-").partition(".")
    prefix, *slots = layout.integer_slots
    # Digits fill the placeholders from the right, and the leftmost placeholder takes the excess.
    integer = integer.zfill(layout.min_integer_digits).rjust(len(slots))
    excess = len(integer) - len(slots)
    integer = integer[:excess] + "".join(x.strip() + slot for x, slot in zip(integer[excess:], slots, strict=True))
    decimals = "." + decimals.rstrip("0").ljust(layout.min_decimals, "0") if decimals.strip("0") else ""
    return f"{'-' * text.startswith('-')}{prefix}{integer}{decimals}{layout.suffix}".strip()


def _format_short_date(value: date, number_format: str) -> str:
    """Return `value` as `number_format` shows it if that omits the day or the year, and otherwise as ISO 8601."""
    tokens = _split_tokens(number_format)
    if {"d", "y"} <= {token[0].lower() for token in tokens}:
        return value.isoformat()
    month_name = _MONTHS.split()[value.month - 1]
    fields = {"d": value.day, "dd": f"{value:%d}", "m": value.month, "mm": f"{value:%m}", "yy": f"{value:%y}"}
    fields |= {"mmm": month_name, "mmmm": month_name, "yyyy": value.year}
    return "".join(str(fields.get(token.lower(), _unquote_token(token))) for token in tokens)
