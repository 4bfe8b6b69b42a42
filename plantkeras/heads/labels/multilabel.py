"""Any number of labels for each image: a sigmoid, a Platt scaling and a threshold for each label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.base import Annotations, ModelOutputs, Tensors
from plantkeras.heads.labeled_predictions import encode_label_sets
from plantkeras.heads.labels.classifier import MAX_LISTED_CLASSES, ClassifierHead
from plantkeras.heads.labels.thresholds import DEFAULT_THRESHOLD, select_label_thresholds
from plantkeras.predictions import LABEL_SEPARATOR, NO_LABELS, Prediction, format_labels
from plantkeras.reports.text import format_percent
from plantkeras.utils.arrays import Floats, Indices

if TYPE_CHECKING:
    from plantkeras.layers import Verdict
    from plantkeras.sources import SourceOptions

CONFIDENCE_TOLERANCE = 0.01
"""Label smoothing keeps a clear label's probability short of 1. An exact bound would then prevent `ok` at 1% errors."""


@dataclass(frozen=True)
class MultilabelHead(ClassifierHead):
    """A target is 1 for each label that the sample has. Thresholds, not weights, allow for rare labels.

    It adds the outputs `labels`, int32 0 or 1 for each class, and `confidence`: the probability that every label is
    decided correctly. That is their product, with a Platt scaling of its own because labels are not independent.

    Attributes:
        bounds_confidence: Whether the confidence exceeds the probability of the least certain decision by at most
            `CONFIDENCE_TOLERANCE`. False in stored models whose threshold was set without that bound.
        thresholds: In a stored model, the probability from which each label is predicted.
    """

    bounds_confidence: bool = field(default=True, compare=False)
    thresholds: Mapping[str, float] = field(default_factory=dict, compare=False)

    accuracy_title = "Exact match"

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> Self | None:
        manifest = annotations.manifest
        return cls(tuple(manifest.classes)) if manifest.classes and manifest.is_multilabel else None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self | None:
        if metadata.get("task") != "multilabel":
            return None
        thresholds = dict(zip(metadata["classes"], metadata.get("thresholds", ()), strict=False))
        return cls(tuple(metadata["classes"]), metadata.get("bounds_confidence", False), thresholds)

    @property
    def metadata(self) -> dict[str, Any]:
        return super().metadata | {"task": "multilabel", "bounds_confidence": self.bounds_confidence}

    @property
    def stratum_count(self) -> int:
        return self.logit_count + 1

    def encode_targets(self, samples: Sequence[Sample]) -> Floats:
        return encode_label_sets(samples, self.names).astype(np.float32)

    def encode_strata(self, targets: Floats) -> Indices:
        """Return each sample's rarest label, or the number of labels if it has none."""
        rarest = (targets / targets.sum(axis=0).clip(1)).argmax(axis=1)
        return np.where(targets.any(axis=1), rarest, self.logit_count)

    @property
    def output_weights(self) -> dict[str, Floats]:
        thresholds = np.full(self.logit_count, DEFAULT_THRESHOLD)
        confidence_weights = {"confidence_scale": np.ones(()), "confidence_bias": np.zeros(())}
        return super().output_weights | {"thresholds": thresholds} | confidence_weights

    def calibrate_outputs(self, verdict: Verdict, logits: Floats, targets: Floats, group_count: int) -> None:
        super().calibrate_outputs(verdict, logits, targets, group_count)
        probabilities = np.asarray(self.compute_outputs(verdict, logits)["probabilities"])
        verdict.thresholds.assign(select_label_thresholds(probabilities, targets))
        is_predicted, _, log_odds = map(np.asarray, _decide_labels(probabilities, verdict.thresholds))
        is_correct = np.all(is_predicted == targets, axis=1, keepdims=True).astype(np.float32)
        scaling = self.fit_scaling(log_odds[:, np.newaxis], is_correct, group_count)
        verdict.confidence_scale.assign(scaling.scale[0])
        verdict.confidence_bias.assign(scaling.bias[0])

    def compute_outputs(self, verdict: Verdict, logits: Any) -> Tensors:
        from keras import ops

        probabilities = ops.sigmoid(self.scale_logits(verdict, logits))
        is_predicted, certainties, log_odds = _decide_labels(probabilities, verdict.thresholds)
        confidence = ops.sigmoid(log_odds * verdict.confidence_scale + verdict.confidence_bias)
        if self.bounds_confidence:
            confidence = ops.minimum(confidence, ops.min(certainties, axis=-1) + CONFIDENCE_TOLERANCE)
        return {"probabilities": probabilities, "labels": ops.cast(is_predicted, "int32"), "confidence": confidence}

    def get_calibrated_metadata(self, verdict: Verdict) -> dict[str, Any]:
        return {"thresholds": verdict.thresholds.numpy().tolist()}

    def name_outputs(self, outputs: Tensors) -> Tensors:
        import tensorflow as tf

        names = [(LABEL_SEPARATOR + name).encode(errors="replace") for name in self.names]
        text = tf.strings.reduce_join(tf.where(outputs["labels"] > 0, names, b""), axis=1)
        # Each label has a separator before it, and the first is removed.
        padded = tf.where(tf.equal(text, ""), LABEL_SEPARATOR + NO_LABELS, text)
        return {"label": tf.strings.substr(padded, len(LABEL_SEPARATOR), -1), "confidence": outputs["confidence"]}

    def decode_outputs(self, outputs: ModelOutputs) -> dict[str, Any]:
        labels = list(compress(self.names, outputs["labels"]))
        fields = {"label": format_labels(labels), "labels": labels, "confidence": float(outputs["confidence"])}
        return super().decode_outputs(outputs) | fields

    def list_explained_scores(self, prediction: Prediction) -> dict[str, Floats]:
        """Return the logit of each predicted label."""
        return {label: np.equal(self.names, label).astype(np.float32) for label in prediction.labels or ()}

    def adapt_options(self, options: SourceOptions) -> SourceOptions:
        return super().adapt_options(replace(options, task=options.task or "multilabel"))

    def match_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        label_sets = (tuple(sorted(map(self.find_class, sample.class_names))) for sample in samples)
        return [
            replace(sample, label=format_labels(labels) if all(labels) else "", labels=labels)
            for sample, labels in zip(samples, label_sets, strict=True)
        ]

    def format_metrics(self, metrics: Metrics) -> list[str]:
        return super().format_metrics(metrics) + [
            f"  {name}: " + ", ".join(f"{key} {format_percent(each[key])}" for key in ("sensitivity", "specificity"))
            for name, each in list(metrics["classes"].items())[:MAX_LISTED_CLASSES]
        ]


def _decide_labels(probabilities: Any, thresholds: Any) -> tuple[Any, Any, Any]:
    """Return whether each label is predicted, the probability of that decision, and the log odds of all of them."""
    from keras import ops

    is_predicted = ops.greater_equal(probabilities, thresholds)
    certainties = ops.where(is_predicted, probabilities, 1 - probabilities)
    log_product = ops.sum(ops.log(certainties), axis=-1)
    return is_predicted, certainties, log_product - ops.log(ops.maximum(1 - ops.exp(log_product), 1e-6))
