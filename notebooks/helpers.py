"""Image loading and plotting that the notebooks share."""

import csv
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import matplotlib.pyplot as plt
import numpy as np
from IPython.display import SVG

plt.rcParams.update({"figure.dpi": 80, "figure.constrained_layout.use": True, "text.parse_math": False})


def make_runs_path(name: str) -> Path:
    """Return runs/NAME-DATE-TIME. `train` overwrites nothing, so each execution needs its own directory."""
    return Path("runs", time.strftime(f"{name}-%Y%m%d-%H%M%S"))


def select_test_images(run: Any, class_count: int = 4) -> dict[str, str]:
    """Return the path of one test image for each of the first `class_count` classes of `run`, by label."""
    with (run.path / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        paths = {row["label"]: row["path"] for row in csv.DictReader(file)}
    return dict(sorted(paths.items())[:class_count])


def load_image(path: str | Path, height: int = 256, width: int | None = None) -> np.ndarray:
    """Return the image at `path` as uint8 RGB, resized by area averaging. It is square unless `width` is given.

    As a model expects, a portrait image is first rotated counterclockwise if `width` exceeds `height`.
    """
    width = width or height
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    if width > height and pixels.shape[0] > pixels.shape[1]:
        pixels = cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def show_images(images: Sequence[Any], titles: Sequence[str]) -> None:
    """Show `images`, which are arrays or paths, in one row."""
    _, (panels,) = plt.subplots(1, len(images), figsize=(min(10, 2.1 * len(images)), 2.5), squeeze=False)
    for axes, image, title in zip(panels, images, titles, strict=True):
        axes.imshow(load_image(image) if isinstance(image, str | Path) else image)
        axes.set_title(title, fontsize=9)
        axes.axis("off")
    plt.show()


def show_predictions(images: Sequence[Any], predictions: Sequence[Any]) -> None:
    """Show `images` in one row, each under the label, confidence and status of its prediction."""
    show_images(images, [f"{each.label}\n{each.confidence:.0%}, {each.status}" for each in predictions])


def plot_bars(values: dict[str, float], title: str, value_format: str = "{:,.0f}") -> None:
    """Show a horizontal bar for each of `values`, labeled in `value_format`."""
    _, axes = plt.subplots(figsize=(6.5, 0.7 + 0.3 * len(values)))
    axes.bar_label(axes.barh(list(values), list(values.values()), color="#23694a"), fmt=value_format, padding=3)
    axes.set(title=title, xticks=[], frame_on=False)
    axes.invert_yaxis()
    plt.show()


def load_chart(run: Any, name: str) -> SVG:
    """Return the chart `name` from the report of `run`."""
    return SVG(filename=run.path / "charts" / f"{name}.svg")
