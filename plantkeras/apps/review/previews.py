"""Previews for the browser, which cannot show every format that training reads."""

import cv2

from plantkeras.datasets.integrity import read_sample_bytes
from plantkeras.datasets.manifest import Sample
from plantkeras.images.codec import decode_image, read_image_size, resize_image

MAX_SIDES = {"thumbnail": 512, "full": 4096}
"""The longer side of each kind of preview, in pixels."""


def encode_preview(sample: Sample, max_side: int) -> bytes:
    """Return the image of `sample` as an upright JPEG with no side over `max_side`.

    Raises:
        ImageDecodeError: If the image cannot be read.
    """
    data = read_sample_bytes(sample)
    size = read_image_size(data)
    height, width = (max(1, round(side * min(1, max_side / max(size)))) for side in size)
    # A thumbnail may be enlarged by a few percent, if that lets a JPEG be decoded at half the scale.
    pixels = resize_image(decode_image(data, min_side=max(1, round(0.9 * min(height, width)))), height, width)
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
