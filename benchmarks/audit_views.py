"""Measure how many simulated views the audit groups by pixels alone, and how many different leaves it merges.

python benchmarks/audit_views.py ../shared/data
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from simulated_views import BACKGROUNDS, VIEW_KINDS, compose_scenes, simulate_view

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import scan_images
from plantkeras.images.codec import RGBImage, decode_image
from plantkeras.utils.csv_io import read_csv

TABLES = ("beans", "coffee", "wheat", "plantdoc", "orchard2021", "apple")
BORDERS = (cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT)
PAIRS_PER_KIND = 50


def read_leaves(data_directory: Path, table: str) -> Iterator[RGBImage]:
    """Yield the images of `table` in random order: for apple, one image of each leaf."""
    rows = read_csv(data_directory / f"{table}.csv")
    paths = list({row["group" if table == "apple" else "path"]: row["path"] for row in rows}.values())
    for path in np.random.default_rng(0).permutation(paths):
        yield decode_image((data_directory / path).read_bytes())


def measure_grouping(name: str, leaves: Iterable[RGBImage], pairs_per_kind: int) -> None:
    """Replace the first `leaves` by two views each, and print one row of results. Files have no names or EXIF."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        leaf_indices, kinds = {}, {}
        for index, pixels in enumerate(leaves):
            views = [pixels]
            if index < pairs_per_kind * len(VIEW_KINDS):
                kinds[index] = VIEW_KINDS[index % len(VIEW_KINDS)]
                border = BORDERS[index % len(BORDERS)] if kinds[index] == "augmented" else cv2.BORDER_CONSTANT
                first = pixels if kinds[index] == "crop" else simulate_view(pixels, kinds[index], rng, border)
                views = [first, simulate_view(pixels, kinds[index], rng, border)]
            for view in views:
                path = Path(directory, f"{rng.bytes(8).hex()}.jpg")
                cv2.imwrite(path, view[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
                leaf_indices[path] = index
        manifest = group_related_samples(
            *scan_images(Manifest([Sample(path=path, label="leaf") for path in leaf_indices]))
        )
    groups_by_leaf, leaves_by_group = defaultdict(set), defaultdict(set)
    for sample in manifest.samples:
        groups_by_leaf[leaf_indices[sample.path]].add(sample.group)
        leaves_by_group[sample.group].add(leaf_indices[sample.path])
    found = Counter(kind for index, kind in kinds.items() if len(groups_by_leaf[index]) == 1)
    merged = {index for indices in leaves_by_group.values() if len(indices) > 1 for index in indices}
    recalls = ", ".join(f"{kind} {found[kind]}/{pairs_per_kind}" for kind in VIEW_KINDS)
    print(f"{name}: {recalls}; {len(merged)} of {len(groups_by_leaf):,} leaves merged with another", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with apple.csv, beans.csv and the other tables")
    data_directory = parser.parse_args().data
    for table in TABLES:
        measure_grouping(table, read_leaves(data_directory, table), PAIRS_PER_KIND)
    for background in BACKGROUNDS:
        measure_grouping(f"apple leaves on {background}", compose_scenes(data_directory, background, 200), 20)


if __name__ == "__main__":
    main()
