"""Measure abstention on out-of-distribution images, and the accuracy of apple.csv runs on orchard images."""

import argparse
import math
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import map_labels
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.images.codec import decode_image
from plantkeras.images.inputs import ImageInput
from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import Prediction
from plantkeras.runs import Run
from plantkeras.sources import build_manifest

ORCHARD_LABELS = {"healthy": "Apple___healthy", "rust": "Apple___Cedar_apple_rust", "scab": "Apple___Apple_scab"}
CROP_TABLES = {"orchard": "orchard/train.csv"} | {
    name: f"{name}.csv" for name in ("orchard2021", "beans", "wheat", "coffee")
}


def compute_ok_mask(predictions: Iterable[Prediction]) -> NDArray[np.bool]:
    return np.array([prediction.status == "ok" for prediction in predictions])


def measure_abstention(run: Run, data_directory: Path, max_images: int) -> None:
    """Print the test metrics of `run`, and its abstention rate on each out-of-distribution set."""
    predictor, test = Predictor(run), run.metrics["test"]
    print(f"{run.path.name}: {test['errors']} errors on {test['count']} test images")
    fractions = ", ".join(f"{fraction:.1%} {status}" for status, fraction in test["statuses"].items())
    ok_accuracy = "" if test["ok_accuracy"] is None else f"; {test['ok_accuracy']:.1%} of ok correct"
    print(f"  {fractions}{ok_accuracy}; calibration error {test['calibration_error']:.3f}")

    images = [decode_image(sample.path.read_bytes()) for sample in read_run_manifest(run).get_split("test")[::8]]
    ood_sets: dict[str, Iterable[ImageInput]] = {
        "no leaf": [data_directory / "not_leaves"],
        "blurred": [np.asarray(cv2.GaussianBlur(image, (0, 0), len(image) / 64), np.uint8) for image in images],
    }
    is_apple = all(name.startswith("Apple") for name in run.classes)
    if is_apple:
        samples = build_manifest(data_directory / "crops28.csv").included_samples
        paths = [sample.path for sample in samples if sample.label not in run.classes]
        ood_sets["other crops"] = paths[:: math.ceil(len(paths) / max_images)]
    for name, ood_images in ood_sets.items():
        print(f"  {name}: abstains on {1 - compute_ok_mask(predictor.predict(ood_images)).mean():.1%}")
    if is_apple:
        for name in "orchard", "orchard2021":
            measure_orchard_accuracy(predictor, name, data_directory / CROP_TABLES[name])


def measure_crop_abstention(run: Run, data_directory: Path, names: Iterable[str], max_images: int) -> None:
    """Print the abstention rate of `run` on each of the `CROP_TABLES` in `names` that it was not trained on."""
    predictor, own_paths = Predictor(run), {sample.path.resolve() for sample in read_run_manifest(run).samples}
    for name in names:
        if not (table := data_directory / CROP_TABLES[name]).is_file():
            print(f"  {name}: skipped, because {table} does not exist")
            continue
        paths = [sample.path.resolve() for sample in build_manifest(table).included_samples]
        if own_paths.isdisjoint(paths):
            predictions = predictor.predict(paths[:: math.ceil(len(paths) / max_images)])
            unfamiliar = np.mean([prediction.status == "unfamiliar" for prediction in predictions])
            rates = f"abstains on {1 - compute_ok_mask(predictions).mean():.1%}, {unfamiliar:.1%} as unfamiliar"
            print(f"  {name}, {len(predictions):,} images: {rates}", flush=True)


def measure_orchard_accuracy(predictor: Predictor, name: str, table: Path) -> None:
    """Print the counts of correct and of `ok` predictions on the images of `table` that have an apple class."""
    renamed = (map_labels(sample, ORCHARD_LABELS) for sample in build_manifest(table).included_samples)
    samples = [sample for sample in renamed if sample.label.startswith("Apple")]
    predictions = predictor.predict([sample.path for sample in samples])
    pairs = zip(predictions, samples, strict=True)
    is_correct = np.array([prediction.label == sample.label for prediction, sample in pairs])
    is_ok = compute_ok_mask(predictions)
    counts = f"{is_correct.sum()} correct, {is_ok.sum()} ok, {(is_ok & ~is_correct).sum()} incorrect and ok"
    print(f"  {name}, of {len(samples)}: {counts}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with not_leaves/, orchard/ and the tables")
    parser.add_argument("runs", type=Run.open, nargs="+")
    parser.add_argument("--sets", nargs="*", choices=CROP_TABLES, default=list(CROP_TABLES), help="the other crops")
    parser.add_argument("--images", type=int, default=2000, help="the maximum image count from each of those")
    arguments = parser.parse_args()
    for run in arguments.runs:
        measure_abstention(run, arguments.data, arguments.images)
        measure_crop_abstention(run, arguments.data, arguments.sets, arguments.images)


if __name__ == "__main__":
    main()
