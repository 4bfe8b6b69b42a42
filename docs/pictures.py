"""Writes the manual's pictures to docs/images/, from synthetic leaves. Run it as `python -m docs.pictures`."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import ArrayLike
from playwright.sync_api import Page

import plantkeras
from benchmarks.phone_browser import create_page, diagnose_image, launch_browser
from plantkeras.predictions import format_confidence
from plantkeras.sources import get_sample_trial, synthetic

OUTPUT_DIRECTORY = Path(__file__).parent / "images"
JPEG_QUALITY = 80
ADVICE = "label,name,advice\nrust,Rust,Remove crop debris and ask about resistant varieties.\n"


def save_panels(name: str, panels: Sequence[tuple[str, ArrayLike]]) -> None:
    """Save a row of `panels`, each a title and an image."""
    figure, row = plt.subplots(1, len(panels), figsize=(1.9 * len(panels), 2.3), layout="constrained")
    for axes, (title, image) in zip(row, panels, strict=True):
        axes.imshow(image)
        axes.set_title(title, size=10)
        axes.axis("off")
    figure.savefig(OUTPUT_DIRECTORY / name, dpi=105, bbox_inches="tight", pil_kwargs={"quality": JPEG_QUALITY})


def save_screenshot(name: str, page: Page, width: int, height: int) -> None:
    """Save the top left `width` × `height` pixels of `page`."""
    page.wait_for_function("() => [...document.images].every((image) => image.complete)")
    page.screenshot(
        path=OUTPUT_DIRECTORY / name, quality=JPEG_QUALITY, clip={"x": 0, "y": 0, "width": width, "height": height}
    )


@contextmanager
def start_server(*arguments: str | Path) -> Iterator[str]:
    """Run the plantkeras command `arguments` on a free loopback port, and yield its URL."""
    command = [sys.executable, "-m", "plantkeras", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.split()[2] for line in process.stderr or () if line.startswith("Serving on"))
        finally:
            process.terminate()


def draw_statuses(run: Path) -> None:
    """Show examples of each status: the first `ok` leaf of three classes, an `uncertain` one, and a blurred one."""
    rng, predictor = np.random.default_rng(1), plantkeras.load(run)

    def find_leaf(intensities: dict[str, float], status: str) -> ArrayLike:
        leaves = (synthetic.draw_masked_leaf(intensities, rng)[0] for _ in range(100))
        return next(leaf for leaf in leaves if predictor.predict(leaf)[0].status == status)

    images = [find_leaf(intensities, "ok") for intensities in ({}, {"leaf_spot": 1}, {"rust": 1})]
    images += [find_leaf({"rust": 0.3, "leaf_spot": 0.3}, "uncertain"), cv2.GaussianBlur(images[1], (0, 0), 8)]
    titles = [
        f"{each.label}, {format_confidence(each.confidence)}\n{each.status}" for each in predictor.predict(images)
    ]
    save_panels("statuses.jpg", list(zip(titles, images, strict=True)))


def draw_trial(run: Path) -> None:
    """Show a leaf of each predicted grade: the one with the longest label that fits its panel."""
    predictions = plantkeras.predict(run, sorted(get_sample_trial().images.iterdir())[:60])
    candidates = sorted((each for each in predictions if len(each.label) <= 16), key=lambda each: len(each.label))
    by_grade = {each.severity: each for each in candidates}
    examples = [by_grade[grade] for grade in plantkeras.load(run).grades]
    save_panels("trial.jpg", [(f"{each.label}\nseverity {each.severity}", plt.imread(each.path)) for each in examples])


def draw_heat_maps(run: Path, leaves: Sequence[Path], directory: Path) -> None:
    panels = []
    for leaf, explanation in zip(leaves, plantkeras.explain(run, leaves, out=directory / "maps").photos, strict=True):
        panels += [(explanation.diagnosis.label, plt.imread(leaf)), ("Heat map", plt.imread(explanation.file))]
    save_panels("heat-maps.jpg", panels)


def draw_measurement(leaf: Path, directory: Path) -> None:
    (result,) = plantkeras.measure(leaf, out=directory / "measured")
    files = {"Image": leaf, f"Overlay: {result.percent_diseased:.1f}%": result.overlay, "Mask": result.mask}
    save_panels("measurement.jpg", [(title, plt.imread(file)) for title, file in files.items()])


def capture_pages(run: Path, images: Path, directory: Path) -> None:
    """Save the first screens of the report, the audit, `review` and the diagnosis page."""
    source = shutil.copytree(images, directory / "images")
    rust = source / "rust" / "rust_00.jpg"
    cv2.imwrite(str(source / "leaf_spot" / "IMG_0412.jpg"), cv2.flip(cv2.imread(str(rust)), 1))  # A label conflict.
    plantkeras.audit(source, out=directory / "audit")
    (advice := directory / "advice.csv").write_text(ADVICE, encoding="utf-8")
    with launch_browser() as browser:
        page = browser.new_page(viewport={"width": 900, "height": 560})
        for name, file in ("report.jpg", run / "report.html"), ("audit.jpg", directory / "audit" / "audit.html"):
            page.goto(file.absolute().as_uri())
            save_screenshot(name, page, 900, 550)
        with start_server("review", run, "--out", directory / "reviewed.csv") as url:
            page.goto(url)
            page.locator("#grid:focus").wait_for()
            save_screenshot("review.jpg", page, 900, 525)  # The footer below shows a local path.
        with start_server("serve", run, "--advice", advice) as url, create_page(browser) as phone:
            phone.goto(url)
            diagnose_image(phone, rust)
            save_screenshot("phone.jpg", phone, 360, 595)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample_run", type=Path, help="a run on `sample`")
    parser.add_argument("trial_run", type=Path, help="a run on `sample:trial`, with `--severity-column severity`")
    options = parser.parse_args()
    images = synthetic.ensure_synthetic_directory()
    leaves = [images / label / f"{label}_01.jpg" for label in ("leaf_spot", "rust")]
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with TemporaryDirectory() as temporary:
        draw_statuses(options.sample_run)
        draw_trial(options.trial_run)
        draw_measurement(leaves[0], Path(temporary))
        capture_pages(options.sample_run, images, Path(temporary))
        draw_heat_maps(options.sample_run, leaves, Path(temporary))


if __name__ == "__main__":
    main()
