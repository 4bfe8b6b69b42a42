"""`plantkeras compare`: the metrics and costs of finished runs, with paired significance tests."""

import os
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from plantkeras.datasets.manifest import format_box, read_samples
from plantkeras.errors import InputError
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.evaluation.significance import compare_all_pairs
from plantkeras.heads.grades.metrics import select_grades
from plantkeras.heads.masks.comparison import SegmentationComparison
from plantkeras.predictions import Prediction
from plantkeras.reports.comparison import Comparison, describe_mismatch, describe_test_overlap
from plantkeras.reports.paths import name_directories
from plantkeras.runs import Run
from plantkeras.tasks import restore_task
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.csv_io import read_csv
from plantkeras.utils.files import PathLike, check_output_path

FOLDS_NOTE = "Every run was cross-validated, so these figures are from all of their out-of-fold predictions."


def compare(runs: Iterable[PathLike], *, out: PathLike | None = None) -> Comparison | SegmentationComparison:
    """Tabulate runs, and test each pair for a significant difference in accuracy.

    If every run was trained with `folds`, their out-of-fold predictions are compared instead of their test splits.
    Runs with masks are also compared on percent diseased, and only on that if one of them has no labels.

    Args:
        runs: Two or more run directories. Each is named by the shortest suffix of its path that is unique.
        out: A new directory for comparison.html, comparison.csv and comparison.svg.

    Raises:
        InputError: If there are fewer than two different runs, or a run's result files are incomplete.
    """
    opened = {run.path.resolve(): run for run in map(Run.open, [runs] if isinstance(runs, str | os.PathLike) else runs)}
    if len(opened) < 2:
        raise InputError("compare needs two or more different runs. Give the directories that `train` wrote.")
    output_directory = None if out is None else check_output_path(out)
    named = dict(zip(name_directories(list(opened)), opened.values(), strict=True))
    masked = {name: run for name, run in named.items() if run.mask_scores_file.is_file()}
    segmentation = SegmentationComparison.from_runs(masked) if masked else None
    if segmentation and (unlabeled := [name for name, run in masked.items() if not restore_task(run.config).classes]):
        if unmasked := [name for name in named if name not in masked]:
            raise InputError(f"{unlabeled[0]} has no labels and {unmasked[0]} has no masks, so they share no metric.")
        if output_directory:
            segmentation.save(output_directory)
            log_info(f"Wrote the page and table to {output_directory}.")
        return segmentation
    with suppress_native_logs():
        metrics, predictions = {}, {}
        uses_folds = all(run.out_of_fold_file.is_file() for run in opened.values())
        split = "cross_validation" if uses_folds else "test"
        for name, run in named.items():
            try:
                recipe = run.config["recipe"]
                metrics[name] = {"recipe": recipe["name"] or recipe["model"], **run.metrics[split], **run.costs}
                predictions[name] = read_test_predictions(run, out_of_fold=uses_folds)
            except (FileNotFoundError, KeyError, ValueError) as error:
                raise InputError(f"{run.path} has incomplete results ({error}). Restore it, or train again.") from None
        pairs = combinations(predictions, 2)
        mismatches = {(a, b): warning for a, b in pairs if (warning := describe_mismatch(a, b, predictions))}
        warnings = [*mismatches.values(), describe_test_overlap(predictions.values())]
        warnings.append(FOLDS_NOTE if uses_folds else "")
        graded = {
            name: select_grades(each, metrics[name]["severity"]["grades"])
            for name, each in predictions.items()
            if "severity" in metrics[name] and metrics[name]["severity"]["grades"] != each.classes
        }
        skipped_pairs = {(a, b) for a, b in combinations(graded, 2) if describe_mismatch(a, b, graded)}
        differences = compare_all_pairs(predictions, mismatches), compare_all_pairs(graded, skipped_pairs)
        comparison = Comparison(
            metrics, differences[0], "\n".join(filter(None, warnings)), differences[1], segmentation
        )
        if output_directory:
            comparison.save(output_directory)
            log_info(f"Wrote the page, table and chart to {output_directory}.")
    return comparison


def read_test_predictions(run: Run, *, out_of_fold: bool = False) -> LabeledPredictions:
    """Return those in predictions.csv or out_of_fold.csv, without probabilities, with their samples from split.csv."""
    samples = {(each.path, format_box(each.box)): each for each in read_samples(run.split_file) if not each.excluded}
    rows = read_csv(run.out_of_fold_file if out_of_fold else run.predictions_file)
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
