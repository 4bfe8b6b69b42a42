"""Severity grades: parses numbers, ranges, rust scores and ordered words, and sorts them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf
from typing import NamedTuple

from plantkeras.errors import InputError
from plantkeras.utils.text import normalize_header

_ZERO_WORDS = "none no nil zero absent healthy clean normal asymptomatic symptomless nosymptoms nodisease immune o"
_TRACE_WORDS = ("t", "tr", "trace", "traces")
_TRACE_PERCENT = 0.5
"""The value of a trace in the coefficient of infection of the USDA's rust nurseries."""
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
        "highlyresistant hr vr",
        "resistant r",
        "rmr mrr",
        "moderatelyresistant mr",
        "intermediate m mrms msmr",
        "moderatelysusceptible ms",
        "mss sms",
        "susceptible s",
        "highlysusceptible hs vs",
    ),
    "roman": ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"),
    "infection type": ("0; ;", *(f"{digit}{sign}" for digit in "1234" for sign in ("--", "-", "", "+", "++"))),
}
_SCALES = ("numeric", *_WORD_SCALES)
_WORD_RANKS = {
    scale: {word: rank for rank, words in enumerate(ranks, 1) for word in words.split()}
    for scale, ranks in _WORD_SCALES.items()
}
_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d\d?)?"
_DASH = r"[-~\N{HYPHEN}\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}]"
_PREFIX = re.compile(r"^(?:(?:grade|level|score|stage|class|severity|rating|category)[\s_:-]*|[gls](?=\d))")
_NUMERIC = re.compile(
    r"(?:(?P<below><=?|≤|under|below|less than|up to)|(?P<above>>=?|≥|over|above|more than))?\s*"
    rf"(?P<first>-?{_NUMBER})\s*%?(?:\s*(?:{_DASH}|to)\s*(?:<=?|≤)?\s*(?P<second>{_NUMBER})\s*%?)?"
    r"\s*(?P<plus>\+|or more)?(?:[\s_:=.)\N{EN DASH}-]*(?P<description>[^\W\d_].*|\(.+\)))?"
)
_RESPONSE = r"(?:m[rs]?|v?[rs])"
# The modified Cobb scale: a percentage or a trace, and the host's response, as in 20MS, 40 MR-MS and tR.
_COBB_SCORE = re.compile(
    rf"(?P<severity>t|tr|trace|[<>≤≥]?\s*{_NUMBER}(?:\s*{_DASH}\s*{_NUMBER})?\s*%?)[\s_-]*"
    rf"(?P<response>{_RESPONSE}(?:[\s,/-]*{_RESPONSE}){{0,3}})",
    re.IGNORECASE,
)
# The text after a number and outside parentheses, if it holds a second score: 20S-10MS, 10R-tMR, 2 or 3.
_SECOND_SCORE = re.compile(
    rf"{_RESPONSE}{{1,2}}(?:\d+|t){_RESPONSE}{{1,2}}(?:\d|$)|(?:or|and|to|bis|[aàá]|o|ou|oder)\d"
)
_MONTH_NAMES = (
    "jan janv ene gen, feb fev fév févr, mar mars mär mrz, apr avr abr, may mai mag, jun juin juni giu, "
    "jul juil juli lug, aug août ago, sep sept set, oct okt out ott, nov, dec déc dez dic"
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES.split(","), 1) for name in names.split()}
_SHORT_DATE = re.compile(r"(\d\d?)[-./ ]+([^\W\d]+)\.?|([^\W\d]+)[-./ ]+(\d\d?)")
_FULL_DATE = re.compile(r"\d+([-./])\w+\1\d+.*")


class GradeOrderError(InputError):
    """Some grades cannot be ordered among the others. `reasons` has the cause for each."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        causes = " ".join(f'The grade "{grade}" cannot be ordered: {reason}.' for grade, reason in reasons.items())
        super().__init__(f"{causes} Write numbers (2), ranges (5-10%) or ordered words (mild).")
        self.reasons = dict(reasons)


class _Rank(NamedTuple):
    """The interval that a grade covers on its scale, whose upper bound sorts first."""

    high: float
    low: float
    description: str
    is_trace: bool = False


def order_grades(names: Iterable[str]) -> list[str]:
    """Return the distinct grades in `names` from the lowest to the highest, each in its most frequent spelling.

    Raises:
        GradeOrderError: If a grade is unknown, is on another scale than the others, or overlaps another.
    """
    return list(dict.fromkeys(unify_grades(names).values()))


def unify_grades(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names`, in increasing order, to the most frequent spelling of its grade: `2.0` to `2`.

    If one percentage has several host responses, as in `20MS` and `20S`, every grade loses its response.

    Raises:
        GradeOrderError: As `order_grades` does.
    """
    counts = Counter(names)
    by_frequency = sorted(counts, key=lambda name: (-counts[name], len(name), name))
    scales = [{name: rank for name in by_frequency if (rank := _parse_rank(name, scale))} for scale in _SCALES]
    candidates = ((ranks, _find_conflicts(ranks)) for ranks in scales)
    ranks, reasons = max(candidates, key=lambda each: len(each[0]) - len(each[1]) / 2)
    reasons |= {name: _explain_unranked(name, ranks, scales) for name in by_frequency if name not in ranks}
    if reasons:
        raise GradeOrderError(reasons)
    parts = {name: _split_response(name) for name in by_frequency}
    responses = {(ranks[name][:2], response) for name, (_, response) in parts.items() if response}
    has_mixed_responses = len(responses) > len(dict(responses))
    spellings = {ranks[name][:2]: parts[name][0] if has_mixed_responses else name for name in reversed(by_frequency)}
    return {name: spellings[ranks[name][:2]] for name in sorted(by_frequency, key=ranks.__getitem__)}


def find_equal_grade(name: str, grades: Sequence[str]) -> str:
    """Return the one of `grades` that is another spelling of `name`, as `5%` is of `5.0`, or "" if there is none."""
    if rank := _parse_rank(name, "numeric"):
        for grade in grades:
            if (other := _parse_rank(grade, "numeric")) and other[:2] == rank[:2] and _is_same_grade(rank, other):
                return grade
    return ""


def parse_grade_value(name: str) -> float | None:
    """Return the number in the grade `name`, as in `2,5`, `5%`, `20MS` or `3 severe`.

    A word for zero is 0, and a trace is 0.5. A range or another word gives None.
    """
    rank = _parse_rank(name, "numeric")
    return rank.low if rank and rank.low == rank.high else None


def is_range(name: str) -> bool:
    """Return whether the grade `name` is an interval, such as `5-10%` or `>50`."""
    return (rank := _parse_rank(name, "numeric")) is not None and rank.low < rank.high


def restore_range(name: str) -> str | None:
    """Return the range that a spreadsheet converts to the date `name`: `1-5` for `05-Jan` and for `01-May`."""
    match = _SHORT_DATE.fullmatch(name.casefold())
    if not match or not (month := _MONTHS.get(match[2] or match[3])):
        return None
    low, high = sorted((month, int(match[1] or match[4])))
    return f"{low}-{high}"


def _find_conflicts(ranks: Mapping[str, _Rank]) -> dict[str, str]:
    """Return a reason for each grade that ties with or overlaps another. `ranks` is in decreasing frequency."""
    positions, reasons = {name: index for index, name in enumerate(ranks)}, {}
    ordered = sorted(ranks, key=ranks.__getitem__)
    for pair in pairwise(ordered):
        lower, upper = (ranks[name] for name in pair)
        frequent, rare = sorted(pair, key=positions.__getitem__)
        if lower[:2] == upper[:2]:
            if not _is_same_grade(lower, upper):
                reasons[rare] = f'it has the same rank as "{frequent}"'
        elif -inf < upper.low < lower.high < inf:
            reasons[rare] = f'it overlaps "{frequent}"'
    lowest = next((name for name in ordered if ranks[name].high > 0), "")
    for name in ordered:
        if ranks[name].is_trace and not ranks[lowest].is_trace and ranks[lowest].low > 0:
            reasons[name] = f'it could be above or below "{lowest}"'
    return reasons


def _is_same_grade(first: _Rank, second: _Rank) -> bool:
    """Return whether two grades on one interval are the same. All descriptions of zero are."""
    descriptions = {first.description, second.description} - {""}
    return len(descriptions) < 2 or first[:2] == (0, 0)


def _explain_unranked(name: str, ranks: Mapping[str, _Rank], scales: Sequence[Mapping[str, _Rank]]) -> str:
    """Return why `name` is missing from `ranks`, which is one of `scales`."""
    if own_scale := max((scale for scale in scales if name in scale), key=len, default=None):
        other = next((other for other in ranks if other not in own_scale), next(iter(ranks)))
        return f'it is on another scale than "{other}"'
    if restored := restore_range(name):
        return f'it is a date, to which a spreadsheet may have converted "{restored}" or a decimal number'
    if _FULL_DATE.fullmatch(name):
        return "it is a date, to which a spreadsheet may have converted a range"
    return "it is not a number, a range or a known word"


def _split_response(name: str) -> tuple[str, str]:
    """Split the Cobb score `name` into its severity and its normalized response. Other grades have no response."""
    match = _COBB_SCORE.fullmatch(unicodedata.normalize("NFKC", name).strip())
    return (match["severity"].strip(), normalize_header(match["response"])) if match else (name, "")


@lru_cache(4096)
def _parse_rank(name: str, scale: str) -> _Rank | None:
    """Return the rank of the grade `name` on `scale`, or None if it is not on that scale. Zero is on every scale."""
    severity = _split_response(name)[0] if scale == "numeric" else name
    text = _PREFIX.sub("", unicodedata.normalize("NFKC", severity).casefold().strip())
    word = text if scale == "infection type" else normalize_header(text.partition("(")[0])
    word = "trace" if word in _TRACE_WORDS else word
    if word in _ZERO_WORDS.split():
        return _Rank(0, 0, word)
    if word == "trace" and scale == "numeric":
        return _Rank(_TRACE_PERCENT, _TRACE_PERCENT, "", is_trace=True)
    if rank := _WORD_RANKS.get(scale, {}).get(word):
        return _Rank(rank, rank, word)
    interval = _parse_interval(text)
    return interval if interval and (scale == "numeric" or interval[:2] == (0, 0)) else None


def _parse_interval(text: str) -> _Rank | None:
    if not (match := _NUMERIC.fullmatch(text)):
        return None
    description = normalize_header(match["description"] or "")
    low, high = (float((match[group] or match["first"]).replace(",", ".")) for group in ("first", "second"))
    has_second_score = _SECOND_SCORE.match(normalize_header((match["description"] or "").partition("(")[0]))
    if low > high or description.rstrip("0123456789") in _MONTHS or has_second_score:
        return None
    if not match["second"]:
        low, high = -inf if match["below"] else low, inf if match["above"] or match["plus"] else high
    return _Rank(high, low, description)
