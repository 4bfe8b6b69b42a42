"""One label for each image: softmax cross-entropy and temperature scaling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import encode_labels
from plantkeras.predictions import Prediction
from plantkeras.tasks.base import Targets, Task
from plantkeras.utils.arrays import Indices

if TYPE_CHECKING:
    from plantkeras.heads.calibration.scaling import Scaling
    from plantkeras.layers import Verdict


@dataclass(frozen=True)
class MulticlassTask(Task):
    """Targets are one-hot."""

    scaling_changes_labels = False

    @property
    def neutral_target(self) -> float:
        return 1 / self.logit_count

    def encode_targets(self, samples: Sequence[Sample]) -> Targets:
        labels = encode_labels([sample.label for sample in samples], self.classes)
        return np.eye(self.logit_count, dtype=np.float32)[labels]

    def encode_strata(self, targets: Targets) -> Indices:
        return np.asarray(targets.argmax(axis=1))

    def compute_sample_weights(self, targets: Targets, *, balance: bool) -> NDArray[np.float32]:
        from sklearn.utils.class_weight import compute_sample_weight

        weights = compute_sample_weight("balanced" if balance else None, self.encode_strata(targets))
        return np.asarray(weights, np.float32)

    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        from keras import ops

        is_correct = ops.equal(ops.argmax(logits, axis=-1), ops.argmax(targets, axis=-1))
        smoothed = targets * (1 - label_smoothing) + label_smoothing * self.neutral_target
        return -ops.sum(smoothed * ops.log_softmax(logits), axis=-1), ops.cast(is_correct, "float32")

    def fit_scaling(self, logits: NDArray[np.floating], targets: Targets, group_count: int) -> Scaling:
        from plantkeras.heads.calibration.scaling import fit_temperature

        return fit_temperature(logits, targets, group_count)

    def assign_scaling(
        self, verdict: Verdict, logits: NDArray[np.floating], targets: Targets, group_count: int
    ) -> None:
        verdict.temperature.assign(1 / self.fit_scaling(logits, targets, group_count).scale[0])

    def select_scaling_rows(self, is_target: NDArray[np.bool]) -> Indices:
        """Return the target rows alone, which suffice for one temperature."""
        return np.flatnonzero(is_target)

    def list_explained_scores(self, prediction: Prediction) -> dict[str, NDArray[np.float32]]:
        """Return the predicted class's logit less the mean logit, since softmax ignores a shift. It has no name."""
        return {"": (np.equal(self.classes, prediction.label or "") - self.neutral_target).astype(np.float32)}
