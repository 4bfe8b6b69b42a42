"""label_issues.csv: images ranked by how likely their label is wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plantkeras.heads.labeled_predictions import LabeledPredictions, write_sample_columns


def write_label_issues(path: Path, predictions: LabeledPredictions) -> None:
    """Write a row for each of `predictions`, which must come from heads that were not fitted on their samples.

    The score is the probability that the model gives to anything but the label.
    """
    order = np.argsort(predictions.label_probabilities, kind="stable")
    samples = [predictions.samples[index] for index in order]
    columns: dict[str, Sequence[object]] = {
        "path": [sample.path for sample in samples],
        "label": [sample.label for sample in samples],
        "suggested_label": [predictions.predictions[index].label for index in order],
        "score": (1 - predictions.label_probabilities[order]).round(6).tolist(),
    }
    write_sample_columns(path, samples, columns)
