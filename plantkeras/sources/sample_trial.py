"""The `sample:trial` source: synthetic leaves with mixed infections, severity grades and masks."""

from bisect import bisect_left
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from plantkeras.segmentation.mask_files import write_mask
from plantkeras.segmentation.masks import LESION
from plantkeras.sources.synthetic import DISEASES, draw_masked_leaf
from plantkeras.utils.cache import ensure_cache_entry
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.parallel import map_in_threads

IMAGE_COUNT = 200
GRADE_COLUMN = "severity"
GRADES = ("0%", "<10%", "10-25%", ">25%")

_GRADE_BOUNDS = (0, 10, 25)
_CACHE_NAME = "sample-trial-1"  # Increment when the files change, to invalidate existing caches.
_INFECTIONS = ((), (), (0,), (1,), (2,), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2))
"""The indices in `DISEASES` of each leaf's diseases, repeated."""


class SampleTrial(NamedTuple):
    """The files of `sample:trial`.

    Attributes:
        table: A CSV file with `path`, a one-hot column for each disease, `severity` and `percent_diseased`.
        images: The directory of the JPEG images.
        masks: The directory of the indexed PNG masks (0 background, 1 leaf, 2 lesion), with their images' stems.
    """

    table: Path
    images: Path
    masks: Path


def get_sample_trial() -> SampleTrial:
    """Return the paths of the synthetic trial in the cache, generating its files on first use."""
    return _get_paths(ensure_cache_entry(_CACHE_NAME, _write_trial))


def _get_paths(directory: Path) -> SampleTrial:
    return SampleTrial(directory / "trial.csv", directory / "images", directory / "masks")


def _write_trial(directory: Path) -> None:
    trial = _get_paths(directory)
    trial.images.mkdir()

    def write_leaf(index: int) -> list[object]:
        rng = np.random.default_rng([1, index])
        diseases = [DISEASES[each] for each in _INFECTIONS[index % len(_INFECTIONS)]]
        intensity = float(np.exp(rng.uniform(np.log(0.15), np.log(1.3))))
        image, mask = draw_masked_leaf(dict.fromkeys(diseases, intensity), rng)
        path = trial.images / f"leaf_{index:03}.jpg"
        path.write_bytes(cv2.imencode(".jpg", image[..., ::-1])[1].tobytes())
        write_mask(trial.masks / f"{path.stem}.png", mask)
        percent = round(100 * np.count_nonzero(mask == LESION) / np.count_nonzero(mask), 2)
        one_hot = [int(disease in diseases) for disease in DISEASES]
        return [path.relative_to(directory).as_posix(), *one_hot, GRADES[bisect_left(_GRADE_BOUNDS, percent)], percent]

    rows = map_in_threads(write_leaf, range(IMAGE_COUNT))
    write_csv(trial.table, ["path", *DISEASES, GRADE_COLUMN, "percent_diseased"], rows)
