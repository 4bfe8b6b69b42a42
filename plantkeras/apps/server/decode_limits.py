"""The memory that decoding an upload takes, estimated from its header, and the pixel limits that follow from it."""

import io

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import open_image
from plantkeras.images.preprocessing import DECODE_MARGIN

MAX_DECODE_BYTES = 460_000_000
_COMPACT_BYTES_PER_PIXEL, _DEFAULT_BYTES_PER_PIXEL, _HDR_ALPHA_BYTES_PER_PIXEL = 9, 18, 24
"""Upper bounds on the peak memory of `Preprocessor`. benchmarks/serve_load.py checks them."""
_BYTES_PER_COEFFICIENT = 2.4
"""An int16, with a margin."""
_MAX_SIDE = 65_535
"""That of JPEG. In a longer and thinner image, the memory for each row or column would exceed that for its pixels."""


def estimate_decode_bytes(content: bytes, input_shape: tuple[int, int]) -> int:
    """Return an upper bound on the memory that preprocessing `content` for a model of `input_shape` takes.

    Raises:
        ImageDecodeError: If the header is invalid, or the bound exceeds `MAX_DECODE_BYTES`.
    """
    with open_image(content) as image:
        width, height = image.size
        bytes_per_pixel = _estimate_bytes_per_pixel(image, content, input_shape)
    max_pixel_count = int(MAX_DECODE_BYTES / bytes_per_pixel)
    if width * height > max_pixel_count or max(width, height) > _MAX_SIDE:
        raise ImageDecodeError(
            f"{width} × {height} pixels is over the server's limit for this kind of image, "
            f"{max_pixel_count // 10**6} megapixels and {_MAX_SIDE} pixels a side; resize it"
        )
    return int(width * height * bytes_per_pixel)


def _estimate_bytes_per_pixel(image: Image.Image, content: bytes, input_shape: tuple[int, int]) -> float:
    match image.format:
        case "JPEG" | "MPO":
            # The decoder reduces each side by a power of two, up to 8, which is at least half of the largest factor.
            reduction = min(8, max(1, min(image.size) / (2 * DECODE_MARGIN * max(input_shape))))
            return _COMPACT_BYTES_PER_PIXEL / reduction**2 + _get_coefficient_bytes_per_pixel(content)
        case "HEIF" if image.has_transparency_data and image.info["bit_depth"] > 8:
            return _HDR_ALPHA_BYTES_PER_PIXEL
        case "HEIF":
            is_compact = image.info["bit_depth"] == 8 and image.info.get("chroma") == 420
        case "PNG":
            is_compact = content[24] <= 8  # Byte 24 is the bit depth.
        case "WEBP":
            is_compact = not image.has_transparency_data
        case _:
            is_compact = image.format in ("BMP", "GIF")
    return _COMPACT_BYTES_PER_PIXEL if is_compact else _DEFAULT_BYTES_PER_PIXEL


def _get_coefficient_bytes_per_pixel(content: bytes) -> float:
    """Return the size of the DCT coefficients, which libjpeg keeps at full resolution if there are several scans."""
    jpeg = JpegImageFile(file := io.BytesIO(content))
    # Pillow stops reading after the first scan's header, which has 8 bytes and 2 for each component of the scan.
    has_all_components = content.startswith(b"\xff\xda", file.tell() - 8 - 2 * jpeg.layers)
    if has_all_components and not jpeg.info.get("progressive"):
        return 0
    sample_counts = [horizontal * vertical for _, horizontal, vertical, _ in jpeg.layer]
    return float(_BYTES_PER_COEFFICIENT * sum(sample_counts) / max(sample_counts))
