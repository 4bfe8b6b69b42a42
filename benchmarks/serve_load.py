"""Load `plantkeras serve` with a run's test images: its throughput and answers against `predict`, and its memory."""

import argparse
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

import psutil

import plantkeras
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.runs import Run
from plantkeras.serving.uploads import MAX_BODY_BYTES

CLIENT_COUNT = 16
ROUND_COUNT = 10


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Run.open)
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()

    command = [sys.executable, "-m", "plantkeras", "serve", arguments.run.path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            port = next(int(match[1]) for line in process.stderr if (match := re.search(r"http://.*:(\d+)/", line)))
            measure_server(arguments.run, psutil.Process(process.pid), port, arguments.requests)
        finally:
            process.terminate()
        print(process.stderr.read(), end="", file=sys.stderr)
    print(f"Exit code after SIGTERM: {process.returncode}")


if __name__ == "__main__":
    main()
