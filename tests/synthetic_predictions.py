"""Synthetic predictions, for testing metrics and reports without a model."""

from pathlib import Path

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.heads.masks.metrics import MaskScore, Overlap
from plantkeras.heads.masks.results import OverlayPair, SegmentationResults
from plantkeras.reports.html_pages import encode_sample_thumbnail
from plantkeras.tasks import create_task


def make_predictions(classes, labels, predicted, *, confidence=0.95, status=0, **columns):
    """Return `LabeledPredictions`. `labels` and `predicted` index `classes`, and `columns` are fields of `Sample`."""
    count = len(labels)
    columns = {"path": [Path(f"/missing/{index}.jpg") for index in range(count)], **columns}
    samples = [
        Sample(label=classes[label], **{name: values[index] for name, values in columns.items()})
        for index, label in enumerate(labels)
    ]
    confidence = np.broadcast_to(confidence, count)[:, None]
    probabilities = np.where(np.eye(len(classes))[list(predicted)], confidence, (1 - confidence) / (len(classes) - 1))
    outputs = zip(probabilities, np.broadcast_to(status, count), strict=True)
    predictions = [create_task(classes).decode_outputs({"probabilities": p, "status": s}) for p, s in outputs]
    return LabeledPredictions(samples, list(classes), predictions)


def make_mask_results(paths):
    """Return `SegmentationResults` for the images at `paths`, whose error grows with their index."""
    scores = [
        MaskScore(Sample(path=path, label=""), "ok", 2.5 * index, 2.25 * index, Overlap(97, 100), Overlap(7, 9))
        for index, path in enumerate(paths)
    ]
    worst = [OverlayPair(score, *[encode_sample_thumbnail(score.sample)] * 2) for score in scores[-2:]]
    return SegmentationResults(scores, worst, [])
