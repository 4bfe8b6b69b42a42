"""report.html: a model's test metrics, charts and errors on one self-contained page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.evaluation.metrics import Metrics
from plantkeras.heads.masks.results import SegmentationResults
from plantkeras.predictions import Prediction
from plantkeras.reports import run_charts
from plantkeras.reports.findings import Findings
from plantkeras.reports.html_pages import encode_sample_thumbnail, write_page
from plantkeras.reports.paths import PathShortener
from plantkeras.reports.small_sources import list_small_source_limits
from plantkeras.reports.text import has_separate_grades
from plantkeras.utils.parallel import map_in_threads

MAX_EXAMPLES = 8
MAX_ERRORS = 16
SUSPECT_CONFIDENCE = 0.9


def write_report(
    page: Path,
    charts_directory: Path,
    *,
    title: str,
    test: LabeledPredictions,
    metrics: Metrics,
    findings: Findings,
    thresholds: Mapping[str, float] = {},
    cross_validation: Metrics | None = None,
    small_sources: Mapping[str, Metrics] = {},
    held_out: LabeledPredictions | None = None,
    history: Sequence[dict[str, float]] = (),
    recipe: dict[str, Any] | None = None,
    skipped: Sequence[dict[str, str]] = (),
    filters: NDArray[np.floating] | None = None,
    segmentation: SegmentationResults | None = None,
) -> None:
    """Write the report, and each of its charts as an SVG file.

    Args:
        page: The HTML file to write.
        charts_directory: The directory for the SVG files.
        title: The page's heading.
        test: The predictions on the test split.
        metrics: The metrics of `test`.
        findings: What is known about the data.
        thresholds: The threshold of each label of a multi-label model.
        cross_validation: The metrics of `train --folds`.
        small_sources: The out-of-fold metrics of each small source.
        held_out: Predictions outside the test split, which reveal suspect labels.
        history: The rows of history.csv.
        recipe: The recipe, as config.json stores it.
        skipped: The `path` and `reason` of each excluded sample.
        filters: The first convolution's kernels, shape (snapshots, height, width, channels, filters).
        segmentation: The results on the test masks.
    """
    charts = {"reliability": run_charts.plot_reliability(test), "coverage": run_charts.plot_coverage(test)}
    if "confusion" in metrics:
        charts["confusion"] = run_charts.plot_confusion_matrix(test.classes, np.array(metrics["confusion"]))
    if has_separate_grades(metrics):
        grades, counts = metrics["severity"]["grades"], np.array(metrics["severity"]["confusion"])
        charts["severity_confusion"] = run_charts.plot_confusion_matrix(grades, counts)
    if len(history) > 1:
        charts["curves"] = run_charts.plot_learning_curves(history)
    if filters is not None:
        charts["filters"] = run_charts.plot_filters(filters)
    for name, chart in charts.items():
        chart.save(charts_directory, name)

    examples, errors = _select_examples(test.samples), _rank_errors(test)[:MAX_ERRORS]
    suspects = _rank_errors(held_out.select(held_out.confidence >= SUSPECT_CONFIDENCE)) if held_out else []
    shown = list({*examples, *(sample for sample, _ in errors + suspects[:MAX_ERRORS])})
    samples = chain(test.samples, *(each.samples for each in (held_out, segmentation) if each))
    write_page(
        page,
        "run_report.html",
        title=title,
        paths=PathShortener.from_samples(samples),
        thumbnails=dict(zip(shown, map_in_threads(encode_sample_thumbnail, shown), strict=True)),
        metrics=metrics,
        majority_accuracy=max(Counter(sample.label for sample in test.samples).values()) / len(test.samples),
        is_multilabel=test.is_multilabel,
        thresholds=thresholds,
        cross_validation=cross_validation,
        small_sources=small_sources,
        small_source_limits=list_small_source_limits(small_sources),
        examples=examples,
        findings=findings,
        charts=charts,
        confusions=_rank_confusions(test),
        errors=errors,
        suspects=suspects[:MAX_ERRORS],
        held_out_count=len(held_out.samples) if held_out else 0,
        suspect_count=len(suspects),
        suspect_confidence=SUSPECT_CONFIDENCE,
        recipe=recipe or {},
        skipped=skipped,
        segmentation=segmentation and segmentation.build_section(charts_directory),
    )


def _select_examples(samples: Sequence[Sample]) -> list[Sample]:
    """Return a few random `samples`, taken round-robin from each class of each source."""
    strata: dict[tuple[str, str], list[Sample]] = {}
    for index in np.random.default_rng(0).permutation(len(samples)).tolist():
        strata.setdefault((samples[index].label, samples[index].source), []).append(samples[index])
    return list(filter(None, chain(*zip_longest(*strata.values()))))[:MAX_EXAMPLES]


def _rank_confusions(labeled: LabeledPredictions) -> list[tuple[str, str, int]]:
    """Return (label, predicted label, count) for each kind of error in `labeled`, the most frequent first."""
    pairs = sorted((sample.label, prediction.label or "") for sample, prediction in _rank_errors(labeled))
    return [(label, predicted, count) for (label, predicted), count in Counter(pairs).most_common()]


def _rank_errors(labeled: LabeledPredictions) -> list[tuple[Sample, Prediction]]:
    """Return the misclassified samples: first those marked ok, since a user would act on them, then by confidence."""
    order = np.lexsort((-labeled.confidence, ~labeled.is_ok))
    return [(labeled.samples[index], labeled.predictions[index]) for index in order[~labeled.is_correct[order]]]
