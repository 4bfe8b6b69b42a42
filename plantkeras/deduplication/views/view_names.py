"""Finds repeated views by the file names that cameras, editors and augmentation scripts give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from plantkeras.datasets.manifest import Sample
from plantkeras.deduplication.index_sets import index_by_key

_MAX_SET_SIZE = 30
"""A larger set is more likely a session name followed by a running number."""

_EDIT_WORDS = (
    "edit(?:ed)?|effects|enhanced(?:-nr|-sr)?|retouched|filtered|hdr|orig(?:inal)?|scaled"
    "|bearbeitet|modifié|modificato|editad[oa]|bewerkt"
)
# A leading lookahead rejects most names in linear time, before the rest of its pattern backtracks.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r".*(burst\d{14,17})(?:\D.*)?",  # Pixel and Sony: 00001IMG_00001_BURST20260601101500123_COVER
        r"(?=.*burst)(.*\d.*?)[ _-]burst[ _-]?\d{1,3}(?:_cover)?(?:_top)?",  # Huawei and Xiaomi: IMG_7_BURST002
        r"(pxl_\d{8}_\d{9})[._~-].+",  # Pixel: PXL_20260601_101500123.PORTRAIT-01.COVER
        r"((?:img_)?20\d{6}_\d{6})(?:_\d{1,3}|\(\d{1,2}\))",  # Samsung: 20260601_101500_002
        r"(img_)[eo](\d{4})",  # An edit on iOS: IMG_E1234
        r"(?=.*~)(.*\d.*)~\d{1,2}",  # An edit on Android: IMG_7~2
        rf"(?=.*[ _-](?:{_EDIT_WORDS}))(.*\d.*?)(?:[ _-](?:{_EDIT_WORDS})(?:-\d)?){{1,3}}",
    )
]
_TIMESTAMP_COUNTER = re.compile(r"(?:img_)?20\d{6}_\d{6}_\d{1,3}")
_AUGMENTED = re.compile(r"(?P<stem>.+?)[ _-]+aug(?P<ending>ment(?:ed|ation)?)?[ _-]?(?P<index>\d{1,3})", re.IGNORECASE)


def find_named_views(samples: Sequence[Sample]) -> list[list[int]]:
    """Return the indices of each set of `samples` of one class whose names derive from one, which may be absent."""
    stems = [sample.path.stem.casefold() for sample in samples]
    base_names = _parse_augmented_names(stems, [sample.label for sample in samples])
    for index, stem in enumerate(stems):
        if match := next(filter(None, (pattern.fullmatch(stem) for pattern in _PATTERNS)), None):
            base_names[index] = "".join(match.groups())
    by_name = index_by_key((sample.label, base_names.get(index, stems[index])) for index, sample in enumerate(samples))

    view_sets, class_sizes = defaultdict(list), Counter(sample.label for sample in samples)
    for key, members in by_name.items():
        # A burst counts from 1 and is a small part of its class, unlike a batch rename to a timestamp and a counter.
        numbers = [int(stems[index].split("_")[-1]) for index in members if _TIMESTAMP_COUNTER.fullmatch(stems[index])]
        if len(numbers) > 3 and (0 in numbers or 2 * len(numbers) > class_sizes[samples[members[0]].label]):
            continue
        # A repeated name means that numbering restarts in each directory.
        has_repeats = len({stems[index] for index in members}) < len(members)
        for index in members:
            view_sets[key, has_repeats and samples[index].path.parent].append(index)
    derived = (members for members in view_sets.values() if any(index in base_names for index in members))
    return [members for members in derived if 1 < len(members) <= _MAX_SET_SIZE]


def _parse_augmented_names(stems: Sequence[str], labels: Sequence[str]) -> dict[int, str]:
    """Map each index whose stem is like `7_aug0` to `7`, unless the numbers may be days of August or a counter."""
    matches: dict[tuple[str, str], dict[int, re.Match[str]]] = defaultdict(dict)
    for index, stem in enumerate(stems):
        if match := _AUGMENTED.fullmatch(stem):
            matches[labels[index], match["stem"]][index] = match
    stem_counts = Counter(label for label, _ in matches)
    base_names: dict[int, str] = {}
    for (label, stem), members in matches.items():
        numbers = {int(match["index"]) for match in members.values()}
        is_abbreviated = not any(match["ending"] for match in members.values())
        may_be_dates = is_abbreviated and 0 not in numbers and max(numbers) > len(numbers)
        may_be_counter = stem_counts[label] == 1 and not any(map(str.isdigit, stem))
        if not may_be_dates and not may_be_counter:
            base_names |= dict.fromkeys(members, stem)
    return base_names
