"""Stores fingerprints, so that images can be matched after their files have moved or been deleted.

`grouping.find_related_sets` reads no image file: a stored image needs only its fingerprint and its `Sample`.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path

import cv2
import msgspec
import numpy as np

from plantkeras.deduplication.scan import Fingerprint, FingerprintIndex
from plantkeras.deduplication.sketches import Sketch
from plantkeras.deduplication.views.bursts import Capture
from plantkeras.errors import InputError
from plantkeras.utils.files import check_format_version, write_atomically

FORMAT_VERSION = 1

_LOSSY_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


class _Record(msgspec.Struct, array_like=True):
    """One stored fingerprint. The order of the fields is the file format."""

    height: int
    width: int
    frame: bytes
    subject: bytes
    window: list[list[float]]
    border: bytes
    thumbnail: bytes
    capture: Capture | None


def write_fingerprints(path: Path, fingerprints: Mapping[str, Fingerprint]) -> None:
    """Write `fingerprints`, by SHA-256, as zlib-compressed MessagePack: `[version, records]`. It is reproducible."""
    records = {sha256: _encode_record(fingerprints[sha256]) for sha256 in sorted(fingerprints)}
    with write_atomically(path) as partial:
        partial.write_bytes(zlib.compress(msgspec.msgpack.encode((FORMAT_VERSION, records)), 1))


def read_fingerprints(path: Path) -> FingerprintIndex:
    """Read the output of `write_fingerprints`. Raise `InputError` if it is unreadable, corrupt or of a later format."""
    try:
        version, content = msgspec.msgpack.decode(zlib.decompress(path.read_bytes()), type=tuple[int, msgspec.Raw])
        records = msgspec.msgpack.decode(content, type=dict[str, _Record]) if version <= FORMAT_VERSION else {}
        fingerprints = FingerprintIndex({sha256: _decode_record(record) for sha256, record in records.items()})
    except (OSError, zlib.error, msgspec.DecodeError, ValueError) as error:
        raise InputError(f"the fingerprint file {path} is unreadable or corrupt: {error}") from error
    check_format_version(path, version, FORMAT_VERSION)
    return fingerprints


def _encode_record(fingerprint: Fingerprint) -> _Record:
    sketch = fingerprint.sketch
    subject = cv2.imencode(".jpg", sketch.subject[..., ::-1], _LOSSY_OPTIONS)[1].tobytes()
    sketch_fields = sketch.frame.tobytes(), subject, sketch.window.tolist(), sketch.border.tobytes()
    return _Record(fingerprint.height, fingerprint.width, *sketch_fields, fingerprint.thumbnail, fingerprint.capture)


def _decode_record(record: _Record) -> Fingerprint:
    sketch = Sketch(
        frame=np.frombuffer(record.frame, np.uint8).reshape(16, 16, 3),
        subject=np.asarray(cv2.imdecode(np.frombuffer(record.subject, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8),
        window=np.array(record.window),
        border=np.frombuffer(record.border, np.uint8).reshape(-1, 3),
    )
    return Fingerprint(record.height, record.width, sketch, record.thumbnail, record.capture)
