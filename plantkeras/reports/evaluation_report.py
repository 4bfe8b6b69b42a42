"""The result of `evaluate`: a text summary, an HTML report and the result files."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.heads.masks.results import SegmentationResults
from plantkeras.reports.findings import Findings, Independence
from plantkeras.reports.text import format_metrics
from plantkeras.runs import Run
from plantkeras.utils.files import write_json


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of `evaluate`, which prints its main metrics and shows its report in a notebook.

    Attributes:
        title: The name of the model's file or directory.
        predictions: The prediction for each scored sample with a label. None if only masks were scored.
        metrics: The keys of `test` in a run's metrics.json, the `left_out` counts, the `unchecked` sentences of
            `independence` and the `skipped` samples.
        findings: Warnings about the data, including those sentences.
        independence: The comparison of the scored samples with the model's training samples.
        recipe: The recipe of the model's run, if it is known.
        thresholds: The threshold of each label of a multi-label model.
        segmentation: The results on the samples with masks, if there are any.
    """

    title: str
    predictions: LabeledPredictions | None
    metrics: dict[str, Any]
    findings: list[str]
    independence: Independence
    recipe: dict[str, Any] | None
    thresholds: dict[str, float]
    segmentation: SegmentationResults | None = None

    def __repr__(self) -> str:
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in self.metrics["left_out"].items() if count)
        lines = [format_metrics(self.metrics), left_out and f"Left out: {left_out.replace('_', ' ')}."]
        return "\n".join(filter(None, [*lines, *self.independence.unchecked]))

    def save(self, directory: Path) -> Path:
        """Write the metrics, predictions and report to `directory` as in a run, and return the report's path."""
        from plantkeras.reports.run_report import write_report  # Imports matplotlib, which is slow.

        directory.mkdir(parents=True, exist_ok=True)
        files, findings = Run(directory), Findings(self.independence, messages=self.findings)
        write_json(files.metrics_file, {"test": self.metrics})
        if self.segmentation:
            self.segmentation.write_scores(files.mask_scores_file)
        if self.predictions is None:
            assert self.segmentation
            self.segmentation.write_report(files, self.title, findings, self.metrics["skipped"])
            return files.report_file
        self.predictions.write_predictions(files.predictions_file)
        write_report(
            files.report_file,
            files.charts,
            title=self.title,
            test=self.predictions,
            metrics=self.metrics,
            thresholds=self.thresholds,
            recipe=self.recipe,
            findings=findings,
            skipped=self.metrics["skipped"],
            segmentation=self.segmentation,
        )
        return files.report_file

    def _repr_html_(self) -> str:
        from plantkeras.reports.html_pages import wrap_in_iframe

        with TemporaryDirectory() as directory:
            return wrap_in_iframe(self.save(Path(directory)))
