"""Predictions paired with their labeled samples, and the arrays that metrics are computed from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Sample, format_box
from plantkeras.predictions import Prediction
from plantkeras.utils.csv_io import write_csv


def encode_labels(labels: Sequence[str | None], classes: Sequence[str]) -> NDArray[np.int64]:
    """Return the index in `classes` of each label, shape (n,)."""
    indices: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    return np.array([indices[label] for label in labels], np.int64)


def encode_label_sets(records: Sequence[Sample | Prediction], classes: Sequence[str]) -> NDArray[np.bool]:
    """Return whether each record has each of `classes`, in `labels` or else as its `label`: shape (n, classes)."""
    indices: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    result = np.zeros((len(records), len(classes)), bool)
    for row, record in zip(result, records, strict=True):
        row[[indices[name] for name in ([record.label] if record.labels is None else record.labels)]] = True
    return result


@dataclass(frozen=True, eq=False)
class LabeledPredictions:
    """A prediction for each of n samples. Every property is an array of n rows, unless it says otherwise."""

    samples: Sequence[Sample]
    classes: list[str]
    predictions: Sequence[Prediction]

    @classmethod
    def concatenate(cls, parts: Sequence[LabeledPredictions]) -> LabeledPredictions:
        """Return the predictions of `parts`, which have the same classes, in turn."""
        samples = [sample for part in parts for sample in part.samples]
        return cls(samples, parts[0].classes, [prediction for part in parts for prediction in part.predictions])

    @property
    def is_multilabel(self) -> bool:
        """Whether the predictions are lists of labels. `labels` and `predicted` are then undefined."""
        return any(prediction.labels is not None for prediction in self.predictions[:1])

    @cached_property
    def has_label(self) -> NDArray[np.bool]:
        """Whether each sample has each class."""
        return encode_label_sets(self.samples, self.classes)

    @cached_property
    def is_predicted(self) -> NDArray[np.bool]:
        """Whether each class is predicted for each sample."""
        return encode_label_sets(self.predictions, self.classes)

    @cached_property
    def label_probabilities(self) -> NDArray[np.float64]:
        """The probability that the model gives to each sample's own label, or to its whole list of labels."""
        probabilities = np.array([list(prediction.probabilities.values()) for prediction in self.predictions])
        return np.where(self.has_label, probabilities, 1 - probabilities if self.is_multilabel else 1).prod(axis=1)

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """The true class indices."""
        return encode_labels([sample.label for sample in self.samples], self.classes)

    @cached_property
    def predicted(self) -> NDArray[np.int64]:
        """The predicted class indices."""
        return encode_labels([prediction.label for prediction in self.predictions], self.classes)

    @cached_property
    def confidence(self) -> NDArray[np.float64]:
        return np.array([prediction.confidence for prediction in self.predictions], np.float64)

    @cached_property
    def status(self) -> NDArray[np.str_]:
        return np.array([prediction.status for prediction in self.predictions], str)

    @cached_property
    def is_correct(self) -> NDArray[np.bool]:
        pairs = zip(self.samples, self.predictions, strict=True)
        return np.array([sample.label == prediction.label for sample, prediction in pairs], bool)

    @cached_property
    def is_ok(self) -> NDArray[np.bool]:
        return np.equal(self.status, "ok")

    def select(self, mask: Sequence[bool] | NDArray[np.bool]) -> LabeledPredictions:
        """Return the subset where `mask` is true."""
        samples, predictions = list(compress(self.samples, mask)), list(compress(self.predictions, mask))
        return LabeledPredictions(samples, self.classes, predictions)

    def write_predictions(self, path: Path, **extra_columns: Sequence[object]) -> None:
        """Write predictions.csv, with `extra_columns`. Grades add `severity` and `predicted_severity`."""
        columns: dict[str, Sequence[object]] = {
            "path": [sample.path for sample in self.samples],
            "label": [sample.label for sample in self.samples],
            "predicted": [prediction.label for prediction in self.predictions],
            "confidence": [round(prediction.confidence or 0, 6) for prediction in self.predictions],
            "status": [prediction.status for prediction in self.predictions],
            **extra_columns,
        }
        if any(grades := [prediction.severity for prediction in self.predictions]):
            columns |= {"severity": [sample.severity for sample in self.samples], "predicted_severity": grades}
        write_sample_columns(path, self.samples, columns)


def write_sample_columns(path: Path, samples: Sequence[Sample], columns: dict[str, Sequence[object]]) -> None:
    """Write `columns`, which have a row for each of `samples`, and then the column `box` if the samples are crops."""
    if any(boxes := [format_box(sample.box) for sample in samples]):
        columns = columns | {"box": boxes}
    write_csv(path, list(columns), zip(*columns.values(), strict=True))
