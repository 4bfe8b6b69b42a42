"""What every head that gives a model its `label` shares: class names, classification metrics and their report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import MIN_GROUPS, Metrics
from plantkeras.heads.base import HeadResults, ModelOutputs
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.label_issues import write_label_issues
from plantkeras.heads.labels.metrics import compute_metrics
from plantkeras.heads.labels.small_sources import list_small_source_limits
from plantkeras.heads.logit_head import LogitHead
from plantkeras.predictions import Prediction
from plantkeras.reports.text import format_accuracy, format_estimate, format_percent
from plantkeras.runs import Run

if TYPE_CHECKING:
    from plantkeras.reports.comparison import ComparisonTable
    from plantkeras.sources import SourceOptions

MAX_LISTED_CLASSES = 8


@dataclass(frozen=True)
class ClassifierHead(LogitHead):
    """A head with a probability for each of `names`, and by default the most probable as its label."""

    names: tuple[str, ...]

    name, noun = "label", "labels"
    templates: ClassVar[tuple[str, ...]] = ("labels/sections.html",)
    accuracy_title = "Accuracy"
    list_small_source_limits = staticmethod(list_small_source_limits)

    @property
    def metadata(self) -> dict[str, Any]:
        return {"classes": self.classes}

    @cached_property
    def classes(self) -> list[str]:
        return list(self.names)

    @property
    def logit_count(self) -> int:
        return len(self.names)

    @property
    def stratum_count(self) -> int:
        return len(self.names)

    @cached_property
    def _names_by_casefold(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.names}

    def find_class(self, name: str) -> str:
        """Return the one of `classes` that equals `name` apart from case, or "" if there is none."""
        return self._names_by_casefold.get(name.casefold(), "")

    def decode_outputs(self, outputs: ModelOutputs) -> dict[str, Any]:
        probabilities = dict(zip(self.names, outputs["probabilities"].tolist(), strict=True))
        label = max(probabilities, key=probabilities.__getitem__)
        return {"label": label, "confidence": probabilities[label], "probabilities": probabilities}

    def match_predictions(self, expected: Prediction, actual: Prediction) -> bool:
        return expected.label == actual.label

    def adapt_options(self, options: SourceOptions) -> SourceOptions:
        from plantkeras.sources.tables.row_labels import is_healthy_label

        return replace(
            options,
            task=options.task or "multiclass",
            keep_class_ids=options.keep_class_ids or any(map(str.isdecimal, self.names)),
            keep_healthy=options.keep_healthy or any(map(is_healthy_label, self.names)),
        )

    def match_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        """A sample that the head cannot score gets no `label`."""
        return [
            replace(each, label=self.find_class(*each.class_names) if len(each.class_names) == 1 else "", labels=None)
            for each in samples
        ]

    def compute_metrics(self, predictions: LabeledPredictions) -> Metrics:
        return compute_metrics(predictions)

    def write_results(self, details: LabeledPredictions, files: Run, held_out: LabeledPredictions | None) -> None:
        details.write_predictions(files.predictions_file)
        if held_out:
            write_label_issues(files.label_issues_file, LabeledPredictions.concatenate([held_out, details]))

    def build_section(self, results: HeadResults, held_out: LabeledPredictions | None) -> dict[str, Any]:
        from plantkeras.heads.labels.report import build_label_section

        return build_label_section(results.details, results.metrics, held_out)

    def is_scored(self, metrics: Metrics) -> bool:
        return "accuracy" in metrics

    def format_metrics(self, metrics: Metrics) -> list[str]:
        return [
            f"{self.accuracy_title} {format_accuracy(metrics)}",
            f"Macro F1 {format_estimate(metrics, 'macro_f1')}.",
        ]

    def format_subset_metrics(self, metrics: Metrics) -> list[str]:
        return []

    def format_notes(self, metrics: Metrics) -> list[str]:
        ok_accuracy = metrics["ok_accuracy"]
        return [
            ""
            if ok_accuracy is None
            else f"Of the ok predictions, {format_percent(ok_accuracy)} have the correct label.",
            self.explain_abstentions(metrics["statuses"]),
            *(f"From {name}: accuracy {format_accuracy(each)}" for name, each in metrics.get("sources", {}).items()),
            self.describe_small_classes(metrics),
        ]

    @staticmethod
    def explain_abstentions(statuses: Mapping[str, float]) -> str:
        """Return why most predictions are not `ok`, and the recipe key that decides it; or "" if most are."""
        if statuses["ok"] >= 0.5:
            return ""
        if statuses["unfamiliar"] > statuses["uncertain"]:
            return (
                "Most images are unlike the training images (familiar_share). "
                "Add images like these to the training set."
            )
        return "Few predictions are confident enough for max_error. Train on more images, or with a higher max_error."

    @staticmethod
    def describe_small_classes(metrics: Metrics) -> str:
        """Return a sentence that names the classes in `metrics` with fewer than `MIN_GROUPS` groups, or ""."""
        names = [name for name, each in metrics["classes"].items() if each["too_few"]]
        more = f" and {len(names) - MAX_LISTED_CLASSES} more" if len(names) > MAX_LISTED_CLASSES else ""
        listed = ", ".join(names[:MAX_LISTED_CLASSES]) + more
        return f"Too few test images to judge (under {MIN_GROUPS} independent ones): {listed}." if names else ""

    @classmethod
    def compare_runs(cls, runs: Mapping[str, Run], split: str) -> ComparisonTable | None:
        from plantkeras.heads.labels.comparison import compare_labels

        return compare_labels(runs, split)
