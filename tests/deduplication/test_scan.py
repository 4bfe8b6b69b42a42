import hashlib

import cv2
import numpy as np

from plantkeras.datasets.manifest import ByteRange, Manifest, Sample
from plantkeras.deduplication.scan import scan_images


def encode_png(height, width):
    return cv2.imencode(".png", np.full((height, width, 3), 90, np.uint8))[1].tobytes()


def test_scan_records_reason_for_unreadable_images(tmp_path):
    contents = {
        "valid": encode_png(30, 1),
        "empty": b"",
        "text": b"hello",
        "truncated": encode_png(300, 300)[:200],
        "missing": None,
    }
    for name, data in contents.items():
        if data is not None:
            (tmp_path / name).write_bytes(data)
    manifest, fingerprints = scan_images(
        Manifest([Sample(path=tmp_path / name, label="a") for name in contents], ["a note"])
    )

    valid, *invalid = manifest.samples
    assert valid.sha256 == hashlib.sha256(contents["valid"]).hexdigest()
    assert [(fingerprint.height, fingerprint.width) for fingerprint in fingerprints.values()] == [(30, 1)]
    for sample, reason in zip(invalid, ["empty", "not a JPEG", "truncated", "No such file"], strict=True):
        assert reason in sample.excluded
    assert manifest.messages == ["a note"]


def test_scan_skips_excluded_sample(tmp_path):
    sample = Sample(path=tmp_path / "missing.jpg", label="a", excluded="no label")
    assert scan_images(Manifest([sample])) == (Manifest([sample]), {})


def test_scan_of_prepared_record_keeps_original_hash(tmp_path):
    data = encode_png(20, 40)
    (tmp_path / "shard").write_bytes(b"before" + data + b"after")
    byte_range = ByteRange(tmp_path / "shard", len(b"before"), len(data))
    sample = Sample(path=tmp_path / "missing.jpg", label="a", sha256="original", byte_range=byte_range)
    manifest, fingerprints = scan_images(Manifest([sample]))
    assert manifest.samples == [sample]
    assert fingerprints["original"].width == 40


def test_scan_replaces_stale_hash(tmp_path):
    (tmp_path / "leaf.png").write_bytes(encode_png(8, 8))
    manifest, _ = scan_images(Manifest([Sample(path=tmp_path / "leaf.png", label="a", sha256="stale")]))
    assert manifest.samples[0].sha256 == hashlib.sha256(encode_png(8, 8)).hexdigest()


def test_scan_restores_opencv_thread_count():
    expected = cv2.getNumThreads()
    scan_images(Manifest([]))
    assert cv2.getNumThreads() == expected
