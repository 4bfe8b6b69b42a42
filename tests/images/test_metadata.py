import io

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

import plantkeras
from plantkeras.images.codec import decode_image, encode_for_storage

SECRET = "Example Author"


def encode_with_metadata(image_format, seed=0, **options):
    exif, text, file = Image.Exif(), PngImagePlugin.PngInfo(), io.BytesIO()
    exif[ExifTags.Base.Artist] = SECRET
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (10.0, 20.0, 30.0)})
    text.add_text("Author", SECRET)
    secret = SECRET.encode()
    image = Image.fromarray(np.random.default_rng(seed).integers(256, size=(40, 56, 3), dtype=np.uint8))
    image.save(file, image_format, exif=exif, xmp=secret, comment=secret, icc_profile=secret, pnginfo=text, **options)
    return file.getvalue() + secret


@pytest.mark.parametrize(
    ("image_format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"restart_marker_blocks": 1}),
        ("JPEG", {"keep_rgb": True}),
        ("PNG", {}),
    ],
)
def test_stored_image_keeps_pixels_and_drops_metadata(image_format, options):
    data = encode_with_metadata(image_format, **options)
    stored = encode_for_storage(data)
    assert data.count(SECRET.encode()) >= 3
    assert SECRET.encode() not in stored
    assert not Image.open(io.BytesIO(stored)).getexif()
    np.testing.assert_array_equal(decode_image(stored), decode_image(data))


@pytest.mark.parametrize("out", [None, "records"])
def test_records_hold_no_metadata(tmp_path, monkeypatch, out):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    for seed, image_format in enumerate(["JPEG", "PNG", "WEBP"]):
        path = tmp_path / "images" / image_format / f"leaf.{image_format}"
        path.parent.mkdir(parents=True)
        path.write_bytes(encode_with_metadata(image_format, seed))
    (shard,) = plantkeras.prepare(tmp_path / "images", out=out and tmp_path / out).path.glob("*.tfrecord")
    assert SECRET.encode() not in shard.read_bytes()
    assert b"Exif" not in shard.read_bytes()
