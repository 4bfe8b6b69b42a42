"""Finds augmented duplicates by their file names, even if their pixels have changed too much to be matched."""

import re
from collections.abc import Hashable, Sequence

from plantkeras.datasets.manifest import Sample
from plantkeras.deduplication.index_sets import index_by_key

# Only tools generate these names, so the original need not be present.
_CERTAIN_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<original>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})___.+",  # PlantVillage's image id
        r"(?P<original>.+?)(?:[_-](?i:jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9A-Za-z]{16,}",  # Roboflow
        # PlantVillage as augmented on Kaggle
        r"(?P<original>.+?)_(?:flip(?:LR|TB)|(?:90|180|270)deg|new(?:\d+degFlip(?:LR|TB)|Pixel\d+|GRR))",
        r".*?_original_(?P<original>.+)\.\w{3,4}_[0-9a-f-]{36}",  # Augmentor
    )
]

# These words may be part of an original name, as in black_rot_90, so they count only if the original is present.
# A bare "(1)" never does: browsers number different downloads that way.
_EDIT = (
    r"(?:copy(?: of)?|aug(?:ment(?:ed|ation)?)?"
    r"|[hv]?flip(?:ped)?(?:[ _-]?(?:h|v|lr|tb|ud|horizontal|vertical))?"
    r"|mirror(?:ed)?|rot(?:ated?|ation)?|zoom(?:ed)?|crop(?:ped)?|shear(?:ed)?|shift(?:ed)?|resized?"
    r"|bright(?:ness|er)?|dark(?:er)?|contrast|blur(?:red)?|nois[ey]|edited)"
    r"(?:[ _-]?\(?-?\d+(?:[.,]\d+)?\)?)?"
)
_AMBIGUOUS_PATTERNS = [
    re.compile(rf"(?P<original>.+?)(?:[ _-]+{_EDIT}){{1,4}}", re.IGNORECASE),
    re.compile(rf"{_EDIT}[ _-]+(?P<original>.+)", re.IGNORECASE),
    re.compile(r"(?P<original>.+)_\d{1,4}_\d{1,7}"),  # Keras's ImageDataGenerator
]


def find_named_duplicates(samples: Sequence[Sample]) -> list[list[int]]:
    """Return the indices of each set of `samples` that have one label, and file names derived from one original."""
    by_name = index_by_key((sample.label, sample.path.stem) for sample in samples)

    duplicate_sets: dict[Hashable, list[int]] = {}
    for index, sample in enumerate(samples):
        stem = sample.path.stem
        for pattern in _CERTAIN_PATTERNS + _AMBIGUOUS_PATTERNS:
            if not (match := pattern.fullmatch(stem)):
                continue
            candidates = by_name.get((sample.label, match["original"]), [])
            # Numbering restarts in each directory and source, so the nearest candidate is the original.
            originals = (
                [other for other in candidates if samples[other].path.parent == sample.path.parent]
                or [other for other in candidates if samples[other].source == sample.source]
                or candidates
            )
            if originals or pattern in _CERTAIN_PATTERNS:
                key = tuple(originals) or (sample.source, sample.label, match["original"])
                duplicate_sets.setdefault(key, list(originals)).append(index)
                break
    return [members for members in duplicate_sets.values() if len(members) > 1]
