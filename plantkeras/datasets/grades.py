"""Severity grades: parses numbers, ranges and ordered words, and sorts them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from math import inf
from typing import NamedTuple

from plantkeras.errors import InputError
from plantkeras.utils.text import normalize_header

_ZERO_WORDS = "none no nil zero absent healthy clean normal asymptomatic symptomless nosymptoms nodisease immune"
# Each scale lists its ranks in increasing order. The words of one rank are synonyms.
_WORD_SCALES = {
    "intensity": (
        "trace minimal",
        "verylow veryslight verymild verylight",
        "slight",
        "low mild light minor",
        "moderate medium intermediate mid middle",
        "moderatelysevere moderatelyhigh",
        "high heavy major",
        "veryhigh veryheavy",
        "severe serious",
        "verysevere",
        "extreme critical",
        "dead",
    ),
    "stage": ("initial", "early", "moderate medium intermediate mid middle", "late advanced", "end final", "dead"),
    "resistance": (
        "highlyresistant hr",
        "resistant r",
        "moderatelyresistant mr",
        "intermediate",
        "moderatelysusceptible ms",
        "susceptible s",
        "highlysusceptible hs",
    ),
    "roman": ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"),
}
_SCALES = ("numeric", *_WORD_SCALES)
_WORD_RANKS = {
    scale: {word: rank for rank, words in enumerate(ranks, 1) for word in words.split()}
    for scale, ranks in _WORD_SCALES.items()
}
_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]\d\d)?"
_DASH = r"[-~\N{EN DASH}\N{EM DASH}]"
_PREFIX = re.compile(r"^(?:(?:grade|level|score|stage|class|severity|rating|category)[\s_:-]*|[gls](?=\d))")
_NUMERIC = re.compile(
    r"(?:(?P<below><=?|≤|under|below|less than|up to)|(?P<above>>=?|≥|over|above|more than))?\s*"
    rf"(?P<first>-?{_NUMBER})\s*%?(?:\s*(?:{_DASH}|to)\s*(?:<=?|≤)?\s*(?P<second>{_NUMBER})\s*%?)?"
    r"\s*(?P<plus>\+|or more)?(?:[\s_:=.)\N{EN DASH}-]*(?P<description>[^\W\d_].*|\(.+\)))?"
)
# A spreadsheet converts the range 5-10 to a date, and saves it as 05-Oct or 10-May.
_MONTH = re.compile(r"jan|feb|mar|apr|ma[iy]|jun|jul|aug|sept?|o[ck]t|nov|de[cz]")
_ADVICE = (
    'Write the grades as numbers (2), ranges (5-10%) or ordered words (mild), or begin each with its rank ("1 {}")'
)


class GradeOrderError(InputError):
    """The `grade` cannot be ordered among the others."""

    def __init__(self, grade: str, reason: str) -> None:
        super().__init__(f'the grade "{grade}" cannot be ordered: {reason}.')
        self.grade = grade


class _Rank(NamedTuple):
    """The interval that a grade covers on its scale, whose upper bound sorts first."""

    high: float
    low: float
    description: str


def order_grades(names: Iterable[str]) -> list[str]:
    """Return the distinct grades in `names` from the lowest to the highest, each in its most frequent spelling.

    Raises:
        GradeOrderError: If a grade is unknown, is on another scale than the others, or overlaps another.
    """
    return list(dict.fromkeys(unify_grades(names).values()))


def unify_grades(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names`, in increasing order, to the most frequent spelling of its grade: `2.0` to `2`.

    Raises:
        GradeOrderError: As `order_grades` does.
    """
    counts = Counter(names)
    by_frequency = sorted(counts, key=lambda name: (-counts[name], len(name), name))
    ranks = _rank_on_common_scale(by_frequency)
    spellings = {ranks[name][:2]: name for name in reversed(by_frequency)}
    ordered = sorted(by_frequency, key=ranks.__getitem__)
    for pair in pairwise(ordered):
        lower, upper = (ranks[name] for name in pair)
        frequent, rare = sorted(pair, key=by_frequency.index)
        if lower[:2] == upper[:2]:
            if lower.description not in ("", upper.description):
                raise GradeOrderError(rare, f'it has the same rank as "{frequent}". {_ADVICE.format(rare)}')
        elif -inf < upper.low < lower.high < inf:
            raise GradeOrderError(rare, f'it overlaps "{frequent}". Use ranges that share at most a bound')
    return {name: spellings[ranks[name][:2]] for name in ordered}


def parse_grade_value(name: str) -> float | None:
    """Return the number in the grade `name`, as in `2,5`, `5%` or `3 severe`. None for a range or a word but zero."""
    rank = _parse_rank(name, "numeric")
    return rank.low if rank and rank.low == rank.high else None


def _rank_on_common_scale(names: list[str]) -> dict[str, _Rank]:
    """Return the rank of each of `names` on the scale that has the most of them."""
    scales = [{name: rank for name in names if (rank := _parse_rank(name, scale))} for scale in _SCALES]
    ranks = max(scales, key=len)
    if (name := next((name for name in names if name not in ranks), None)) is None:
        return ranks
    if any(name in scale for scale in scales):
        own_scale = max((scale for scale in scales if name in scale), key=len)
        other = next(other for other in ranks if other not in own_scale)
        raise GradeOrderError(name, f'it is on another scale than "{other}". {_ADVICE.format(name)}')
    if re.fullmatch(rf"\d+([-./])(\d+\1\d+|{_MONTH.pattern}).*|({_MONTH.pattern})\W\d+", name.casefold()):
        raise GradeOrderError(name, "it is a date. If a spreadsheet converted a range, format the column as text")
    raise GradeOrderError(name, f"it is not a number, a range or a known word. {_ADVICE.format(name)}")


def _parse_rank(name: str, scale: str) -> _Rank | None:
    """Return the rank of the grade `name` on `scale`, or None if it is not on that scale. Zero is on every scale."""
    text = _PREFIX.sub("", unicodedata.normalize("NFKC", name).casefold().strip())
    word = normalize_header(text.partition("(")[0])
    if word in _ZERO_WORDS.split():
        return _Rank(0, 0, word)
    if rank := _WORD_RANKS.get(scale, {}).get(word):
        return _Rank(rank, rank, word)
    interval = _parse_interval(text)
    return interval if interval and (scale == "numeric" or interval[:2] == (0, 0)) else None


def _parse_interval(text: str) -> _Rank | None:
    if not (match := _NUMERIC.fullmatch(text)):
        return None
    description = normalize_header(match["description"] or "")
    low, high = (float((match[group] or match["first"]).replace(",", ".")) for group in ("first", "second"))
    if low > high or _MONTH.fullmatch(description.rstrip("0123456789")):
        return None
    if not match["second"]:
        low, high = -inf if match["below"] else low, inf if match["above"] or match["plus"] else high
    return _Rank(high, low, description)
