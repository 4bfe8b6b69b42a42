"""Synthetic predictions, for testing metrics and reports without a model."""

from pathlib import Path

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.heads import restore_heads
from plantkeras.heads.base import HeadResults
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.masks.metrics import MaskScore, Overlap, compute_segmentation_metrics
from plantkeras.heads.masks.scoring import MaskScores, OverlayPair
from plantkeras.reports.html_pages import encode_sample_thumbnail
from plantkeras.reports.run_report import Report


def make_heads(classes, task="multiclass", grades=()):
    return restore_heads({"classes": list(classes), "task": task, "grades": list(grades), "bounds_confidence": True})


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
    heads = make_heads(classes)
    predictions = [heads.decode_outputs({"probabilities": p, "status": s}) for p, s in outputs]
    return LabeledPredictions(samples, list(classes), predictions)


def make_label_report(test, title, findings, other_metrics=(), **fields):
    """Return the `Report` of the predictions `test`, whose metrics.json also has `other_metrics`."""
    head = make_heads(test.classes).first
    results = HeadResults(head, head.compute_metrics(test), test)
    return Report(title, [results], {"test": results.metrics, **dict(other_metrics)}, findings, **fields)


def make_mask_report(paths, findings):
    """Return the `Report` of masks alone for the images at `paths`, whose error grows with their index."""
    scores = [
        MaskScore(Sample(path=path, label=""), "ok", 2.5 * index, 2.25 * index, Overlap(97, 100), Overlap(7, 9))
        for index, path in enumerate(paths)
    ]
    worst = [OverlayPair(score, *[encode_sample_thumbnail(score.sample)] * 2) for score in scores[-2:]]
    statuses = {"ok": 1, "uncertain": 0, "unfamiliar": 0}
    metrics = {"count": len(scores), "statuses": statuses, "segmentation": compute_segmentation_metrics(scores)}
    results = HeadResults(make_heads([], "segmentation").first, metrics, MaskScores(scores, worst))
    return Report("masks", [results], {"test": metrics}, findings)
