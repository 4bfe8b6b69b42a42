import io
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from plantkeras.apps.server import prediction_queue
from plantkeras.apps.server.decode_limits import MAX_DECODE_BYTES, estimate_decode_bytes
from plantkeras.errors import ImageDecodeError
from plantkeras.inference.predictor import Predictor
from tests.apps.server.running_server import MODEL, serve_in_thread

INPUT_SHAPE, SIDE = (320, 320), 64


def encode_image(image_format, mode="RGB", size=(SIDE, SIDE), **options):
    file, channel_count = io.BytesIO(), 4 if "A" in mode else 3
    if image_format == "HEIF":
        pixels = bytes(SIDE**2 * channel_count * (2 if "16" in mode else 1))
        pillow_heif.from_bytes(mode, size, pixels).save(file, **options)
    elif "16" in mode:
        file.write(cv2.imencode(f".{image_format}", np.zeros((*size, channel_count), np.uint16))[1].tobytes())
    else:
        Image.new(mode, size).save(file, image_format, **options)
    return file.getvalue()


def set_jpeg_size(content, width, height):
    start = max(content.find(marker + b"\0\x11\x08") for marker in (b"\xff\xc0", b"\xff\xc2")) + 5
    return content[:start] + height.to_bytes(2) + width.to_bytes(2) + content[start + 4 :]


@pytest.mark.parametrize(
    ("image_format", "mode", "megapixels"),
    [
        *[(each, "RGB", 51) for each in ("PNG", "HEIF", "BMP", "GIF", "WEBP")],
        ("PNG", "RGBA", 51),
        *[(each, "RGB;16", 25) for each in ("PNG", "HEIF", "TIFF")],
        *[(each, "RGBA", 25) for each in ("WEBP", "TIFF", "AVIF")],
        ("HEIF", "RGBA;16", 19),
    ],
)
def test_pixel_limit_is_as_documented(image_format, mode, megapixels):
    bytes_per_pixel = estimate_decode_bytes(encode_image(image_format, mode), INPUT_SHAPE) / SIDE**2
    assert MAX_DECODE_BYTES / bytes_per_pixel // 10**6 == megapixels


@pytest.mark.parametrize("size", [(8192, 6144), (12000, 9000), (16320, 12240)])
@pytest.mark.parametrize("image_format", ["JPEG", "MPO"])
def test_phone_jpeg_is_accepted(size, image_format):
    gain_map = {"save_all": True, "append_images": [Image.new("L", (8, 8))]} if image_format == "MPO" else {}
    content = set_jpeg_size(encode_image(image_format, **gain_map), *size)
    assert estimate_decode_bytes(content, INPUT_SHAPE) < 40_000_000


def test_jpeg_with_several_scans_counts_its_coefficients():
    baseline, progressive = encode_image("JPEG"), encode_image("JPEG", progressive=True)
    start = baseline.index(b"\xff\xda")
    one_component_scan = baseline[:start] + b"\xff\xda\0\x08\x01\x01\0\0\x3f\0" + baseline[start + 14 :]
    for content in progressive, one_component_scan:
        assert estimate_decode_bytes(set_jpeg_size(content, 12000, 9000), INPUT_SHAPE) > 3 * 12000 * 9000
        with pytest.raises(ImageDecodeError, match=r"16320 × 12240 pixels .* 122 megapixels"):
            estimate_decode_bytes(set_jpeg_size(content, 16320, 12240), INPUT_SHAPE)


def test_narrow_jpeg_counts_at_full_size():
    content = set_jpeg_size(encode_image("JPEG"), 60_000, 600)
    assert estimate_decode_bytes(content, INPUT_SHAPE) > 6 * 60_000 * 600


@pytest.mark.parametrize("size", [(12_200, 12_200), (1, 70_000)])
@pytest.mark.parametrize("max_small_bytes", [0, 10**7])
def test_image_over_limit_returns_422_without_decoding(monkeypatch, size, max_small_bytes):
    monkeypatch.setattr(prediction_queue, "MAX_SMALL_IMAGE_BYTES", max_small_bytes)
    monkeypatch.delattr(Predictor, "predict_image")
    with serve_in_thread(MODEL) as client:
        response = client.post("/predict", files={"image": ("a.png", encode_image("PNG", "1", size))})
    assert (response.status_code, response.json()["path"]) == (422, "a.png")
    assert "51 megapixels and 65535 pixels a side" in response.json()["reason"]


def test_large_images_run_one_at_a_time_and_do_not_block_small_ones(monkeypatch):
    small, large = encode_image("PNG"), encode_image("PNG", size=(2 * SIDE, 2 * SIDE))
    started, release, thread_ids, predict_image = threading.Event(), threading.Event(), set(), Predictor.predict_image

    def block_large_image(predictor, content):
        if content == large:
            thread_ids.add(threading.get_ident())
            started.set()
            release.wait(60)
        return predict_image(predictor, content)

    monkeypatch.setattr(Predictor, "predict_image", block_large_image)
    monkeypatch.setattr(prediction_queue, "MAX_SMALL_IMAGE_BYTES", 2 * estimate_decode_bytes(small, INPUT_SHAPE))
    with serve_in_thread(MODEL) as client, ThreadPoolExecutor(1) as pool:
        form = pool.submit(client.post, "/predict", files=[("image", large)] * 8)
        assert started.wait(60)
        assert client.post("/predict", content=small).status_code == 200
        assert not form.done()
        release.set()
        assert form.result().text.count("\n") == 8
    assert len(thread_ids) == 1
