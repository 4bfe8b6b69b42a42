"""A model's results on the labels and masks of a test split, for `train` and `evaluate`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.heads.masks.results import SegmentationResults
from plantkeras.heads.masks.scoring import score_masks
from plantkeras.inference.predictor import Predictor
from plantkeras.inference.scoring import predict_samples


class SplitScores(NamedTuple):
    """`predictions` is None without labels, and `segmentation` without masks. `unreadable` has each reason."""

    predictions: LabeledPredictions | None
    segmentation: SegmentationResults | None
    metrics: dict[str, Any]
    unreadable: list[Sample]


def score_split(predictor: Predictor, samples: Sequence[Sample], masked: Sequence[Sample]) -> SplitScores:
    """Score `predictor` on those of `samples` that have a label, and on the masks of `masked`."""
    labeled = [sample for sample in samples if sample.label and predictor.classes]
    predictions, unreadable = predict_samples(predictor, labeled) if labeled else (None, [])
    metrics = predictor.task.compute_metrics(predictions) if predictions else {}
    if segmentation := score_masks(predictor, masked) if masked else None:
        metrics, paths = segmentation.extend_metrics(metrics), {sample.path for sample in unreadable}
        unreadable += [sample for sample in segmentation.unreadable if sample.path not in paths]
    return SplitScores(predictions, segmentation, metrics, unreadable)
