"""The table of `compare` for runs with masks."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.evaluation.significance import adjust_holm, compute_sign_flip_p_value
from plantkeras.heads.masks.head import MaskHead
from plantkeras.reports.comparison import Column, ComparisonTable
from plantkeras.reports.text import format_p_value, format_score
from plantkeras.runs import Run
from plantkeras.utils.csv_io import read_csv
from plantkeras.utils.text import format_count

_COLUMNS = [
    Column("count", "Test masks", "{:,}".format),
    Column("lesion_iou", "Lesion IoU", format_score, is_plotted=True),
    Column("leaf_iou", "Leaf IoU", format_score),
    Column("concordance", "Concordance", format_score),
    Column("mean_absolute_error", "Mean error, points", format_score, is_plotted=True),
]
_ERROR_RESOLUTION = 0.01
"""The sign-flip test needs integers, so errors are rounded to this many points."""


def compare_masks(runs: Mapping[str, Run]) -> ComparisonTable | None:
    """Return the test metrics of those `runs` that have masks, and test each pair's errors in percent diseased."""
    if not (rows := {name: each for name, run in runs.items() if (each := run.metrics["test"].get("segmentation"))}):
        return None
    tests = _test_pairs({name: read_csv(runs[name].mask_scores_file) for name in rows})
    return ComparisonTable("Percent diseased", _COLUMNS, rows, MaskHead.terms, tests)


def _test_pairs(scores: Mapping[str, list[dict[str, str]]]) -> list[str]:
    """Test each pair of runs on the rows of mask_scores.csv that have the same image and true percentage."""
    by_key = {name: {(row["sha256"], row["true_percent"]): row for row in rows} for name, rows in scores.items()}
    sentences, tested = [], []
    for first, second in combinations(scores, 2):
        if not (shared := sorted(by_key[first].keys() & by_key[second].keys())):
            sentences.append(f"{first} and {second} share no test mask, so their metrics are not directly comparable.")
            continue
        gains = np.array([_get_error(by_key[second][key]) - _get_error(by_key[first][key]) for key in shared])
        groups = np.unique_inverse([by_key[first][key]["group"] for key in shared]).inverse_indices
        p_value = compute_sign_flip_p_value(np.rint(np.bincount(groups, gains) / _ERROR_RESOLUTION).astype(int))
        better, worse = (first, second) if gains.sum() >= 0 else (second, first)
        masks = format_count(len(shared), "shared test mask")
        tested.append(
            (f"On {masks}, the mean error of {better} is {abs(gains.mean()):.2f} points below that of {worse}", p_value)
        )
    for (sentence, _), p_value in zip(tested, adjust_holm([p_value for _, p_value in tested]), strict=True):
        conclusion = "is more than" if p_value < 1 - CONFIDENCE_LEVEL else "could be"
        sentences.append(f"{sentence}, which {conclusion} chance ({format_p_value(p_value)}).")
    return sentences


def _get_error(row: Mapping[str, str]) -> float:
    return abs(float(row["percent_diseased"]) - float(row["true_percent"]))
