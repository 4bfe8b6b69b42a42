"""Measure duplicate detection on real images: the recall of generated duplicates, and false merges of leaves.

python benchmarks/audit_copies.py ../shared/data
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import scan_images
from plantkeras.images.codec import RGBImage, decode_image, resize_image
from plantkeras.utils.csv_io import read_csv

type LeafImage = tuple[str, RGBImage]
"""The id of a physical leaf, and an image of it."""

TRANSFORMS = ("resized", "recompressed", "flipped", "rotated", "all four")


class Duplicate(NamedTuple):
    transform: str
    path: Path
    original_path: Path


def encode_duplicate(pixels: RGBImage, transform: str, rng: np.random.Generator) -> bytes:
    """Return `pixels` as a JPEG file, after one of `TRANSFORMS`."""
    if transform in ("resized", "all four"):
        height, width = (round(side) for side in np.array(pixels.shape[:2]) * rng.uniform(0.5, 1.5))
        interpolation = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
        pixels = np.asarray(cv2.resize(pixels, (width, height), interpolation=interpolation), np.uint8)
    if transform in ("flipped", "all four"):
        pixels = np.flip(pixels, int(rng.integers(2)))
    if transform in ("rotated", "all four"):
        pixels = np.rot90(pixels, int(rng.integers(1, 4)))
    return encode_jpeg(pixels, int(rng.integers(30, 76)) if transform in ("recompressed", "all four") else 90)


def encode_jpeg(pixels: RGBImage, quality: int) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def read_apple_images(data_directory: Path) -> Iterator[LeafImage]:
    for row in read_csv(data_directory / "apple.csv"):
        yield row["group"], decode_image((data_directory / row["path"]).read_bytes())


def compose_leaves_on_paper(data_directory: Path) -> Iterator[LeafImage]:
    """Yield each segmented apple leaf, 15 to 35% as wide as its background. Half are centered on pure white."""
    rng = np.random.default_rng(1)
    for leaf_id, path in {row["group"]: Path(row["path"]) for row in read_csv(data_directory / "apple.csv")}.items():
        masked_path = data_directory / "plantvillage/raw/segmented" / path.parent.name / f"{path.stem}_final_masked.jpg"
        leaf = decode_image(masked_path.read_bytes())
        leaf[leaf.max(axis=2) < 20] = 255
        side = int(512 * rng.uniform(0.15, 0.35))
        is_centered = rng.random() < 0.5
        top, left = [(512 - side) // 2] * 2 if is_centered else rng.integers(20, 492 - side, 2)
        pixels = np.full((512, 512, 3), 255, np.uint8)
        pixels[top : top + side, left : left + side] = resize_image(leaf, side, side)
        illumination = 1 if is_centered else np.linspace(0.85, 0.97, 512)[:, None]
        yield leaf_id, (pixels * illumination).astype(np.uint8)


def write_images(images: Iterable[LeafImage], directory: Path, stride: int) -> tuple[dict[Path, str], list[Duplicate]]:
    """Write `images`, and a duplicate of one in `stride`. Returns each original's leaf id, and the duplicates."""
    rng = np.random.default_rng(0)
    leaf_ids = {}
    duplicates: list[Duplicate] = []
    for index, (leaf_id, pixels) in enumerate(images):
        original_path = directory / f"{rng.bytes(8).hex()}.jpg"
        original_path.write_bytes(encode_jpeg(pixels, 95))
        leaf_ids[original_path] = leaf_id
        if index % stride == 0:
            transform, path = TRANSFORMS[len(duplicates) % len(TRANSFORMS)], directory / f"{rng.bytes(8).hex()}.jpg"
            path.write_bytes(encode_duplicate(pixels, transform, rng))
            duplicates.append(Duplicate(transform, path, original_path))
    return leaf_ids, duplicates


def measure_deduplication(name: str, images: Iterable[LeafImage], stride: int) -> None:
    """Print the recall for each transform, the false merges and the CPU time, with one in `stride` duplicated."""
    with tempfile.TemporaryDirectory() as directory:
        leaf_ids, duplicates = write_images(images, Path(directory), stride)
        manifest = Manifest([Sample(path=path, label="leaf") for path in sorted(Path(directory).iterdir())])
        start_time = time.process_time()
        groups = {sample.path: sample.group for sample in group_related_samples(*scan_images(manifest)).samples}
        seconds = time.process_time() - start_time
    generated = Counter(duplicate.transform for duplicate in duplicates)
    found = Counter(transform for transform, path, original_path in duplicates if groups[path] == groups[original_path])
    leaves_by_group = defaultdict(set)
    for path, leaf_id in leaf_ids.items():
        leaves_by_group[groups[path]].add(leaf_id)
    merged = {leaf_id for members in leaves_by_group.values() if len(members) > 1 for leaf_id in members}
    print(f"{name}: {found.total()} of {generated.total()} duplicates found")
    print("  " + ", ".join(f"{transform} {found[transform]}/{generated[transform]}" for transform in TRANSFORMS))
    print(f"  {len(merged)} of {len(set(leaf_ids.values()))} leaves merged with another")
    print(f"  {1000 * seconds / len(groups):.2f} ms of CPU time per image")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with apple.csv and plantvillage/")
    data_directory = parser.parse_args().data
    measure_deduplication("Apple images", read_apple_images(data_directory), stride=3)
    measure_deduplication("Small leaves on white paper", compose_leaves_on_paper(data_directory), stride=1)


if __name__ == "__main__":
    main()
