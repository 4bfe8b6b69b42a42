"""Any number of labels for each image: a sigmoid, a calibration and a threshold for each label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import encode_label_sets
from plantkeras.predictions import Prediction, format_labels
from plantkeras.tasks.base import ModelOutputs, Targets, Task
from plantkeras.tasks.binary_loss import compute_binary_loss
from plantkeras.utils.arrays import Indices

if TYPE_CHECKING:
    from plantkeras.heads.calibration.scaling import Scaling
    from plantkeras.layers import Verdict


@dataclass(frozen=True)
class MultilabelTask(Task):
    """A target is 1 for each label that the sample has. Thresholds, not weights, allow for rare labels."""

    @property
    def metadata(self) -> dict[str, Any]:
        return super().metadata | {"task": "multilabel"}

    def match_labels(self, samples: Sequence[Sample]) -> list[Sample]:
        label_sets = (tuple(sorted(map(self.find_class, sample.class_names))) for sample in samples)
        return [
            replace(sample, label=format_labels(labels) if all(labels) else "", labels=labels)
            for sample, labels in zip(samples, label_sets, strict=True)
        ]

    def encode_targets(self, samples: Sequence[Sample]) -> Targets:
        return encode_label_sets(samples, self.classes).astype(np.float32)

    def encode_strata(self, targets: Targets) -> Indices:
        """Return each sample's rarest label, or the number of labels if it has none."""
        rarest = (targets / targets.sum(axis=0).clip(1)).argmax(axis=1)
        return np.where(targets.any(axis=1), rarest, self.logit_count)

    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        return compute_binary_loss(targets, logits, label_smoothing)

    def fit_scaling(self, logits: NDArray[np.floating], targets: Targets, group_count: int) -> Scaling:
        from plantkeras.heads.calibration.scaling import compute_bernoulli_moments, fit_vector_scaling

        return fit_vector_scaling(logits, targets, group_count, compute_bernoulli_moments)

    def assign_scaling(
        self, verdict: Verdict, logits: NDArray[np.floating], targets: Targets, group_count: int
    ) -> None:
        from scipy.special import expit

        from plantkeras.heads.labels.thresholds import select_label_thresholds

        scaling = self.fit_scaling(logits, targets, group_count)
        verdict.logit_scale.assign(scaling.scale)
        verdict.logit_bias.assign(scaling.bias)
        verdict.thresholds.assign(select_label_thresholds(expit(scaling.apply(logits)), targets))
        _, is_predicted, log_odds = map(np.asarray, verdict.decide_labels(logits))
        is_correct = np.all(is_predicted == targets, axis=1, keepdims=True).astype(np.float32)
        scaling = self.fit_scaling(log_odds[:, np.newaxis], is_correct, group_count)
        verdict.confidence_scale.assign(scaling.scale[0])
        verdict.confidence_bias.assign(scaling.bias[0])

    def decode_outputs(self, outputs: ModelOutputs) -> Prediction:
        labels = list(compress(self.classes, outputs["labels"]))
        confidence = float(outputs["confidence"])
        return replace(
            super().decode_outputs(outputs), label=format_labels(labels), labels=labels, confidence=confidence
        )

    def list_explained_scores(self, prediction: Prediction) -> dict[str, NDArray[np.float32]]:
        """Return the logit of each predicted label."""
        return {label: np.equal(self.classes, label).astype(np.float32) for label in prediction.labels or ()}
