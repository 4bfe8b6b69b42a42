"""Measure `measure`: its agreement with coffee_masks, as published and recolored, its speed and its abstentions."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from composed_leaves import BLUE, WHITE, read_masked_leaves, recolor_leaf, replace_background

import plantkeras
from plantkeras.heads.masks.metrics import compute_concordance
from plantkeras.images.discovery import filter_image_files, list_files
from plantkeras.segmentation.masks import LESION, LabelMask
from plantkeras.segmentation.record import Measurement

ABSTENTION_SETS = ("coffee", "plantvillage/raw/color", "beans", "orchard2021", "wheat", "not_leaves")


def print_agreement(name: str, measurements: Sequence[Measurement], masks: Sequence[LabelMask]) -> None:
    """Print how well `measurements` agree with `masks`. An abstention counts as 0%."""
    actual = [measurement.percent_diseased or 0 for measurement in measurements]
    expected = [100 * (mask == LESION).sum() / (mask > 0).sum() for mask in masks]
    print(
        f"{name}: concordance {compute_concordance(actual, expected):.3f}, "
        f"mean absolute error {np.abs(np.subtract(actual, expected)).mean():.2f} points, "
        f"{sum(each.status != 'ok' for each in measurements)} abstentions in {len(masks)} images"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with coffee_masks and the other data sets")
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--sets", nargs="*", default=ABSTENTION_SETS, help="directories to count abstentions in")
    arguments = parser.parse_args()

    paths, images, masks = zip(*read_masked_leaves(arguments.data / "coffee_masks" / arguments.split), strict=True)
    print_agreement("As published", plantkeras.measure(paths), masks)
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    image_count = len(plantkeras.measure(paths * 5))
    print(
        f"{image_count / (time.perf_counter() - start_time):.0f} images a second, "
        f"{image_count / (time.process_time() - start_cpu_time):.0f} per CPU second"
    )

    rng = np.random.default_rng(0)
    for name, color in ("white", WHITE), ("blue", BLUE):
        recolored = [recolor_leaf(*leaf, rng.uniform(0, 0.9), rng) for leaf in zip(images, masks, strict=True)]
        measurements = plantkeras.measure(replace_background(x, mask > 0, color, rng) for x, mask in recolored)
        print_agreement(f"Recolored, on {name}", measurements, [mask for _, mask in recolored])

    for name in arguments.sets:
        files = filter_image_files(list_files(arguments.data / name))
        statuses = [each.status for each in plantkeras.measure(files[:: len(files) // 150 + 1])]
        print(f"{name}: abstains on {statuses.count('unfamiliar')} of {len(statuses)} images")


if __name__ == "__main__":
    main()
