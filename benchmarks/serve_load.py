"""Load `plantkeras serve` on Linux: its throughput and answers against `predict`, and its memory at its limits."""

import argparse
import io
import json
import math
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
import psutil
from PIL import ExifTags, Image

import plantkeras
from plantkeras.apps.server.uploads import MAX_BODY_BYTES
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.runs import Run

CLIENT_COUNT = 16
ROUND_COUNT = 10
LARGE_UPLOAD_COUNT = 8
LARGEST_IMAGES: list[tuple[str, str, int, dict[str, Any]]] = [
    ("JPEG", "RGB", 250, {}),
    ("JPEG", "RGB", 122, {"progressive": True}),
    ("JPEG", "CMYK", 45, {"progressive": True, "subsampling": 0}),
    ("PNG", "RGB", 51, {"compress_level": 1}),
    ("PNG", "RGBA", 51, {"compress_level": 1}),
    ("PNG", "RGB;16", 25, {}),
    ("PNG", "RGBA;16", 25, {}),
    ("BMP", "1", 51, {}),
    ("GIF", "L", 51, {"transparency": 0}),
    ("WEBP", "RGB", 51, {"lossless": True, "method": 0, "quality": 0}),
    ("WEBP", "RGBA", 25, {"lossless": True, "method": 0, "quality": 0}),
    ("TIFF", "RGBA", 25, {"compression": "tiff_lzw", "strip_size": 2**30}),
    ("TIFF", "RGB;16", 25, {}),
    ("AVIF", "RGBA", 25, {"speed": 10, "subsampling": "4:4:4"}),
    ("HEIF", "RGB", 51, {"tile_size": 512}),
    ("HEIF", "RGB;16", 25, {"chroma": 444}),
    ("HEIF", "RGBA;16", 19, {"chroma": 444}),
]
"""For each kind of image: its format, its mode, the most megapixels that `serve` accepts, and the encoder's options."""


def post_images(port: int, images: list[bytes]) -> list[dict[str, Any]]:
    """Return the responses to `images`, in order, from `CLIENT_COUNT` concurrent keep-alive connections."""
    responses: list[Any] = [None] * len(images)

    def run_client(client_index: int) -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for index in range(client_index, len(images), CLIENT_COUNT):
                connection.request("POST", "/predict", images[index])
                responses[index] = json.load(connection.getresponse())

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        list(pool.map(run_client, range(CLIENT_COUNT)))
    return responses


def send_invalid_uploads(port: int, image: bytes) -> list[int]:
    """Abandon an upload of `image`, then return the HTTP statuses of a truncated and an oversized one."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/predict", image[:100], {"Content-Length": str(len(image))})
    statuses = []
    for body in image[: len(image) // 2], bytes(MAX_BODY_BYTES + 1):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/predict", body)
            statuses.append(connection.getresponse().status)
    return statuses


def measure_server(run: Run, server: psutil.Process, port: int, request_count: int) -> None:
    """Send `request_count` requests in rounds. Each round also times `predict`, so that both see the same load."""
    encoded_images = [sample.path.read_bytes() for sample in read_run_manifest(run).get_split("test")]
    images = [encoded_images[index % len(encoded_images)] for index in range(request_count // ROUND_COUNT)]
    distinct_images = images[: len(encoded_images)]
    predictor = plantkeras.load(run)
    expected = [prediction.as_dict() for prediction in predictor.stream(distinct_images)]
    predict_seconds = serve_seconds = 0.0
    match_count, megabytes, statuses = 0, [], set()
    for _ in range(ROUND_COUNT):
        start_time = time.perf_counter()
        predictor.predict(distinct_images)
        predict_seconds += time.perf_counter() - start_time
        start_time = time.perf_counter()
        responses = post_images(port, images)
        serve_seconds += time.perf_counter() - start_time
        match_count += sum(response == expected[index % len(expected)] for index, response in enumerate(responses))
        statuses.update(send_invalid_uploads(port, images[0]))
        megabytes.append(server.memory_info().rss / 1e6)

    predict_rate = ROUND_COUNT * len(distinct_images) / predict_seconds
    serve_rate = ROUND_COUNT * len(images) / serve_seconds
    print(f"{match_count:,} of {ROUND_COUNT * len(images):,} responses equal those of predict")
    print(f"serve: {serve_rate:.1f} images per second, {serve_rate / predict_rate:.0%} of predict's {predict_rate:.1f}")
    print(f"Memory after each tenth of the requests: {', '.join(f'{each:.0f}' for each in megabytes)} MB")
    print(f"Truncated and oversized uploads: HTTP {sorted(statuses)}")


def encode_largest_image(image_format: str, mode: str, megapixels: float, options: dict[str, Any]) -> bytes:
    """Return a 4:3 image, with an EXIF rotation where the encoder takes one, padded to `MAX_BODY_BYTES`."""
    unit = math.isqrt(int(megapixels * 1e6 / 12))
    blocks = np.random.default_rng(0).integers(256, size=(3, 4, 4 if "A" in mode else 3), dtype=np.uint8)
    pixels = (blocks * np.uint16(257) if "16" in mode else blocks).repeat(unit, axis=0).repeat(unit, axis=1)
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    if image_format == "HEIF":
        image = pillow_heif.from_bytes(mode, (4 * unit, 3 * unit), pixels.tobytes())
        image.save(file, exif=exif.tobytes(), enc_params={"preset": "ultrafast"}, **options)
    elif "16" in mode:
        file.write(cv2.imencode(f".{image_format}", pixels)[1].tobytes())
    else:
        Image.fromarray(pixels).convert(mode).save(file, image_format, exif=exif, **options)
    file.write((MAX_BODY_BYTES - file.tell()).to_bytes(4) + b"free")  # An ISO BMFF box. Other formats ignore it.
    return file.getvalue().ljust(MAX_BODY_BYTES, b"\0")


def post_concurrently(port: int, image: bytes, server: psutil.Process) -> str:
    """Send `image` from `LARGE_UPLOAD_COUNT` clients at once. Describe the statuses and the server's peak memory."""

    def post_image(_: int) -> int:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/predict?mask=true", image)
            return connection.getresponse().status

    with ThreadPoolExecutor(LARGE_UPLOAD_COUNT) as pool:
        statuses = sorted(set(pool.map(post_image, range(LARGE_UPLOAD_COUNT))))
    process_directory = Path(f"/proc/{server.pid}")
    peak_kibibytes = int((process_directory / "status").read_text().partition("VmHWM:")[2].split()[0])
    (process_directory / "clear_refs").write_text("5")  # Resets the peak.
    return f"HTTP {statuses}, peak memory {peak_kibibytes * 1024 / 1e6:.0f} MB"


def measure_limits(server: psutil.Process, port: int, pixel_fraction: float) -> None:
    """Print the peak memory for each of `LARGEST_IMAGES`, for invalid uploads, and during stalled uploads."""
    for image_format, mode, megapixels, options in LARGEST_IMAGES:
        image = encode_largest_image(image_format, mode, megapixels * pixel_fraction, options)
        print(f"{image_format} {mode}, {megapixels * pixel_fraction:g} MP: {post_concurrently(port, image, server)}")
    print(f"Not an image: {post_concurrently(port, bytes(MAX_BODY_BYTES), server)}")
    with ExitStack() as stack:
        for _ in range(LARGE_UPLOAD_COUNT):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", port)))
            connection.request("POST", "/predict", image[:-1], {"Content-Length": str(len(image))})
        print(f"During {LARGE_UPLOAD_COUNT} stalled uploads: {post_concurrently(port, image, server)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Run.open)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--pixel-fraction", type=float, default=1, help="scales the largest images")
    arguments = parser.parse_args()

    command = [sys.executable, "-m", "plantkeras", "serve", arguments.run.path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            port = next(int(match[1]) for line in process.stderr if (match := re.search(r"http://.*:(\d+)/", line)))
            measure_server(arguments.run, psutil.Process(process.pid), port, arguments.requests)
            measure_limits(psutil.Process(process.pid), port, arguments.pixel_fraction)
        finally:
            process.terminate()
        print(process.stderr.read(), end="", file=sys.stderr)
    print(f"Exit code after SIGTERM: {process.returncode}")


if __name__ == "__main__":
    main()
