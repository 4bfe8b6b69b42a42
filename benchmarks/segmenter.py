"""Measure the leaf segmenter's IoU with PlantVillage's segmented images, and its speed."""

import argparse
import time
from pathlib import Path

import numpy as np

from plantkeras.images.codec import decode_image, resize_image
from plantkeras.segmentation.leaf_cutout import compute_foreground_mask, compute_leaf_mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with plantvillage/raw")
    parser.add_argument("--crop", default="Apple")
    parser.add_argument("--size", type=int, default=256)
    arguments = parser.parse_args()

    raw_directory, size = arguments.data / "plantvillage" / "raw", arguments.size
    ious, seconds, failure_count = [], 0.0, 0
    for path in sorted(raw_directory.glob(f"color/{arguments.crop}*/*")):
        masked_path = raw_directory / "segmented" / path.parent.name / f"{path.stem}_final_masked.jpg"
        if not (path.stat().st_size and masked_path.exists()):
            continue
        image, masked = (resize_image(decode_image(file.read_bytes()), size, size) for file in (path, masked_path))
        expected_mask = compute_foreground_mask(masked)
        start_time = time.process_time()
        mask = compute_leaf_mask(image)
        seconds += time.process_time() - start_time
        failure_count += mask is None
        ious.append(0.0 if mask is None else (mask & expected_mask).sum() / (mask | expected_mask).sum())
    print(f"{len(ious)} images at {size} px, no leaf found in {failure_count}")
    print(f"mean IoU {np.mean(ious):.3f}, {len(ious) / seconds:.0f} images per CPU second")


if __name__ == "__main__":
    main()
