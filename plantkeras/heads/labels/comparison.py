"""The table of `compare` for runs with labels."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path

from plantkeras.datasets.manifest import format_box, read_samples
from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.significance import compare_all_pairs, describe_mismatch
from plantkeras.predictions import Prediction
from plantkeras.reports.comparison import Column, ComparisonTable
from plantkeras.reports.text import format_interval, format_percent
from plantkeras.runs import Run
from plantkeras.utils.csv_io import read_csv

_COLUMNS = [
    Column("count", "Images", "{:,}".format),
    Column("errors", "Errors", "{:,}".format),
    Column("accuracy", "Accuracy", format_percent, is_plotted=True),
    Column("accuracy_interval", f"{CONFIDENCE_LEVEL:.0%} interval", format_interval),
    Column("macro_f1", "Macro F1", format_percent, is_plotted=True),
]
_TERMS = (
    "Accuracy is the fraction of predictions that are correct, whatever their status. "
    "Macro F1 counts every class equally."
)
FOLDS_NOTE = "Every run was cross-validated, so these figures are from all of their out-of-fold predictions."


def compare_labels(runs: Mapping[str, Run], split: str) -> ComparisonTable | None:
    """Return the metrics on `split` of those `runs` that have labels, with a test of each pair's accuracy."""
    if not (rows := {name: run.metrics[split] for name, run in runs.items() if "accuracy" in run.metrics[split]}):
        return None
    predictions = {name: read_predictions(runs[name], split) for name in rows}
    warnings = [describe_mismatch(a, b, predictions) for a, b in combinations(rows, 2)]
    warnings += [_describe_test_overlap(predictions.values()), "" if split == "test" else FOLDS_NOTE]
    tests = list(map(str, compare_all_pairs(predictions)))
    return ComparisonTable("Labels", _COLUMNS, rows, _TERMS, tests, list(filter(None, warnings)))


def read_predictions(run: Run, split: str) -> LabeledPredictions:
    """Return those of `test` or `cross_validation`, without probabilities, with their samples from split.csv."""
    samples = {(each.path, format_box(each.box)): each for each in read_samples(run.split_file) if not each.excluded}
    rows = read_csv(run.predictions_file if split == "test" else run.out_of_fold_file)
    return LabeledPredictions(
        [samples[Path(row["path"]), row.get("box", "")] for row in rows],
        list(run.metrics["test"]["classes"]),
        [
            Prediction(
                label=row["predicted"],
                confidence=float(row["confidence"]),
                status=row["status"],
                severity=row.get("predicted_severity"),
            )
            for row in rows
        ],
    )


def _describe_test_overlap(runs: Iterable[LabeledPredictions]) -> str:
    """Return a warning if `runs` do not all have the same test images, else ""."""
    hashes = [{sample.sample_id for sample in run.samples} for run in runs]
    if (shared := set.intersection(*hashes)) == set.union(*hashes):
        return ""
    return (
        f"The runs' test images differ ({len(shared):,} in common), so their accuracies are not "
        "directly comparable. To test on the same images, train each on one run's split.csv."
    )
