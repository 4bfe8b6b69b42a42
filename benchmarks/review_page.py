"""Times the page of `plantkeras review` in Chromium, on a table that links many times to the images of a directory."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from phone_browser import TIMEOUT_MILLISECONDS, launch_browser
from playwright.sync_api import Page

from plantkeras.images.discovery import filter_image_files, list_files
from plantkeras.utils.csv_io import write_csv

REPEAT_COUNT = 20
_IMAGES_LOADED = "[...document.querySelectorAll('.cell img')].every((image) => image.complete)"
_TIME_KEY = """async (code) => {
  const start = performance.now();
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { code, key: code.at(-1), bubbles: true }));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const painted = performance.now();
  const status = document.getElementById("save-status");
  while (status.textContent !== "Saved") await new Promise((resolve) => setTimeout(resolve, 2));
  return [painted - start, performance.now() - start];
}"""


def write_table(images: Path, directory: Path, row_count: int) -> Path:
    """Write a table of `row_count` symbolic links to `images`, labeled by their directory's name."""
    rows = []
    for index, image in zip(range(row_count), cycle(filter_image_files(list_files(images.absolute())))):
        (directory / (name := f"{index}{image.suffix}")).symlink_to(image)
        rows.append((name, image.parent.name, f"plant {index // 5}", "train", image.parent.name))
    write_csv(table := directory / "labels.csv", ("path", "label", "group", "split", "suggested_label"), rows)
    return table


def time_until_loaded(page: Page, action: Callable[[], object]) -> float:
    """Return the seconds from `action` until the grid has loaded its images."""
    start = time.perf_counter()
    action()
    page.locator("#grid:focus").wait_for()
    page.wait_for_function(f"() => {_IMAGES_LOADED}")
    return time.perf_counter() - start


def measure_page(url: str) -> None:
    with launch_browser() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        print(f"First screen with its images: {time_until_loaded(page, lambda: page.goto(url)):.2f} s")
        print(f"Jump to the last image: {time_until_loaded(page, lambda: page.keyboard.press('End')):.2f} s")
        time_until_loaded(page, lambda: page.keyboard.press("Home"))
        times = [page.evaluate(_TIME_KEY, "Digit1") for _ in range(REPEAT_COUNT)]
        painted, saved = map(statistics.median, zip(*times, strict=True))
        print(f"Median from a key to the next frame: {painted:.0f} ms, and to the saved table: {saved:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, metavar="DIRECTORY")
    parser.add_argument("--count", type=int, default=10_000, help="the number of rows")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        table, start = write_table(options.images, Path(directory), options.count), time.perf_counter()
        command = [sys.executable, "-m", "plantkeras", "review", str(table), "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                url = next(line.split()[2] for line in process.stderr or () if line.startswith("Serving on"))
                print(f"Start of the server: {time.perf_counter() - start:.2f} s")
                measure_page(url)
            finally:
                process.kill()


if __name__ == "__main__":
    main()
