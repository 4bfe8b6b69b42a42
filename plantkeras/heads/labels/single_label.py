"""One label for each image: softmax cross-entropy and temperature scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.base import Annotations, Tensors
from plantkeras.heads.labeled_predictions import encode_labels
from plantkeras.heads.labels.classifier import ClassifierHead
from plantkeras.predictions import Prediction
from plantkeras.utils.arrays import Floats, Indices

if TYPE_CHECKING:
    from plantkeras.heads.calibration.scaling import Scaling
    from plantkeras.layers import Verdict


@dataclass(frozen=True)
class SingleLabelHead(ClassifierHead):
    """Targets are one-hot. Its one weight is the `temperature` that every `Verdict` stores."""

    logit_growth_exponent = 0.28  # By 6% from four folds to all five.
    scaling_changes_decisions = False

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> Self | None:
        manifest = annotations.manifest
        is_other_task = manifest.is_multilabel or manifest.has_only_grades
        return cls(tuple(manifest.classes)) if manifest.classes and not is_other_task else None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self | None:
        return cls(tuple(metadata["classes"])) if metadata.get("task", "multiclass") == "multiclass" else None

    @property
    def neutral_target(self) -> float:
        return 1 / self.logit_count

    def encode_targets(self, samples: Sequence[Sample]) -> Floats:
        labels = encode_labels([sample.label for sample in samples], self.names)
        return np.eye(self.logit_count, dtype=np.float32)[labels]

    def encode_strata(self, targets: Floats) -> Indices:
        return np.asarray(targets.argmax(axis=1))

    def compute_sample_weights(self, targets: Floats, *, balance: bool) -> Floats:
        from sklearn.utils.class_weight import compute_sample_weight

        weights = compute_sample_weight("balanced" if balance else None, self.encode_strata(targets))
        return np.asarray(weights, np.float32)

    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        from keras import ops

        is_correct = ops.equal(ops.argmax(logits, axis=-1), ops.argmax(targets, axis=-1))
        smoothed = targets * (1 - label_smoothing) + label_smoothing * self.neutral_target
        return -ops.sum(smoothed * ops.log_softmax(logits), axis=-1), ops.cast(is_correct, "float32")

    def fit_scaling(self, logits: Floats, targets: Floats, group_count: int) -> Scaling:
        from plantkeras.heads.calibration.scaling import fit_temperature

        return fit_temperature(logits, targets, group_count)

    @property
    def output_weights(self) -> dict[str, Floats]:
        return {}

    def calibrate_outputs(self, verdict: Verdict, logits: Floats, targets: Floats, group_count: int) -> None:
        verdict.temperature.assign(1 / self.fit_scaling(logits, targets, group_count).scale[0])

    def compute_outputs(self, verdict: Verdict, logits: Any) -> Tensors:
        from keras import ops

        return {"probabilities": ops.softmax(logits / verdict.temperature)}

    def list_explained_scores(self, prediction: Prediction) -> dict[str, Floats]:
        """Return the predicted class's logit less the mean logit, since softmax ignores a shift. It has no name."""
        return {"": (np.equal(self.names, prediction.label or "") - self.neutral_target).astype(np.float32)}
