"""Ordered severity grades: a logit for each boundary between two grades, alone or beside disease labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.grades import find_equal_grade
from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.heads.grades.metrics import compute_severity_metrics
from plantkeras.predictions import Prediction
from plantkeras.tasks.base import MISSING, ModelOutputs, Targets, Task
from plantkeras.tasks.binary_loss import compute_binary_loss
from plantkeras.utils.arrays import Indices

if TYPE_CHECKING:
    from plantkeras.heads.calibration.scaling import Scaling
    from plantkeras.layers import Verdict


@dataclass(frozen=True)
class SeverityTask(Task):
    """`classes` are the grades, from the lowest. Target k is 1 if the sample's grade is above grade k."""

    @property
    def metadata(self) -> dict[str, Any]:
        return super().metadata | {"task": "severity", "grades": self.classes}

    @property
    def logit_count(self) -> int:
        return len(self.classes) - 1

    def find_class(self, name: str) -> str:
        """Return the grade that `name` spells, as `5` and `5.0` spell `5%`, or "" if there is none."""
        return super().find_class(name) or find_equal_grade(name, self.classes)

    def match_labels(self, samples: Sequence[Sample]) -> list[Sample]:
        """Match the grades of `samples`, or their labels if they have no grades."""
        if any(sample.severity and not sample.excluded for sample in samples):
            samples = [replace(sample, label=sample.severity, labels=None) for sample in samples]
        return [replace(sample, severity=sample.label) for sample in super().match_labels(samples)]

    def encode_targets(self, samples: Sequence[Sample]) -> Targets:
        rows = dict(zip(self.classes, np.tri(len(self.classes), self.logit_count, -1), strict=True))
        rows[""] = np.full(self.logit_count, MISSING)
        return np.array([rows[sample.severity] for sample in samples], np.float32)

    def encode_strata(self, targets: Targets) -> Indices:
        return np.asarray(np.count_nonzero(targets > 0, axis=1))

    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        return compute_binary_loss(targets, logits, label_smoothing)

    def fit_scaling(self, logits: NDArray[np.floating], targets: Targets, group_count: int) -> Scaling:
        from plantkeras.heads.calibration.scaling import compute_adjacent_grade_moments, fit_vector_scaling

        is_known = targets[:, 0] != MISSING
        group_count = min(group_count, int(is_known.sum()))
        return fit_vector_scaling(logits[is_known], targets[is_known], group_count, compute_adjacent_grade_moments)

    def assign_scaling(
        self, verdict: Verdict, logits: NDArray[np.floating], targets: Targets, group_count: int
    ) -> None:
        scaling = self.fit_scaling(logits, targets, group_count)
        verdict.grade_scale.assign(scaling.scale)
        verdict.grade_bias.assign(scaling.bias)

    def decode_outputs(self, outputs: ModelOutputs) -> Prediction:
        return self.add_grade(super().decode_outputs(outputs), outputs)

    def add_grade(self, prediction: Prediction, outputs: ModelOutputs) -> Prediction:
        """Return `prediction` with the most probable grade in `outputs`."""
        probabilities = dict(zip(self.classes, outputs["severity_probabilities"].tolist(), strict=True))
        grade = max(probabilities, key=probabilities.__getitem__)
        return replace(prediction, severity=grade, severity_probabilities=probabilities)

    def list_explained_scores(self, prediction: Prediction) -> dict[str, NDArray[np.float32]]:
        """Return the sum of the logits, which grows with the grade, and so cannot explain the lowest."""
        return {} if prediction.severity == self.classes[0] else {"severity": np.ones(self.logit_count, np.float32)}

    def compute_metrics(self, predictions: LabeledPredictions) -> dict[str, Any]:
        return super().compute_metrics(predictions) | compute_severity_metrics(predictions, self.classes)


@dataclass(frozen=True)
class GradedTask(Task):
    """The logits of `diagnosis`, which determine the label and the status, followed by those of `severity`."""

    diagnosis: Task
    severity: SeverityTask

    @property
    def metadata(self) -> dict[str, Any]:
        return self.diagnosis.metadata | {"grades": self.severity.classes}

    @property
    def logit_count(self) -> int:
        return self.diagnosis.logit_count + self.severity.logit_count

    @property
    def subtasks(self) -> list[tuple[Task, slice]]:
        return [*self.diagnosis.subtasks, (self.severity, slice(self.diagnosis.logit_count, self.logit_count))]

    def match_labels(self, samples: Sequence[Sample]) -> list[Sample]:
        samples = self.diagnosis.match_labels(samples)
        return [replace(each, severity=self.severity.find_class(each.severity) or each.severity) for each in samples]

    def encode_targets(self, samples: Sequence[Sample]) -> Targets:
        return np.hstack([task.encode_targets(samples) for task, _ in self.subtasks])

    def encode_strata(self, targets: Targets) -> Indices:
        return self.diagnosis.encode_strata(targets[:, : self.diagnosis.logit_count])

    def compute_sample_weights(self, targets: Targets, *, balance: bool) -> NDArray[np.float32]:
        return self.diagnosis.compute_sample_weights(targets[:, : self.diagnosis.logit_count], balance=balance)

    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        (loss, is_correct), (grade_loss, _) = (
            task.compute_loss(targets[..., columns], logits[..., columns], label_smoothing)
            for task, columns in self.subtasks
        )
        return loss + grade_loss, is_correct

    def fit_scaling(self, logits: NDArray[np.floating], targets: Targets, group_count: int) -> Scaling:
        from plantkeras.heads.calibration.scaling import Scaling

        parts = (task.fit_scaling(logits[:, part], targets[:, part], group_count) for task, part in self.subtasks)
        scales, biases, losses = zip(*parts, strict=True)
        return Scaling(np.concatenate(scales), np.concatenate(biases), sum(losses))

    def assign_scaling(
        self, verdict: Verdict, logits: NDArray[np.floating], targets: Targets, group_count: int
    ) -> None:
        for task, columns in self.subtasks:
            task.assign_scaling(verdict, logits[:, columns], targets[:, columns], group_count)

    def decode_outputs(self, outputs: ModelOutputs) -> Prediction:
        return self.severity.add_grade(self.diagnosis.decode_outputs(outputs), outputs)

    def list_explained_scores(self, prediction: Prediction) -> dict[str, NDArray[np.float32]]:
        return {
            name: np.pad(weights, (columns.start, self.logit_count - columns.stop))
            for task, columns in self.subtasks
            for name, weights in task.list_explained_scores(prediction).items()
        }

    def compute_metrics(self, predictions: LabeledPredictions) -> dict[str, Any]:
        metrics = self.diagnosis.compute_metrics(predictions)
        return metrics | compute_severity_metrics(predictions, self.severity.classes)
