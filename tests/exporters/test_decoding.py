"""The SavedModel's in-graph decoding, compared with `plantkeras.images.codec`."""

import io
import struct

import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plantkeras.exporters.graph_decoding import decode_and_resize
from plantkeras.images.codec import decode_image, resize_image
from plantkeras.images.preprocessing import DECODE_MARGIN, Preprocessor

SIZE = 32
decode_in_graph = tf.function(
    lambda data: decode_and_resize(data, (SIZE, SIZE)), [tf.TensorSpec((), tf.string)], autograph=False
)


def draw_noise(*shape, limit=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(limit, size=shape, dtype=dtype)


def encode_image(pixels, format, mode=None, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, format, **options)
    return file.getvalue()


def make_exif(orientation, order="<", value_format="H"):
    """Return an EXIF block in which another tag comes before the orientation."""
    header = struct.pack(f"{order}2sHIH", b"II" if order == "<" else b"MM", 42, 8, 2)
    width = struct.pack(f"{order}HHII", 0x100, 4, 1, 7)
    orientation_entry = struct.pack(
        f"{order}HHI{value_format}", 0x112, {"H": 3, "I": 4}[value_format], 1, orientation
    ).ljust(12, b"\0")
    return b"Exif\0\0" + header + width + orientation_entry + bytes(4)


def insert_exif(jpeg, block, padding=b""):
    return jpeg[:2] + padding + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + jpeg[2:]


def compute_pixel_errors(data):
    expected = resize_image(decode_image(data, min_side=DECODE_MARGIN * SIZE), SIZE, SIZE)
    return abs(decode_in_graph(data).numpy().astype(int) - expected)


PLAIN_JPEG = encode_image(draw_noise(40, 56, 3), "JPEG")


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("order", "<>")
def test_decoding_applies_every_orientation(format, order):
    files = [encode_image(draw_noise(40, 56, 3), format, exif=make_exif(value, order)) for value in range(1, 9)]
    assert max(compute_pixel_errors(data).max() for data in files) <= 1
    assert len({decode_in_graph(data).numpy().tobytes() for data in files}) == 8


@pytest.mark.parametrize(
    "data",
    [insert_exif(PLAIN_JPEG, make_exif(6, ">", "I")), insert_exif(PLAIN_JPEG, make_exif(6), padding=b"\xff\xff\xff")],
    ids=["four-byte value", "padded marker"],
)
def test_decoding_accepts_nonstandard_orientation_tags(data):
    assert compute_pixel_errors(data).max() <= 1
    assert (decode_in_graph(data) == np.rot90(decode_in_graph(PLAIN_JPEG), -1)).numpy().all()


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("shape", [(1, 1), (30, 1), (20, 300), (300, 20), (130, 150), (260, 300), (1365, 2048)])
def test_decoding_matches_codec_at_any_size(format, shape):
    assert compute_pixel_errors(encode_image(draw_noise(*shape, 3), format)).max() <= 1


LANDSCAPE = Preprocessor((16, 40), ["photo"])
decode_landscape = tf.function(
    lambda data: decode_and_resize(data, LANDSCAPE.shape), [tf.TensorSpec((), tf.string)], autograph=False
)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("shape", [(40, 56), (56, 40), (50, 50), (10, 90), (140, 130), (330, 130), (170, 169)])
def test_landscape_decoding_matches_preprocessor_for_every_orientation(format, shape):
    for orientation in range(1, 9):
        data = encode_image(draw_noise(*shape, 3), format, exif=make_exif(orientation))
        np.testing.assert_allclose(np.int32(decode_landscape(data)), LANDSCAPE(data).inputs["photo"], atol=1)


PIXEL_FORMATS = {
    "gray JPEG": encode_image(draw_noise(40, 56), "JPEG"),
    "CMYK": encode_image(draw_noise(40, 56, 3), "JPEG", "CMYK"),
    "progressive": encode_image(draw_noise(40, 56, 3), "JPEG", progressive=True),
    "1 bit": encode_image(draw_noise(40, 56), "PNG", "1"),
    "4-bit palette": encode_image(draw_noise(40, 56, limit=16), "PNG", "P", bits=4),
    "transparent palette": encode_image(draw_noise(40, 56, limit=4), "PNG", "P", bits=2, transparency=1),
    "gray with alpha": encode_image(draw_noise(40, 56, 2), "PNG"),
    "alpha": encode_image(draw_noise(40, 56, 4), "PNG"),
    "dark": encode_image(draw_noise(40, 56, 3, limit=4), "PNG"),
    "16 bits": cv2.imencode(".png", draw_noise(40, 56, 3, limit=2**16, dtype=np.uint16))[1].tobytes(),
    "12 bits in 16": cv2.imencode(".png", draw_noise(40, 56, 3, limit=2**12, dtype=np.uint16))[1].tobytes(),
}


@pytest.mark.parametrize("name", PIXEL_FORMATS)
def test_decoding_matches_codec_for_every_pixel_format(name):
    assert compute_pixel_errors(PIXEL_FORMATS[name]).max() <= 2


def test_decoding_matches_codec_on_real_files(real_data):
    files = [*real_data.glob("odd_files/*/*.*"), *real_data.glob("orchard/full_size/*")]
    errors = {file.name: compute_pixel_errors(file.read_bytes()).mean() for file in files if file.suffix != ".gif"}
    assert len(errors) > 100
    assert {name: mean for name, mean in errors.items() if mean > 0.5} == {}


@given(st.integers(6, len(make_exif(6))), st.binary(max_size=8), st.booleans())
def test_decoding_preserves_pixels_with_corrupt_exif(offset, junk, truncate):
    block = make_exif(6)[:offset] + junk + (b"" if truncate else make_exif(6)[offset + len(junk) :])
    pixels, plain = decode_in_graph(insert_exif(PLAIN_JPEG, block)).numpy(), decode_in_graph(PLAIN_JPEG).numpy()
    assert any(
        (np.rot90(image, rotation_count) == pixels).all()
        for image in (plain, plain[::-1])
        for rotation_count in range(4)
    )


@pytest.mark.parametrize(
    "block", [b"Exif\0\0", b"Exif\0\0II*\0\xff\xff\xff\xff", b"Exif\0\0MM\0*\0\0\0\x08\xff\xff", make_exif(9)]
)
def test_decoding_ignores_invalid_exif(block):
    assert (decode_in_graph(insert_exif(PLAIN_JPEG, block)) == decode_in_graph(PLAIN_JPEG)).numpy().all()


@pytest.mark.parametrize(
    "data", [b"", b"leaf", encode_image(draw_noise(8, 8, 4), "WEBP"), encode_image(draw_noise(8, 8), "GIF")]
)
def test_decoding_rejects_other_formats(data):
    with pytest.raises(tf.errors.InvalidArgumentError, match="JPEG or PNG"):
        decode_in_graph(data)


@pytest.mark.parametrize("data", [PLAIN_JPEG, PIXEL_FORMATS["alpha"]], ids=["JPEG", "PNG"])
def test_decoding_rejects_truncated_file(data):
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode_in_graph(data[: len(data) // 2])
