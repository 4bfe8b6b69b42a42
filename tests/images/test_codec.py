import io
import os
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from plantkeras.errors import ImageDecodeError
from plantkeras.images import codec

pillow_heif.register_heif_opener()

FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF"]


def make_image(height=64, width=96):
    """Return an image with four colored quadrants, so that any flip, rotation or channel swap is detected."""
    quadrants = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (240, 240, 60)]], np.uint8)
    return cv2.resize(quadrants, (width, height), interpolation=cv2.INTER_NEAREST)


def encode_image(image, format, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, format, **options)
    return file.getvalue()


def make_exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def assert_pixels_close(pixels, expected, tolerance=5):
    assert pixels.dtype == np.uint8
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < tolerance


@pytest.mark.parametrize("format", FORMATS)
def test_decode_image_gives_same_rgb_for_every_format(format):
    data = encode_image(make_image(), format)
    assert_pixels_close(codec.decode_image(data), make_image())
    assert codec.read_image_size(data) == (64, 96)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("format", "mode"),
    [("JPEG", "RGB"), ("HEIF", "RGB"), *((f, m) for f in ("PNG", "WEBP", "TIFF", "AVIF") for m in ("RGB", "RGBA"))],
)
def test_exif_rotation_is_applied_once(format, mode, orientation):
    data = encode_image(Image.fromarray(make_image()).convert(mode), format, exif=make_exif(orientation))
    stored = Image.fromarray(make_image())
    stored.info["exif"] = make_exif(orientation)
    expected = np.array(ImageOps.exif_transpose(stored))
    assert_pixels_close(codec.decode_image(data), expected)
    assert codec.read_image_size(data) == expected.shape[:2]


@pytest.mark.parametrize(
    "metadata", [b"Exif\0\0invalid", b"Exif\0\0II*\0\xff\xff\xff\x7f", make_exif(0), make_exif(99)]
)
def test_decode_image_ignores_malformed_exif(metadata):
    assert_pixels_close(codec.decode_image(encode_image(make_image(), "JPEG", exif=metadata)), make_image())


@pytest.mark.parametrize(
    ("format", "mode"),
    [("JPEG", "CMYK"), ("TIFF", "CMYK"), ("JPEG", "L"), ("PNG", "LA"), ("TIFF", "LA"), ("TIFF", "P"), ("BMP", "P")],
)
def test_decode_image_converts_color_modes_to_rgb(format, mode):
    image = Image.fromarray(make_image()).convert(mode)
    assert_pixels_close(codec.decode_image(encode_image(image, format)), np.array(image.convert("RGB")))


def test_decode_image_returns_first_frame_of_mpo():
    data = encode_image(make_image(), "MPO", save_all=True, append_images=[Image.new("RGB", (96, 64))])
    assert_pixels_close(codec.decode_image(data), make_image())


@pytest.mark.parametrize("extension", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("channels", [[0, 1, 2], [0]])
def test_decode_image_scales_high_bit_depths(extension, bits, channels):
    expected = make_image()[..., channels]
    wide_pixels = (expected[..., ::-1] / 255 * (2**bits - 1)).astype(np.uint16)
    data = cv2.imencode(extension, wide_pixels)[1].tobytes()
    assert_pixels_close(codec.decode_image(data), np.broadcast_to(expected, (64, 96, 3)), tolerance=1)


def test_decode_image_rejects_float_pixels():
    with pytest.raises(ImageDecodeError, match="8 or 16 bits"):
        codec.decode_image(encode_image(np.ones((8, 8), np.float32), "TIFF"))


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "GIF", "HEIF"])
def test_transparent_pixels_are_white(format):
    alpha = np.full((64, 96), 255, np.uint8)
    alpha[:, :48] = 0
    expected = np.where(alpha[..., None], make_image(), 255)
    assert_pixels_close(codec.decode_image(encode_image(np.dstack([make_image(), alpha]), format)), expected)


@pytest.mark.parametrize("format", FORMATS)
def test_decode_image_rejects_truncated_file(format):
    data = encode_image(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8), format)
    with pytest.raises(ImageDecodeError):
        codec.decode_image(data[: len(data) * 2 // 3])


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"", "empty"), (b"<html>Not found</html>", "not a JPEG"), (b"\0\0\0\x18ftypmp42" + bytes(64), "not a JPEG")],
)
def test_decode_image_rejects_non_image_data(data, reason):
    with pytest.raises(ImageDecodeError, match=reason):
        codec.decode_image(data)


@given(st.sampled_from(FORMATS[:-1]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_corrupt_header_decodes_or_raises_decode_error(format, offset, replacement):
    data = bytearray(encode_image(make_image(), format))
    data[offset : offset + len(replacement)] = replacement
    try:
        pixels = codec.decode_image(bytes(data))
    except ImageDecodeError as error:
        assert str(error)
    else:
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize("side", [13_000, 17_000, 60_000])
def test_pixel_limit_is_checked_from_header(side):
    data = bytearray(encode_image(make_image(), "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    for read in (codec.read_image_size, codec.decode_image, codec.encode_for_storage):
        with pytest.raises(ImageDecodeError, match="limit of 150 megapixels"):
            read(bytes(data))


@pytest.mark.parametrize(("min_side", "height"), [(None, 800), (100, 100), (101, 200), (400, 400), (401, 800)])
def test_large_jpeg_is_decoded_at_reduced_scale(min_side, height):
    pixels = codec.decode_image(encode_image(make_image(800, 1200), "JPEG"), min_side=min_side)
    assert_pixels_close(pixels, make_image(height, height * 3 // 2))


def test_read_image_bytes_rejects_unreadable_paths(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(codec.MAX_FILE_BYTES + 1)
    for name, reason in [("huge.jpg", "limit of 500 MB"), ("missing.jpg", "No such file"), ("", "regular")]:
        with pytest.raises(ImageDecodeError, match=reason):
            codec.read_image_bytes(tmp_path / name)


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_read_image_bytes_rejects_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(ImageDecodeError, match="regular"):
        codec.read_image_bytes(tmp_path / "pipe.jpg")


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_encode_for_storage_keeps_small_portable_image(format):
    data = encode_image(make_image(), format)
    assert codec.encode_for_storage(data) == data


@pytest.mark.parametrize(
    ("data", "shape"),
    [
        (encode_image(make_image(1600, 2400), "JPEG"), (512, 768)),
        (encode_image(make_image(), "JPEG", exif=make_exif(6)), (96, 64)),
        (encode_image(Image.fromarray(make_image()).convert("CMYK"), "JPEG"), (64, 96)),
        (encode_image(Image.new("RGBA", (96, 64)), "PNG"), (64, 96)),
        (cv2.imencode(".png", make_image().astype(np.uint16) * 16)[1].tobytes(), (64, 96)),
        (encode_image(make_image(), "WEBP"), (64, 96)),
        (encode_image(make_image(2, 70_000), "PNG"), (1, 4096)),
    ],
    ids=["large", "rotated", "cmyk", "transparent", "16-bit", "webp", "strip"],
)
def test_encode_for_storage_converts_other_images_to_jpeg(data, shape):
    stored = Image.open(io.BytesIO(codec.encode_for_storage(data)))
    assert (stored.format, stored.mode) == ("JPEG", "RGB")
    assert_pixels_close(np.array(stored), codec.resize_image(codec.decode_image(data), *shape))


def test_real_unusual_files_decode_to_header_size(real_data):
    files = [path for path in (real_data / "odd_files").glob("*/*") if path.name != "LICENSE"]
    assert len(files) > 150
    for path in files:
        data = codec.read_image_bytes(path)
        assert codec.decode_image(data).shape == (*codec.read_image_size(data), 3), path.name


def test_real_exif_rotations_decode_to_same_pixels(real_data):
    upright, *rotated = (
        codec.decode_image(path.read_bytes()) for path in sorted(real_data.glob("odd_files/exif/*.jpg"))
    )
    assert len(rotated) == 4
    for pixels in rotated:
        assert_pixels_close(pixels, upright)


def test_avif_with_generic_major_brand_is_decoded():
    data = encode_image(make_image(), "AVIF")
    assert_pixels_close(codec.decode_image(data[:8] + b"mif1" + data[12:]), make_image())


def test_import_keeps_pillow_pixel_limit_and_warning_filters():
    code = (
        "import warnings, cv2, PIL.Image\n"
        "before = PIL.Image.MAX_IMAGE_PIXELS, list(warnings.filters)\n"
        "import plantkeras.images.codec\n"
        "assert (PIL.Image.MAX_IMAGE_PIXELS, warnings.filters) == before"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_200_megapixel_jpeg_decodes_without_changing_pillow_limit():
    data = cv2.imencode(".jpg", np.full((12_240, 16_320), 90, np.uint8))[1].tobytes()
    pillow_limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(data))
    assert codec.decode_image(data, min_side=512).shape == (1530, 2040, 3)
    assert pillow_limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pillow_limit", [None, 100, 5000])
def test_concurrent_decoding_ignores_and_preserves_host_settings(monkeypatch, pillow_limit):
    files = [encode_image(make_image(), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")]
    files += [encode_image(make_image(), image_format) for image_format in ("PNG", "GIF", "WEBP", "TIFF")]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillow_limit)
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        for pixels in pool.map(codec.decode_image, files * 20):
            assert_pixels_close(pixels, make_image())
    assert (pillow_limit, filters) == (Image.MAX_IMAGE_PIXELS, warnings.filters)
