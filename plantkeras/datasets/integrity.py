"""Reads a sample's encoded image or crop, and verifies it against the SHA-256 from its first read."""

from functools import lru_cache

import cv2

from plantkeras.datasets.location import compute_image_hash
from plantkeras.datasets.manifest import PixelBox, Sample, format_box
from plantkeras.errors import ImageDecodeError
from plantkeras.images import codec

# The boxes of one image are read in turn, so they can share its decoding.
_decode_cached = lru_cache(maxsize=2)(codec.decode_image)


def read_verified_bytes(sample: Sample) -> bytes:
    """Return the encoded image of `sample`. Raise `ImageDecodeError` if its file no longer matches its SHA-256.

    This keeps a changed file from being cached or scored under its old hash.
    """
    data = _read_stored_bytes(sample)
    if sample.sha256 and not sample.byte_range and compute_image_hash(data) != sample.sha256:
        raise ImageDecodeError("the file has changed since it was first read")
    return _crop_to_box(sample, data)


def read_sample_bytes(sample: Sample) -> bytes:
    """Return the encoded image of `sample`, cropped to its `box` if it has one, without verifying it."""
    return _crop_to_box(sample, _read_stored_bytes(sample))


def crop_pixels(pixels: codec.RGBImage, box: PixelBox) -> codec.RGBImage:
    """Return the view of `pixels` inside `box`. Raise `ImageDecodeError` if `box` is empty or not inside them."""
    (x, y, width, height), (image_height, image_width) = box, pixels.shape[:2]
    if not (x < x + width <= image_width and y < y + height <= image_height):
        size = f"{image_width} × {image_height} pixels"
        raise ImageDecodeError(f'the box "{format_box(box)}" is empty or outside its image of {size}')
    return pixels[y : y + height, x : x + width]


def _crop_to_box(sample: Sample, data: bytes) -> bytes:
    """Return the box of `sample` in `data` as a BMP, which is lossless and fast. Prepared records hold crops."""
    if sample.box is None or sample.byte_range:
        return data
    return cv2.imencode(".bmp", crop_pixels(_decode_cached(data), sample.box)[..., ::-1])[1].tobytes()


def _read_stored_bytes(sample: Sample) -> bytes:
    """Return the encoded image of `sample`, from prepared records if it has a `byte_range`, else from its file."""
    if sample.byte_range is None:
        return codec.read_image_bytes(sample.path)
    with sample.byte_range.shard.open("rb") as shard:
        shard.seek(sample.byte_range.start)
        return shard.read(sample.byte_range.length)
