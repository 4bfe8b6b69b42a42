"""What the report shows of a classifier: its charts, confusions, errors and suspect labels."""

from collections import Counter
from typing import Any

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.charts import plot_confusion_matrix, plot_coverage, plot_reliability
from plantkeras.predictions import Prediction

MAX_ERRORS = 16
SUSPECT_CONFIDENCE = 0.9


def build_label_section(
    test: LabeledPredictions, metrics: Metrics, held_out: LabeledPredictions | None
) -> dict[str, Any]:
    """Return the `section` of sections.html. `held_out` predictions, outside the test split, reveal suspect labels."""
    charts = {"reliability": plot_reliability(test), "coverage": plot_coverage(test)}
    if "confusion" in metrics:
        charts["confusion"] = plot_confusion_matrix(test.classes, np.array(metrics["confusion"]))
    errors = _rank_errors(test)
    suspects = _rank_errors(held_out.select(held_out.confidence >= SUSPECT_CONFIDENCE)) if held_out else []
    confusions = Counter(sorted((sample.label, prediction.label) for sample, prediction in errors))
    return {
        "charts": charts,
        "shown": [sample for sample, _ in errors[:MAX_ERRORS] + suspects[:MAX_ERRORS]],
        "majority_accuracy": max(Counter(sample.label for sample in test.samples).values()) / len(test.samples),
        "confusions": [(*pair, count) for pair, count in confusions.most_common()],
        "errors": errors[:MAX_ERRORS],
        "suspects": suspects[:MAX_ERRORS],
        "suspect_count": len(suspects),
        "suspect_confidence": SUSPECT_CONFIDENCE,
        "held_out_count": len(held_out.samples) if held_out else 0,
    }


def _rank_errors(labeled: LabeledPredictions) -> list[tuple[Sample, Prediction]]:
    """Return the misclassified samples: first those marked ok, since a user would act on them, then by confidence."""
    order = np.lexsort((-labeled.confidence, ~labeled.is_ok))
    return [(labeled.samples[index], labeled.predictions[index]) for index in order[~labeled.is_correct[order]]]
