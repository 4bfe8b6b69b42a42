"""Removal of the location from the copy of an image file that the cache keeps. The copy keeps the original's hash."""

import hashlib
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL import ExifTags, Image

from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import open_image, read_orientation
from plantkeras.images.metadata import strip_metadata

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TIFF_HEADER = re.compile(rb"II\*\0|MM\0\*|\A(II\+\0|MM\0\+)")
_XMP_PACKET = re.compile(rb"<(x:xmpmeta|rdf:RDF)\b.*?(</\1>|\Z)", re.DOTALL)
_TYPE_SIZES = {3: 2, 4: 4, 5: 8, 9: 4, 10: 8, 12: 8, 16: 8}
"""The bytes per value of TIFF's field types, where they exceed 1."""
_GEOTIFF_TAGS = (33922, 34264)
"""ModelTiepoint and ModelTransformation."""
_TRAILER_HEADER = struct.pack(">I", 8 + 16 + 2 * 32) + b"freeplantkeras-hash:"
"""Two SHA-256 digests follow: of the original, and of the rest of the copy. HEIC and AVIF see a `free` box."""
_TRAILER_SIZE = len(_TRAILER_HEADER) + 2 * 32


def remove_location(data: bytes) -> bytes:
    """Return the encoded image `data` without its location, and with the same pixels, orientation and capture time.

    A JPEG or PNG loses all other metadata. In other formats, GPS tags and XMP are overwritten in place, since their
    containers store offsets. A changed file gets a trailer for `compute_image_hash`.
    """
    if data.startswith((b"\xff\xd8", _PNG_SIGNATURE)):
        copy = _insert_exif(strip_metadata(data), _select_exif(data))
    else:
        copy = _XMP_PACKET.sub(lambda packet: b" " * len(packet[0]), _clear_location_tags(data))
    if copy == data:
        return data
    return copy + _TRAILER_HEADER + bytes.fromhex(compute_image_hash(data)) + hashlib.sha256(copy).digest()


def compute_image_hash(data: bytes) -> str:
    """Return the SHA-256 of the file `data`, or of its original if it is an unmodified output of `remove_location`."""
    trailer = data[-_TRAILER_SIZE:]
    if trailer.startswith(_TRAILER_HEADER) and hashlib.sha256(data[:-_TRAILER_SIZE]).digest() == trailer[-32:]:
        return trailer[-64:-32].hex()
    return hashlib.sha256(data).hexdigest()


def _select_exif(data: bytes) -> bytes:
    """Return an EXIF block with only the tags of `data` that decoding and burst detection read, or b"" if none."""
    tag, original, selected = ExifTags.Base, Image.Exif(), Image.Exif()
    with suppress(ImageDecodeError), open_image(data) as image:  # Malformed EXIF raises it too.
        if (orientation := read_orientation(image)) != 1:
            selected[tag.Orientation] = orientation
        original.load(image.info.get("exif", b""))
        tags = dict(original) | original.get_ifd(ExifTags.IFD.Exif)
        selected.update({key: str(tags[key])[:100] for key in (tag.Make, tag.Model) if key in tags})
        times = {key: str(tags[key])[:100] for key in (tag.DateTimeOriginal, tag.SubsecTimeOriginal) if key in tags}
        if times:
            selected[ExifTags.IFD.Exif] = times
    return selected.tobytes() if selected else b""


def _insert_exif(data: bytes, exif: bytes) -> bytes:
    """Insert the block `exif`, if any, into the JPEG or PNG `data`."""
    if not exif:
        return data
    if not data.startswith(_PNG_SIGNATURE):
        return data[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif + data[2:]
    chunk, offset = b"eXIf" + exif.removeprefix(b"Exif\0\0"), len(_PNG_SIGNATURE) + 25  # After IHDR.
    return data[:offset] + (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + data[offset:]


def _clear_location_tags(data: bytes) -> bytes:
    """Zero the GPS and GeoTIFF values of each TIFF structure in `data`: a TIFF file, or an embedded EXIF block."""
    result = bytearray(data)
    for header in _TIFF_HEADER.finditer(data):
        with suppress(struct.error, OverflowError):  # Compressed pixels can contain the header by chance.
            for start, size in _find_location_values(memoryview(data)[header.start() :]):
                span = slice(header.start() + start, header.start() + start + size)
                result[span] = bytes(len(result[span]))
    return bytes(result)


def _find_location_values(tiff: memoryview) -> Iterator[tuple[int, int]]:
    """Yield the offset and size of each GPS directory in `tiff`, of its values, and of GeoTIFF's coordinates."""
    order, is_big = "<" if tiff[0] == ord("I") else ">", ord("+") in tiff[2:4]  # BigTIFF has 64-bit offsets.
    count_format, offset_format = (struct.Struct(order + code) for code in ("QQ" if is_big else "HI"))
    entry_format = struct.Struct(order + ("HHQQ" if is_big else "HHII"))

    def read_entries(offset: int) -> list[tuple[int, int, int, int]]:
        """Return the tag, type, count and value or offset of each entry of the directory at `offset`."""
        start = offset + count_format.size
        size = entry_format.size * count_format.unpack_from(tiff, offset)[0]
        return list(entry_format.iter_unpack(tiff[start : start + size]))

    (offset,), visited = offset_format.unpack_from(tiff, offset_format.size), {0}
    while offset not in visited:
        visited.add(offset)
        entries = read_entries(offset)
        values = [entry for entry in entries if entry[0] in _GEOTIFF_TAGS and entry[1] == 12]
        for tag, field_type, count, value in entries:
            if tag == ExifTags.IFD.GPSInfo and field_type in (4, 13, 16, 18) and count == 1:
                values += (gps_entries := read_entries(value))
                yield value, count_format.size + entry_format.size * len(gps_entries)
        for _, field_type, count, value in values:
            size = count * _TYPE_SIZES.get(field_type, 1)
            if size > offset_format.size:  # A smaller value is inside its entry.
                yield value, size
        (offset,) = offset_format.unpack_from(tiff, offset + count_format.size + entry_format.size * len(entries))
