"""Finds bursts by the camera and the capture time in EXIF."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from math import inf
from typing import NamedTuple

from PIL import ExifTags, Image

from plantkeras.images.codec import open_image

_MAX_EXIF_OFFSET = 2**17
_MAX_GAP_SECONDS = 3
_MAX_DURATION_SECONDS = 10
_ISOLATION_FACTOR = 5
"""How many times its longest internal gap must separate a burst from the camera's other images."""
_CONTINUOUS_GAP_SECONDS = 0.5
"""Nobody reaches another leaf this fast, so shorter gaps need no isolation."""
_MAX_EQUAL_TIMESTAMPS = 10
"""More images than this with one timestamp indicate a stopped clock."""


class Capture(NamedTuple):
    camera: str
    """The make and model. Empty if EXIF has neither."""
    timestamp: float
    """In seconds, on the camera's clock."""


def read_capture(data: bytes) -> Capture | None:
    """Return the capture of the encoded image `data`. None if its time is missing, malformed, or an unset clock's."""
    if data.startswith(b"\xff\xd8") and data.find(b"Exif\0", 0, _MAX_EXIF_OFFSET) < 0:  # Saves parsing a JPEG header.
        return None
    try:
        with open_image(data) as image:
            exif = image.getexif() if image.format == "TIFF" else Image.Exif()
            if "exif" in image.info:
                exif.load(image.info["exif"])
            tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
        make, model, text, fraction = (
            str(tags.get(ExifTags.Base[name], "")).strip("\0 ")
            for name in ("Make", "Model", "DateTimeOriginal", "SubsecTimeOriginal")
        )
        time = datetime.fromisoformat(text[:19].replace(":", "-", 2)).replace(tzinfo=UTC)
    except Exception:  # Pillow raises many types for malformed EXIF, which does not invalidate the pixels.
        return None
    if (time.month, time.day, time.hour) == (1, 1, 0) or (time.hour, time.minute, time.second) == (0, 0, 0):
        return None
    subseconds = float(f"0.{fraction}") if fraction.isascii() and fraction.isdigit() else 0
    return Capture(f"{make} {model}".strip(), time.timestamp() + subseconds)


def find_bursts(captures: Sequence[Capture | None], labels: Sequence[str]) -> list[list[int]]:
    """Return the indices of each short, isolated sequence of `captures` from one camera whose `labels` are equal."""
    counts = Counter(captures)
    timelines = defaultdict(list)
    for index, capture in enumerate(captures):
        if capture and counts[capture] <= _MAX_EQUAL_TIMESTAMPS:
            timelines[capture.camera].append((capture.timestamp, index))
    bursts = []
    for timeline in timelines.values():
        timestamps, indices = zip(*sorted(timeline), strict=True)
        gaps = [inf, *(later - earlier for earlier, later in pairwise(timestamps)), inf]
        bursts += [list(indices[start:stop]) for start, stop in _split_at_gaps(gaps, 0, len(indices), _MAX_GAP_SECONDS)]
    return [burst for burst in bursts if len({labels[index] for index in burst}) == 1]


def _split_at_gaps(gaps: list[float], start: int, stop: int, max_gap: float) -> Iterator[tuple[int, int]]:
    """Yield the index range of each burst between `start` and `stop`. `gaps[i]` precedes image `i`."""
    cuts = [start, *(index for index in range(start + 1, stop) if gaps[index] > max_gap), stop]
    for first, end in pairwise(cuts):
        if not (inner := gaps[first + 1 : end]):
            continue
        is_continuous = max(inner) <= _CONTINUOUS_GAP_SECONDS
        is_isolated = min(gaps[first], gaps[end]) >= _ISOLATION_FACTOR * max(inner)
        if sum(inner) <= _MAX_DURATION_SECONDS and (is_continuous or is_isolated):
            yield first, end
        elif not is_continuous:
            yield from _split_at_gaps(gaps, first, end, 0.75 * max(inner))
