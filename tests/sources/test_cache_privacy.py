"""The cache holds no location, and a zip still gives the same samples as its directory."""

import io
import shutil
import struct
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

import plantkeras
from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.location import remove_location
from plantkeras.deduplication.views.bursts import read_capture
from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import decode_image
from plantkeras.sources import load_dataset

FORMATS = ["JPEG", "MPO", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"]
SECONDS, PLACE = 1_234_567_891, b"North Orchard"
SECRETS = [PLACE, struct.pack("<I", SECONDS), struct.pack(">I", SECONDS)]


def encode_with_location(image_format, seed=0, **save_options):
    exif, file = Image.Exif(), io.BytesIO()
    exif.update({ExifTags.Base.Make: "Acme", ExifTags.Base.Orientation: 6})
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2026:06:01 10:1{seed}:00"}
    latitude = IFDRational(10), IFDRational(20), IFDRational(SECONDS, 10**8)
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: latitude, ExifTags.GPS.GPSMapDatum: PLACE.decode()}
    image = Image.fromarray(np.random.default_rng(seed).integers(256, size=(48, 64, 3), dtype=np.uint8))
    options = {"exif": exif.tobytes(), "xmp": b'<x:xmpmeta xmlns:x="adobe:ns:meta/">%s</x:xmpmeta>' % PLACE}
    if image_format == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        frames = {"save_all": True, "append_images": [image]} if image_format == "MPO" else {}
        image.save(file, image_format, **options, **frames, **save_options)
    return file.getvalue()


def has_location(data):
    return any(secret in data for secret in SECRETS)


@pytest.mark.parametrize("image_format", FORMATS)
def test_remove_location_keeps_pixels_orientation_and_capture_time(image_format):
    original = encode_with_location(image_format)
    copy = remove_location(original)
    assert sum(secret in original for secret in SECRETS) >= 2
    assert not has_location(copy)
    np.testing.assert_array_equal(decode_image(copy), decode_image(original))
    assert read_capture(copy) == read_capture(original) is not None


@pytest.mark.parametrize(("big_tiff", "page_count"), [(False, 2), (True, 1)])
def test_remove_location_clears_every_page_of_a_tiff(big_tiff, page_count):
    pages = [Image.new("RGB", (8, 8))] * (page_count - 1)
    original = encode_with_location("TIFF", big_tiff=big_tiff, save_all=True, append_images=pages)
    copy = remove_location(original)
    assert has_location(original)
    assert not has_location(copy)
    for index in range(page_count):
        np.testing.assert_array_equal(decode_image(copy, page_index=index), decode_image(original, page_index=index))


def test_remove_location_clears_geotiff_coordinates():
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "green").save(file, "TIFF", tiffinfo={33922: (0.0, 0.0, 0.0, 6.5, 46.5, 0.0)})
    assert Image.open(file).tag_v2[33922][3] == 6.5
    assert Image.open(io.BytesIO(remove_location(file.getvalue()))).tag_v2[33922] == (0,) * 6


@pytest.mark.parametrize("image_format", FORMATS)
def test_truncated_image_stays_invalid(image_format):
    data = encode_with_location(image_format)
    for size in 0, 10, 30, 200:
        with pytest.raises(ImageDecodeError):
            decode_image(remove_location(data[:size]))


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    files = {f"{'ab'[seed % 2]}/{name}.jpg": encode_with_location(name, seed) for seed, name in enumerate(FORMATS)}
    files |= {
        "a/no_suffix": encode_with_location("JPEG", 9),
        "a/JPEG.xmp": PLACE,
        "a/JPEG.jpg.json": b'{"photoTakenTime": {}, "geoData": "%s"}' % PLACE,
        "a/live.mov": b"\0\0\0\x14ftypqt  \0\0\0\0qt  " + PLACE,
        "a/JPEG.dng": PLACE,
        "track.gpx": PLACE,
    }
    for name, content in files.items():
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / name).write_bytes(content)
    return shutil.make_archive(str(tmp_path / "leaves"), "zip", tmp_path / "images")


def test_no_cache_file_has_a_location(archive, tmp_path):
    assert plantkeras.audit(archive).count == 8
    plantkeras.prepare(archive)
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert {".jpg", ".html", ".tfrecord"} <= {path.suffix for path in files}
    assert [path.name for path in files if has_location(path.read_bytes())] == []


def test_zip_has_the_hashes_and_groups_of_its_directory(archive, tmp_path):
    actual, expected = (load_dataset(source)[0].samples for source in (archive, tmp_path / "images"))
    assert [(each.sha256, each.group) for each in actual] == [(each.sha256, each.group) for each in expected]
    data = read_verified_bytes(actual[0])
    (tmp_path / "changed.jpg").write_bytes(b"x" + data[1:])
    with pytest.raises(ImageDecodeError, match="has changed"):
        read_verified_bytes(replace(actual[0], path=tmp_path / "changed.jpg"))
