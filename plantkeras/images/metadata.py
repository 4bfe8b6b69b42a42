"""Lossless removal of EXIF, XMP, comments, thumbnails and trailers from JPEG and PNG files."""

import re
from collections.abc import Iterator

_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""A marker that starts a segment or ends the image: no stuffed byte, restart marker or padding."""
_START_OF_SCAN, _END_OF_IMAGE, _COMMENT = 0xDA, 0xD9, 0xFE
_JFIF_SEGMENT = b"\xff\xe0\x00\x10JFIF\0\x01\x01\x00\x00\x01\x00\x01\x00\x00"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def strip_metadata(data: bytes) -> bytes:
    """Return the JPEG or PNG file `data` with only the parts that determine its pixels."""
    return b"".join(_iterate_jpeg_parts(data) if data.startswith(b"\xff\xd8") else _iterate_png_parts(data))


def _iterate_jpeg_parts(data: bytes) -> Iterator[bytes]:
    yield data[:2]
    offset, in_scan = 2, False
    while marker := _JPEG_MARKER.search(data, offset):
        start, code = marker.start(), marker[0][1]
        if in_scan:
            yield data[offset:start]
        if code == _END_OF_IMAGE:
            yield marker[0]
            return
        offset, in_scan = start + 2 + int.from_bytes(data[start + 2 : start + 4]), code == _START_OF_SCAN
        # The JFIF and Adobe segments select the color transform.
        if code == 0xE0 and data.startswith(b"JFIF\0", start + 4):
            yield _JFIF_SEGMENT
        elif code == 0xEE and data.startswith(b"Adobe", start + 4):
            yield b"\xff\xee\x00\x0e" + data[start + 4 : start + 16]
        elif not 0xE0 <= code <= 0xEF and code != _COMMENT:
            yield data[start:offset]
    yield data[offset:]


def _iterate_png_parts(data: bytes) -> Iterator[bytes]:
    yield data[:8]
    offset, chunk_type = 8, b""
    while offset < len(data) and chunk_type != b"IEND":
        chunk_type, end = data[offset + 4 : offset + 8], offset + 12 + int.from_bytes(data[offset : offset + 4])
        if chunk_type in _PNG_PIXEL_CHUNKS:
            yield data[offset:end]
        offset = end
