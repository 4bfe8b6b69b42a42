"""The browser builds the same model input as `Preprocessor`."""

import base64
import shutil

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.phone_browser import host_directory
from plantkeras.apps.diagnosis.page import STATIC_DIRECTORY
from plantkeras.errors import ImageDecodeError
from plantkeras.images.preprocessing import Preprocessor

PREPROCESS = """async ([name, height, width]) => {
  const { decodeImage } = await import("./decoding.js"), { preprocessImage } = await import("./preprocessing.js");
  const image = await decodeImage(await (await fetch(name)).blob()).catch(() => null);
  return image && preprocessImage(image, height, width).toBase64();
}"""
EXACT_CASES = [  # File name, stored height and width, EXIF orientation, model height and width.
    ("downscaled.png", (101, 157), 1, (24, 32)),
    ("upscaled.png", (11, 19), 1, (24, 32)),
    ("upscaled-and-downscaled.jpg", (13, 90), 1, (24, 32)),
    ("unscaled.jpg", (24, 32), 1, (24, 32)),
    ("halved.jpg", (48, 64), 1, (24, 32)),
    ("integer-scales.png", (48, 96), 1, (24, 32)),
    ("one-pixel.png", (1, 1), 1, (24, 32)),
    ("portrait.png", (157, 101), 1, (24, 32)),
    ("portrait-for-square-model.png", (157, 101), 1, (32, 32)),
    ("several-strips.jpg", (1200, 2000), 1, (304, 320)),
    *(
        (f"exif-{orientation}.{suffix}", (61, 90), orientation, (24, 32))
        for suffix in ("jpg", "webp", "png")
        for orientation in range(1, 9)
    ),
]


def save_image(pixels, path, orientation=1, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(path, exif=exif, **options)
    return path


@pytest.mark.parametrize("page_fixture", ["page", "firefox_page"])
def test_browser_matches_preprocessor(request, page_fixture, tmp_path):
    page, rng = request.getfixturevalue(page_fixture), np.random.default_rng(0)
    for script in STATIC_DIRECTORY.glob("*.js"):
        shutil.copy(script, tmp_path)

    def create_noise(*shape):
        return rng.integers(256, size=shape, dtype=np.uint8)

    def measure_errors(path, shape):
        expected = Preprocessor(shape, ["photo"])(path.read_bytes()).inputs["photo"]
        actual = np.frombuffer(base64.b64decode(page.evaluate(PREPROCESS, [path.name, *shape])), np.uint8)
        return abs(actual.astype(int) - expected.ravel())

    random_sizes = rng.integers(2, 96, (30, 2))
    random_cases = [(f"random-{index}.jpg", size, 1, (24, 32)) for index, size in enumerate(random_sizes)]
    with host_directory(tmp_path) as url:
        page.goto(url)
        for name, size, orientation, shape in EXACT_CASES + random_cases:
            path = save_image(create_noise(*size, 3), tmp_path / name, orientation)
            assert measure_errors(path, shape).max() == 0, name
        assert measure_errors(save_image(create_noise(50, 70, 4), tmp_path / "alpha.png"), (24, 32)).max() <= 1

        # `predict` decodes it at an eighth of its size, which a browser cannot do.
        texture = cv2.resize(create_noise(72, 120, 3), (1920, 1152), interpolation=cv2.INTER_CUBIC)
        assert measure_errors(save_image(texture, tmp_path / "large.jpg", 6, quality=92), (48, 64)).mean() < 1

        for name, options in ("cut.jpg", {}), ("cut-progressive.jpg", {"progressive": True}), ("cut.png", {}):
            path = save_image(create_noise(64, 64, 3), tmp_path / f"whole-{name}", **options)
            path.write_bytes(path.read_bytes() + b"\xff\xe1\xff\xff A phone appends a video to a motion photo.")
            assert measure_errors(path, (24, 32)).max() == 0, name
            (tmp_path / name).write_bytes(truncated := path.read_bytes()[:-500])
            with pytest.raises(ImageDecodeError):
                Preprocessor((24, 32), ["photo"])(truncated)
            assert page.evaluate(PREPROCESS, [name, 24, 32]) is None, name
