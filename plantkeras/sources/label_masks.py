"""Reads and validates the label masks of samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.images.codec import read_image_bytes
from plantkeras.segmentation.mask_decoding import decode_mask
from plantkeras.segmentation.masks import LabelMask
from plantkeras.utils.console import track_progress
from plantkeras.utils.parallel import map_in_threads
from plantkeras.utils.text import format_count

MAX_LISTED_ERRORS = 5


def read_image_and_mask(sample: Sample) -> tuple[bytes, LabelMask]:
    """Return the encoded image and the upright label mask of `sample`. Raise `ImageDecodeError` for a bad file."""
    assert sample.label_mask_path
    image = read_verified_bytes(sample)
    try:
        return image, decode_mask(read_image_bytes(sample.label_mask_path), image)
    except ImageDecodeError as error:
        raise ImageDecodeError(f"cannot use the mask {sample.label_mask_path}: {error}") from error


def _check_masks(samples: Sequence[Sample]) -> tuple[list[str], dict[Sample, str]]:
    """Decode the mask of each of `samples`. Return a digest of each valid mask, and the error of each other sample."""

    def digest_mask(sample: Sample) -> str | ImageDecodeError:
        try:
            return hashlib.sha256(read_image_and_mask(sample)[1].tobytes()).hexdigest()
        except ImageDecodeError as error:
            return error

    results = list(track_progress(map_in_threads(digest_mask, samples), "Reading masks", total=len(samples)))
    errors = {sample: str(each) for sample, each in zip(samples, results, strict=True) if not isinstance(each, str)}
    return [each for each in results if isinstance(each, str)], errors


def exclude_invalid_masks(manifest: Manifest) -> Manifest:
    """Return `manifest` with the error of each invalid mask in its sample's `excluded`."""
    if not manifest.masked_samples:
        return manifest
    _, errors = _check_masks(manifest.masked_samples)
    samples = [replace(sample, excluded=errors[sample]) if sample in errors else sample for sample in manifest.samples]
    return replace(manifest, samples=samples)


def require_valid_masks(samples: Sequence[Sample]) -> list[str]:
    """Return a digest of the mask of each of `samples`. Raise `InputError` that names the first invalid ones."""
    digests, errors = _check_masks(samples)
    if errors:
        lines = [f"{error}." for error in errors.values()][:MAX_LISTED_ERRORS]
        if more_count := len(errors) - len(lines):
            lines.append(f"And {format_count(more_count, 'more mask')}. `plantkeras audit --masks` lists them all.")
        raise InputError("\n".join(lines))
    return digests
