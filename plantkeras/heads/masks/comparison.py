"""The part of `compare` for runs that were trained with masks."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.evaluation.significance import adjust_holm, compute_sign_flip_p_value
from plantkeras.reports.html_pages import render_template, write_page
from plantkeras.reports.text import format_p_value, format_score, format_table
from plantkeras.runs import Run
from plantkeras.utils.csv_io import read_csv, write_csv
from plantkeras.utils.text import format_count, make_printable

_TITLES = {
    "lesion_iou": "Lesion IoU",
    "leaf_iou": "Leaf IoU",
    "concordance": "Concordance",
    "mean_absolute_error": "Mean error, points",
}
_ERROR_RESOLUTION = 0.01
"""The sign-flip test needs integers, so errors are rounded to this many points."""


@dataclass(frozen=True, repr=False)
class SegmentationComparison:
    """A table of runs with masks, which prints as text and renders as HTML in a notebook.

    Attributes:
        runs: Each run's `recipe` and `segmentation` metrics, by name.
        tests: A sentence on each pair of runs, from a paired test of their errors in percent diseased.
    """

    runs: dict[str, dict[str, Any]]
    tests: list[str]

    @classmethod
    def from_runs(cls, runs: Mapping[str, Run]) -> SegmentationComparison:
        """Compare `runs`, by name, each of which was trained with masks."""
        recipes = {name: run.config["recipe"]["name"] or run.config["recipe"]["model"] for name, run in runs.items()}
        metrics = {name: {"recipe": recipes[name], **run.metrics["test"]["segmentation"]} for name, run in runs.items()}
        return cls(metrics, _test_pairs({name: read_csv(run.mask_scores_file) for name, run in runs.items()}))

    def __repr__(self) -> str:
        return make_printable("\n".join([format_table(self.build_table(), text_columns=2), *self.tests]))

    def _repr_html_(self) -> str:
        return render_template("segmentation_comparison.html", segmentation=self)

    def save(self, directory: Path) -> None:
        """Write comparison.html and comparison.csv to `directory`."""
        part = "segmentation_comparison.html"
        write_page(directory / "comparison.html", "base.html", title="Runs compared", part=part, segmentation=self)
        keys = ["recipe", "count", *_TITLES]
        rows = ([name, *map(metrics.get, keys)] for name, metrics in self.runs.items())
        write_csv(directory / "comparison.csv", ["run", *keys], rows)

    def build_table(self) -> list[list[str]]:
        """Return the header, and then a row for each run."""
        rows = [
            [name, metrics["recipe"], f"{metrics['count']:,}", *(format_score(metrics[key]) for key in _TITLES)]
            for name, metrics in self.runs.items()
        ]
        return [["Run", "Recipe", "Test masks", *_TITLES.values()], *rows]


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
