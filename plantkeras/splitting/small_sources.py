"""Small sources: a few images beside a much larger source, such as field labels beside a lab data set."""

from collections import Counter
from collections.abc import Sequence

from plantkeras.datasets.manifest import Sample

MAX_SIZE_RATIO = 0.5
"""A small source has at most this fraction of the images of the largest source."""
MAX_UNSPLIT_COUNT = 500
"""A test split of a source with fewer images would hold under 100, whose accuracy is uncertain by about 8 points."""


def find_small_sources(samples: Sequence[Sample]) -> set[str]:
    """Return the names of the small sources of `samples`. There are none if together they hold half of the samples."""
    counts = Counter(sample.source for sample in samples)
    max_count = MAX_SIZE_RATIO * max(counts.values(), default=0)
    names = {name for name, count in counts.items() if count <= max_count}
    return names if 2 * sum(counts[name] for name in names) < len(samples) else set()


def find_cross_validated_sources(samples: Sequence[Sample]) -> set[str]:
    """Return the small sources that are cross-validated whole: those too small to split that provide no split."""
    counts = Counter(sample.source for sample in samples)
    presplit = {sample.source for sample in samples if sample.split in ("val", "test")}
    return {name for name in find_small_sources(samples) - presplit if counts[name] < MAX_UNSPLIT_COUNT}
