"""Scans samples with boxes. Fingerprints are those of the whole images, which is what duplicates are matched by."""

from dataclasses import replace

from plantkeras.datasets.integrity import crop_pixels, read_sample_bytes
from plantkeras.datasets.manifest import Manifest
from plantkeras.datasets.prepared_records import FINGERPRINTS_FILE, list_record_directories
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.deduplication.scan import FingerprintIndex, scan_images
from plantkeras.deduplication.sketches import extract_border
from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import decode_image
from plantkeras.utils.console import track_progress
from plantkeras.utils.parallel import map_in_threads


def scan_samples(manifest: Manifest) -> tuple[Manifest, FingerprintIndex]:
    """Run `scan_images` once for each image of `manifest`, however many boxes it has, and fill `crop_borders`.

    Prepared records hold the crops alone, and store the fingerprints of their images.
    """
    if not any(sample.box for sample in manifest.included_samples):
        return scan_images(manifest)
    samples = list(manifest.samples)
    keys = ((s.path, s.byte_range) if s.box and not s.excluded else index for index, s in enumerate(samples))
    index_sets = list(index_by_key(keys).values())
    unscanned = [indices for indices in index_sets if not (samples[indices[0]].box and samples[indices[0]].byte_range)]
    images, fingerprints = scan_images(Manifest([replace(samples[indices[0]], box=None) for indices in unscanned]))
    for indices, image in zip(unscanned, images.samples, strict=True):
        for index in indices:
            samples[index] = replace(samples[index], sha256=image.sha256, excluded=image.excluded)
    for directory in list_record_directories(sample for sample in samples if sample.box):
        from plantkeras.deduplication.fingerprint_file import read_fingerprints  # The light install lacks msgspec.

        fingerprints.update(read_fingerprints(directory / FINGERPRINTS_FILE) | fingerprints)

    def scan_crops(indices: list[int]) -> None:
        pixels = None
        for index in indices:
            sample = samples[index]
            try:
                pixels = decode_image(read_sample_bytes(replace(sample, box=None))) if pixels is None else pixels
                crop = crop_pixels(pixels, sample.box) if sample.box and not sample.byte_range else pixels
                fingerprints.crop_borders[sample.sample_id] = extract_border(crop)
            except ImageDecodeError as error:
                samples[index] = replace(sample, excluded=str(error))

    cropped = [indices for indices in index_sets if samples[indices[0]].box and not samples[indices[0]].excluded]
    list(track_progress(map_in_threads(scan_crops, cropped), "Reading boxes", total=len(cropped)))
    return replace(manifest, samples=samples), fingerprints
