"""Export a run as a web app, and measure it offline in Chromium: size, latency and agreement with `predict`."""

import argparse
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from phone_browser import (
    create_page,
    diagnose_image,
    host_directory,
    launch_browser,
    read_history,
    wait_until_cached,
    wait_until_idle,
)
from PIL import ExifTags, Image
from playwright.sync_api import Page

import plantkeras
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.exporters.parity import ParityResult
from plantkeras.runs import Run

# The time from the choice of a file to the frame that shows its result.
RECORD_LATENCIES = """() => {
  window.latencies = [];
  let start = null;
  addEventListener("change", () => (start = performance.now()), true);
  new MutationObserver(() => requestAnimationFrame(() => latencies.push((performance.now() - start) / 1000)))
    .observe(document.getElementById("result"), { childList: true });
}"""


def write_camera_image(source: Path, target: Path) -> Path:
    """Write `source` as a portrait image from a phone: 4000 × 3000 pixels with sensor noise, and EXIF orientation 6."""
    pixels = np.array(Image.open(source).convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC), np.int16)
    pixels += np.random.default_rng(0).integers(-5, 6, (3000, 4000, 1), np.int16)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(target, quality=92, exif=exif)
    return target


def measure_images(page: Page, run: Run, title: str, images: list[Path]) -> None:
    """Reload `page`, diagnose `images`, and print the latency and the agreement with `predict`."""
    start_time = time.perf_counter()
    page.reload()
    wait_until_idle(page)
    load_seconds = time.perf_counter() - start_time
    page.evaluate(RECORD_LATENCIES)
    for image in images:
        diagnose_image(page, image)
    page.evaluate("new Promise(requestAnimationFrame)")
    latencies = page.evaluate("latencies")
    predictor = plantkeras.load(run)
    agreement = ParityResult.from_predictions(
        predictor.heads, predictor.predict(images), read_history(page)[-len(images) :]
    )
    print(
        f"{len(images)} {title}, offline: {agreement} agree. Loaded in {load_seconds:.1f} s; "
        f"first result {latencies[0]:.2f} s, median {statistics.median(latencies):.2f} s, "
        f"maximum {max(latencies):.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Run.open)
    parser.add_argument("--images", type=int, default=200, help="test images; validation images fill any shortfall")
    parser.add_argument("--large-images", type=int, default=10, help="how many of them to enlarge to 12 megapixels")
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--screenshot", type=Path, help="a PNG file for the result of the last large image")
    arguments = parser.parse_args()

    run, manifest = arguments.run, read_run_manifest(arguments.run)
    rng = np.random.default_rng(0)
    splits = ([sample.path for sample in manifest.get_split(name)] for name in ("test", "val"))
    images = [paths[index] for paths in splits for index in rng.permutation(len(paths))][: arguments.images]
    with TemporaryDirectory() as directory:
        export = plantkeras.export(run, format="web", int8=arguments.int8, out=Path(directory, "app"))
        print(f"The app is {export.size / 1e6:.1f} MB")
        large_images = [
            write_camera_image(path, Path(directory, f"{index}.jpg"))
            for index, path in enumerate(images[: arguments.large_images])
        ]
        with launch_browser() as browser, create_page(browser) as page:
            with host_directory(export.path) as url:
                page.goto(url)
                wait_until_cached(page)
            page.context.set_offline(True)
            measure_images(page, run, "images", images)
            measure_images(page, run, "EXIF-rotated images of 12 megapixels", large_images)
            if arguments.screenshot:
                page.screenshot(path=arguments.screenshot)


if __name__ == "__main__":
    main()
