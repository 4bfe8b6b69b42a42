"""Decodes each image once, to compute its SHA-256 and the fingerprint that deduplication and the audit use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, chain, compress

import numpy as np

from plantkeras.datasets.integrity import read_sample_bytes
from plantkeras.datasets.location import compute_image_hash
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.native_threads import limit_native_threads
from plantkeras.deduplication.near_duplicates import find_near_duplicates
from plantkeras.deduplication.sketches import WORKING_SIDE, Sketch, compute_sketch
from plantkeras.deduplication.views.bursts import Capture, read_capture
from plantkeras.deduplication.views.repeated_views import find_repeated_views, show_different_leaves
from plantkeras.deduplication.views.thumbnails import MIN_SOURCE_AREA, encode_thumbnail, halve_to_area
from plantkeras.deduplication.views.video_frames import pair_consecutive_frames, verify_pan
from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import RGBImage, decode_image, read_image_size, resize_image
from plantkeras.utils.console import track_progress
from plantkeras.utils.parallel import map_in_threads

_BATCH_SIZE = 8

type _DecodedImage = tuple[tuple[int, int], RGBImage, RGBImage, Capture | None]
"""The original size, the downscaled inputs of the sketch and of the thumbnail, and the capture."""


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """The size, pixels and metadata by which an image is matched to others, in about 8 kB."""

    height: int
    width: int
    sketch: Sketch
    thumbnail: bytes = b""
    """Empty if the image is too small to be matched by keypoints."""
    capture: Capture | None = None


class FingerprintIndex(dict[str, Fingerprint]):
    """The fingerprint of each distinct file, by SHA-256. Each search runs once, so fill the index before searching."""

    @cached_property
    def crop_borders(self) -> dict[str, RGBImage]:
        """The `Sketch.border` of each box's crop, by `Sample.sample_id`. `scan_samples` fills it."""
        return {}

    def get_size(self, sample: Sample) -> tuple[int, int]:
        """Return the height and width of the box of `sample`, or else of its image."""
        return (sample.box[3], sample.box[2]) if sample.box else (self[sample.sha256].height, self[sample.sha256].width)

    def get_border(self, sample: Sample) -> RGBImage:
        """Return the outer pixels of the box of `sample`, or else of its image."""
        return self.crop_borders[sample.sample_id] if sample.box else self[sample.sha256].sketch.border

    @cached_property
    def sketch_matches(self) -> list[tuple[str, str]]:
        """Pairs of files whose sketches match: enough of them to connect each set of duplicates."""
        hashes = sorted(self)
        pairs = find_near_duplicates([self[sha256].sketch for sha256 in hashes])
        return [(hashes[first], hashes[second]) for first, second in pairs]

    @cached_property
    def view_sets(self) -> dict[str, str]:
        """For each file whose pixels show the same scene as another's, the lowest SHA-256 in its set of views."""
        hashes = sorted(self)
        view_sets = find_repeated_views([self[sha256].thumbnail for sha256 in hashes])
        return {hashes[index]: hashes[members[0]] for members in view_sets for index in members}

    @cached_property
    def _pan_results(self) -> dict[tuple[str, str], bool]:
        return {}

    @limit_native_threads()
    def find_overlapping_frames(self, images: Sequence[Sample]) -> list[list[int]]:
        """Return the index pairs of consecutive video frames in `images` that overlap, and that `view_sets` misses."""

        def is_candidate(first: str, second: str) -> bool:
            if not all(sha256 in self and self[sha256].thumbnail for sha256 in (first, second)):
                return False
            has_same_size = (self[first].height, self[first].width) == (self[second].height, self[second].width)
            return has_same_size and self.view_sets.get(first, first) != self.view_sets.get(second, second)

        pairs = pair_consecutive_frames([image.path for image in images])
        hashes = {(first, second): (images[first].sha256, images[second].sha256) for first, second in pairs}
        pending = [pair for pair in hashes.values() if pair not in self._pan_results and is_candidate(*pair)]
        results = map_in_threads(lambda pair: verify_pan(*(self[sha256].thumbnail for sha256 in pair)), pending)
        self._pan_results.update(zip(pending, results, strict=True))
        return [list(indices) for indices, pair in hashes.items() if self._pan_results.get(pair)]

    @cached_property
    def near_duplicates(self) -> list[tuple[str, str]]:
        """`sketch_matches` without the pairs of different leaves that match only through a shared background."""
        unconfirmed = [(a, b) for a, b in self.sketch_matches if self.view_sets.get(a, a) != self.view_sets.get(b, b)]
        thumbnails = ([self[sha256].thumbnail for sha256 in pair] for pair in unconfirmed)
        with limit_native_threads():
            refuted = set(compress(unconfirmed, map_in_threads(show_different_leaves, thumbnails)))
        return [pair for pair in self.sketch_matches if pair not in refuted]


@limit_native_threads()
def scan_images(manifest: Manifest) -> tuple[Manifest, FingerprintIndex]:
    """Decode the image of each sample that `manifest` does not exclude.

    Returns:
        `manifest` with each sample's `sha256`, or its decoding error in `excluded`, and the fingerprints.
    """
    # Freeing one large block raises glibc's dynamic mmap and trim thresholds, which saves 150 page faults an image.
    np.empty(2**24, np.uint8)
    batches = batched(manifest.samples, _BATCH_SIZE, strict=False)
    pending = chain.from_iterable(map_in_threads(_scan_batch, batches))
    results = list(track_progress(pending, "Reading images", total=len(manifest.samples)))
    fingerprints = FingerprintIndex({sample.sha256: fingerprint for sample, fingerprint in results if fingerprint})
    return replace(manifest, samples=[sample for sample, _ in results]), fingerprints


def _scan_batch(samples: Iterable[Sample]) -> list[tuple[Sample, Fingerprint | None]]:
    """Run each stage on all of `samples` before the next, which keeps its code in the CPU cache and saves 15%."""
    decoded = list(map(_decode_sample, samples))
    images = {sample.sha256: image for sample, image in decoded if image}
    sketches = {sha256: compute_sketch(square) for sha256, (_, square, _, _) in images.items()}
    fingerprints = {
        sha256: Fingerprint(*size, sketches[sha256], encode_thumbnail(pixels), capture)
        for sha256, (size, _, pixels, capture) in images.items()
    }
    return [(sample, fingerprints.get(sample.sha256)) for sample, _ in decoded]


def _decode_sample(sample: Sample) -> tuple[Sample, _DecodedImage | None]:
    if sample.excluded:
        return sample, None
    try:
        data = read_sample_bytes(sample)
        pixels, size = decode_image(data, min_side=WORKING_SIDE), read_image_size(data)
    except ImageDecodeError as error:
        return replace(sample, excluded=str(error)), None
    # Prepared records may hold a downscaled image, which keeps the hash of the original.
    sha256 = (sample.byte_range and sample.sha256) or compute_image_hash(data)
    square = resize_image(pixels, WORKING_SIDE, WORKING_SIDE)
    return replace(sample, sha256=sha256), (size, square, halve_to_area(pixels, MIN_SOURCE_AREA), read_capture(data))
