"""Compose sheets of 2 to 8 leaves, and measure how many `predict --per-leaf` finds once and classifies correctly."""

import argparse
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from composed_leaves import WHITE, compose_sheet, replace_background

import plantkeras
from plantkeras.images.codec import RGBImage
from plantkeras.images.inputs import read_pixels
from plantkeras.inference.per_leaf import stream_leaf_predictions
from plantkeras.inference.predictor import Predictor
from plantkeras.segmentation.foreground import find_foreground
from plantkeras.segmentation.masks import SegmentationError, find_box, resize_mask
from plantkeras.utils.arrays import Mask
from plantkeras.utils.console import track_progress
from plantkeras.utils.csv_io import read_csv
from plantkeras.utils.parallel import map_in_threads

MIN_BOX_IOU = 0.5


def compute_box_iou(first: Sequence[int], second: Sequence[int]) -> float:
    """Return the intersection over union of two boxes of x, y, width and height."""
    boxes = np.array([first, second])
    intersection = ((boxes[:, :2] + boxes[:, 2:]).min(0) - boxes[:, :2].max(0)).clip(0).prod()
    return float(intersection / (boxes[:, 2:].prod(1).sum() - intersection))


def score_sheet(predictor: Predictor, samples: Sequence[tuple[Path, str]], seed: int) -> Counter[str]:
    """Compose one sheet from random `samples` of a path and a label, and count the outcomes of its leaves."""
    rng, counts = np.random.default_rng(seed), Counter[str]()
    leaf_count, leaves, labels = rng.integers(2, 9), list[tuple[RGBImage, Mask]](), []
    while len(leaves) < leaf_count:
        path, label = samples[int(rng.integers(len(samples)))]
        image = read_pixels(path)
        try:
            leaves.append((image, resize_mask(find_foreground(image).leaf_mask, image.shape)))
            labels.append(label)
        except SegmentationError:
            counts["skipped"] += 1
    sheet, leaf_ids = compose_sheet(leaves, WHITE, rng)
    expected_boxes = [find_box(leaf_ids == index + 1) for index in range(leaf_count)]
    matches: list[list[str | None]] = [[] for _ in leaves]
    for prediction in stream_leaf_predictions(predictor, sheet):
        ious = [compute_box_iou(prediction.box or (0, 0, 0, 0), box) for box in expected_boxes]
        if max(ious) >= MIN_BOX_IOU:
            matches[int(np.argmax(ious))].append(prediction.label)
            counts["unfamiliar"] += prediction.status == "unfamiliar"
        else:
            counts["spurious"] += 1
    for (image, mask), label, predicted in zip(leaves, labels, matches, strict=True):
        counts += Counter(leaves=1, found=len(predicted) == 1, sheet=predicted == [label])
        counts["original"] += predictor.predict_image(image).label == label
        counts["alone"] += predictor.predict_image(replace_background(image, mask, WHITE, rng)).label == label
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run that was trained on the table")
    parser.add_argument("table", type=Path, help="single leaves on a plain background, with the columns of coffee.csv")
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--sheets", type=int, default=50)
    arguments = parser.parse_args()

    rows = [row for row in read_csv(arguments.table) if row["split"] == arguments.split]
    samples = [(arguments.table.parent / row["path"], row["label"]) for row in rows]
    results = map_in_threads(partial(score_sheet, plantkeras.load(arguments.run), samples), range(arguments.sheets))
    counts = sum(track_progress(results, "Sheets", total=arguments.sheets, unit="sheet"), Counter[str]())
    print(f"{counts['skipped']} images could not be cut out, and were replaced")
    leaf_count = counts["leaves"]
    print(f"{counts['found']} of {leaf_count} leaves found exactly once, {counts['spurious']} spurious boxes")
    print(f"{counts['unfamiliar']} are unfamiliar")
    for key, name in ("sheet", "on sheets"), ("alone", "alone on such paper"), ("original", "in the original images"):
        print(f"accuracy {name}: {counts[key] / leaf_count:.1%}")


if __name__ == "__main__":
    main()
