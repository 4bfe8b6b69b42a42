"""Ordered severity grades: a logit for each boundary between two grades, beside disease labels or in their place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from plantkeras.datasets.grades import find_equal_grade
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.base import Annotations, HeadResults, ModelOutputs, Tensors
from plantkeras.heads.grades.metrics import compute_severity_metrics
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.classifier import ClassifierHead
from plantkeras.heads.logit_head import MISSING, LogitHead
from plantkeras.predictions import Prediction
from plantkeras.reports.text import format_estimate, format_interval, format_percent
from plantkeras.runs import Run
from plantkeras.utils.arrays import Floats, Indices
from plantkeras.utils.text import format_count, quote_names

if TYPE_CHECKING:
    from plantkeras.heads.calibration.scaling import Scaling
    from plantkeras.layers import Verdict
    from plantkeras.reports.comparison import ComparisonTable
    from plantkeras.sources import SourceOptions


@dataclass(frozen=True)
class GradeHead(LogitHead):
    """`names` are the grades, from the lowest. Target k is 1 if the sample's grade is above grade k.

    Logit k is the log odds of grade k + 1 against grade k. The head adds the output `severity_probabilities`.
    """

    names: tuple[str, ...]

    name, noun = "severity", "grades"
    templates: ClassVar[tuple[str, ...]] = ("grades/sections.html",)

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> Self | None:
        manifest = annotations.manifest
        return cls(tuple(manifest.grades)) if manifest.grades and not manifest.has_only_grades else None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self | None:
        return cls(tuple(metadata["grades"])) if metadata.get("grades") and metadata.get("task") != "severity" else None

    @property
    def metadata(self) -> dict[str, Any]:
        return {"grades": list(self.names)}

    @property
    def logit_count(self) -> int:
        return len(self.names) - 1

    def find_class(self, name: str) -> str:
        """Return the grade that `name` spells, as `5` and `5.0` spell `5%`, or "" if there is none."""
        equal = (grade for grade in self.names if grade.casefold() == name.casefold())
        return next(equal, "") or find_equal_grade(name, self.names)

    def encode_targets(self, samples: Sequence[Sample]) -> Floats:
        rows = dict(zip(self.names, np.tri(len(self.names), self.logit_count, -1), strict=True))
        rows[""] = np.full(self.logit_count, MISSING)
        return np.array([rows[sample.severity] for sample in samples], np.float32)

    def encode_strata(self, targets: Floats) -> Indices:
        return np.asarray(np.count_nonzero(targets > 0, axis=1))

    def fit_scaling(self, logits: Floats, targets: Floats, group_count: int) -> Scaling:
        from plantkeras.heads.calibration.scaling import compute_adjacent_grade_moments, fit_vector_scaling

        return fit_vector_scaling(logits, targets, group_count, compute_adjacent_grade_moments)

    def compute_outputs(self, verdict: Verdict, logits: Any) -> Tensors:
        from keras import ops

        cumulative_sum = np.tri(len(self.names), self.logit_count, -1, np.float32).T
        return {"severity_probabilities": ops.softmax(ops.matmul(self.scale_logits(verdict, logits), cumulative_sum))}

    def name_outputs(self, outputs: Tensors) -> Tensors:
        import tensorflow as tf

        names = [name.encode(errors="replace") for name in self.names]
        return {"severity": tf.gather(names, tf.argmax(outputs["severity_probabilities"], axis=1))}

    def decode_outputs(self, outputs: ModelOutputs) -> dict[str, Any]:
        probabilities = dict(zip(self.names, outputs["severity_probabilities"].tolist(), strict=True))
        return {"severity": max(probabilities, key=probabilities.__getitem__), "severity_probabilities": probabilities}

    def match_predictions(self, expected: Prediction, actual: Prediction) -> bool:
        return expected.severity == actual.severity

    def list_explained_scores(self, prediction: Prediction) -> dict[str, Floats]:
        """Return the sum of the logits, which grows with the grade, and so cannot explain the lowest."""
        return {} if prediction.severity == self.names[0] else {"severity": np.ones(self.logit_count, np.float32)}

    def match_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        return [replace(each, severity=self.find_class(each.severity) or each.severity) for each in samples]

    def describe_unscored(self, manifest: Manifest, options: SourceOptions) -> str:
        if not (grades := {sample.severity for sample in manifest.included_samples} - {""}):
            return "The severity is not scored, because the source has no grades. Give --severity-column to score it."
        if unknown := sorted(grades - set(self.names)):
            return f"The grades {quote_names(unknown)} are not scored: the model's are {quote_names(self.names)}."
        return ""

    def compute_metrics(self, predictions: LabeledPredictions) -> Metrics:
        return compute_severity_metrics(predictions, list(self.names))

    def build_section(self, results: HeadResults, held_out: LabeledPredictions | None) -> dict[str, Any]:
        from plantkeras.heads.labels.charts import plot_confusion_matrix

        counts = np.array(results.metrics["severity"]["confusion"])
        return {"charts": {"severity_confusion": plot_confusion_matrix(self.names, counts)}}

    def format_metrics(self, metrics: Metrics) -> list[str]:
        severity = metrics["severity"]
        return [
            f"Severity: accuracy {format_estimate(severity, 'accuracy')}, quadratic kappa {severity['kappa']:.2f}, "
            f"mean error {severity['mean_absolute_error']:.2f} grades."
        ]

    def describe_status_limit(self, metrics: Metrics) -> str:
        text, severity = "The status concerns the labels, not the severity grade.", metrics.get("severity", {})
        if not (count := severity.get("ok_count")):  # An early run of format 2 lacks it.
            return text
        error_rate, (low, high) = 1 - severity["ok_accuracy"], severity["ok_accuracy_interval"]
        return (
            f"{text} The grade was incorrect in {round(error_rate * count):,} of "
            f"{format_count(count, 'ok prediction')} on graded test images: "
            f"{format_percent(error_rate)} ({format_interval([1 - high, 1 - low])})."
        )

    @classmethod
    def compare_runs(cls, runs: Mapping[str, Run], split: str) -> ComparisonTable | None:
        from plantkeras.heads.grades.comparison import compare_grades

        return compare_grades(runs, split)


@dataclass(frozen=True)
class GradeLabelHead(GradeHead, ClassifierHead):
    """The head of a source with grades and no labels. The grade is also its label, and decides the status."""

    templates = (*ClassifierHead.templates, *GradeHead.templates)
    build_section = ClassifierHead.build_section
    format_subset_metrics = GradeHead.format_metrics

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> Self | None:
        return cls(tuple(annotations.manifest.grades)) if annotations.manifest.has_only_grades else None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self | None:
        return cls(tuple(metadata["classes"])) if metadata.get("task") == "severity" else None

    @property
    def metadata(self) -> dict[str, Any]:
        return {"classes": self.classes, "task": "severity", **super().metadata}

    def compute_outputs(self, verdict: Verdict, logits: Any) -> Tensors:
        outputs = super().compute_outputs(verdict, logits)
        return outputs | {"probabilities": outputs["severity_probabilities"]}

    def decode_outputs(self, outputs: ModelOutputs) -> dict[str, Any]:
        return ClassifierHead.decode_outputs(self, outputs) | super().decode_outputs(outputs)

    def adapt_options(self, options: SourceOptions) -> SourceOptions:
        return super().adapt_options(replace(options, label_column="none") if options.severity_column else options)

    def match_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        """Match the grades of `samples`, or their labels if they have no grades."""
        if any(sample.severity and not sample.excluded for sample in samples):
            samples = [replace(sample, label=sample.severity, labels=None) for sample in samples]
        return [replace(sample, severity=sample.label) for sample in ClassifierHead.match_samples(self, samples)]

    def compute_metrics(self, predictions: LabeledPredictions) -> Metrics:
        return ClassifierHead.compute_metrics(self, predictions) | super().compute_metrics(predictions)

    def format_metrics(self, metrics: Metrics) -> list[str]:
        return ClassifierHead.format_metrics(self, metrics) + super().format_metrics(metrics)

    def describe_status_limit(self, metrics: Metrics) -> str:
        return ""
