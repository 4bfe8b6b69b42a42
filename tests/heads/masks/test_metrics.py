from pathlib import Path

import numpy as np
import pytest

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.masks.metrics import MaskScore, compute_concordance, compute_segmentation_metrics
from plantkeras.predictions import Prediction


def create_score(expected, actual, percent):
    prediction, sample = Prediction(status="ok", percent_diseased=percent), Sample(path=Path("a.jpg"), label="")
    return MaskScore.from_masks(sample, prediction, np.uint8([expected]), np.uint8([actual]))


def test_metrics_pool_pixels_and_count_lesions_as_leaf():
    scores = [create_score([0, 1, 1, 2, 2], [1, 1, 1, 1, 2], 20), create_score([0, 1, 1, 1, 1], [0, 2, 1, 1, 1], 25)]
    metrics = compute_segmentation_metrics(scores)
    assert (metrics["lesion_iou"], metrics["leaf_iou"]) == (1 / 3, 8 / 9)
    assert (metrics["mean_absolute_error"], metrics["bias"], metrics["too_few"]) == (27.5, -2.5, True)


def test_concordance_penalizes_offset_that_correlation_ignores():
    assert compute_concordance([1, 2, 3], [1, 2, 3]) == pytest.approx(1)
    assert compute_concordance([2, 3, 4], [1, 2, 3]) == pytest.approx(4 / 7)


def test_undefined_metrics_are_none():
    metrics = compute_segmentation_metrics([create_score([0, 1], [0, 1], 0)])
    assert (metrics["lesion_iou"], metrics["concordance"], metrics["leaf_iou"]) == (None, None, 1)
