"""Finds consecutive video frames that overlap too little for the keypoint search, which favors the frame's center."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from plantkeras.deduplication.views.alignment import verify_pixels
from plantkeras.deduplication.views.thumbnails import Plane, normalize_contrast

_NUMBERED_NAME = re.compile(r"(.*?)(\d{1,18})(\D*)")
_MIN_OVERLAP = 0.2
_MIN_SHIFT = 0.15
"""As a fraction of a side. A smaller shift is left to the keypoints, which tell a fixed background from the leaf."""
_MIN_PEAK_RATIO = 7
"""The cross-correlation's peak over its standard deviation. Nine in ten unrelated field images stay below it."""


def pair_consecutive_frames(paths: Sequence[Path]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of `paths` whose names differ only in their last number, and are adjacent by it.

    If a name repeats, only the paths in one directory are paired.
    """
    names = [path.stem.partition(".rf.")[0] for path in paths]  # Roboflow appends a hash.
    matches = {index: match for index, name in enumerate(names) if (match := _NUMBERED_NAME.fullmatch(name))}
    name_counts = Counter(names)
    repeated = {match.group(1, 3) for match in matches.values() if name_counts[match[0]] > 1}
    sequences = defaultdict(list)
    for index, match in matches.items():
        affixes = match.group(1, 3)
        sequences[affixes, affixes in repeated and paths[index].parent].append((int(match[2]), paths[index], index))
    for sequence in sequences.values():
        yield from pairwise(index for *_, index in sorted(sequence))


def verify_pan(source_thumbnail: bytes, target_thumbnail: bytes) -> bool:
    """Check whether a translation aligns a part of two non-empty outputs of `encode_thumbnail`."""
    source, target = (normalize_contrast(_decode_half_size(each), 5) for each in (source_thumbnail, target_thumbnail))
    # Zero padding keeps a shift of up to 1 - `_MIN_OVERLAP` from wrapping around.
    sides = np.maximum(source.shape, target.shape)
    height, width = (cv2.getOptimalDFTSize(int((2 - _MIN_OVERLAP) * side)) for side in sides)
    spectra = (
        cv2.dft(cv2.copyMakeBorder(plane, 0, height - plane.shape[0], 0, width - plane.shape[1], cv2.BORDER_CONSTANT))
        for plane in (target, source)
    )
    correlation = cv2.idft(cv2.mulSpectrums(next(spectra), next(spectra), 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    _, peak, _, (x, y) = cv2.minMaxLoc(correlation)
    shift = np.array([x - width * (x >= target.shape[1]), y - height * (y >= target.shape[0])])
    if peak <= _MIN_PEAK_RATIO * correlation.std() or (abs(shift) < _MIN_SHIFT * sides[::-1]).all():
        return False
    transform = np.eye(3)
    transform[:2, 2] = 2 * shift
    return verify_pixels(source_thumbnail, target_thumbnail, transform, min_overlap=_MIN_OVERLAP)


def _decode_half_size(thumbnail: bytes) -> Plane:
    return np.asarray(cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_2), np.float32)
