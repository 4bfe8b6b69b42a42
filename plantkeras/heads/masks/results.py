"""A model's results on the test masks: its metrics, mask_scores.csv, and its section of report.html."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.masks.metrics import MaskScore, compute_iou, compute_segmentation_metrics
from plantkeras.predictions import STATUSES
from plantkeras.reports.findings import Findings
from plantkeras.reports.html_pages import write_page
from plantkeras.reports.paths import PathShortener
from plantkeras.runs import Run
from plantkeras.utils.csv_io import write_csv

COLUMNS = ("path", "true_percent", "percent_diseased", "lesion_iou", "leaf_iou", "status", "group", "sha256")


class OverlayPair(NamedTuple):
    """A scored image with the outlines of its `expected` mask and of the `actual` one, as data URIs."""

    score: MaskScore
    expected: str
    actual: str


@dataclass(frozen=True)
class SegmentationResults:
    """The `scores` of the test samples, overlays of the `worst`, and the `unreadable` samples with their reasons."""

    scores: list[MaskScore]
    worst: list[OverlayPair]
    unreadable: list[Sample]

    def extend_metrics(self, label_metrics: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return a split's `label_metrics` with `segmentation`. Without any, it gets `count` and `statuses` too."""
        statuses = [score.status for score in self.scores]
        counts = {"count": len(statuses), "statuses": {name: statuses.count(name) / len(statuses) for name in STATUSES}}
        return {**(label_metrics or counts), "segmentation": compute_segmentation_metrics(self.scores)}

    def write_scores(self, path: Path) -> None:
        """Write a row with the `COLUMNS` for each score to the CSV file `path`."""

        def list_cells(score: MaskScore) -> list[object]:
            numbers = [
                score.true_percent,
                score.predicted_percent,
                compute_iou([score.lesion]),
                compute_iou([score.leaf]),
            ]
            cells = [number and round(number, 4) for number in numbers]
            return [score.sample.path, *cells, score.status, score.sample.group, score.sample.sha256]

        write_csv(path, COLUMNS, map(list_cells, self.scores))

    @property
    def samples(self) -> list[Sample]:
        return [score.sample for score in self.scores]

    def build_section(self, charts_directory: Path) -> dict[str, Any]:
        """Write the chart to `charts_directory`, and return what segmentation_section.html shows."""
        from plantkeras.reports.run_charts import plot_percent_agreement  # Imports matplotlib, which is slow.

        chart = plot_percent_agreement(self.scores)
        chart.save(charts_directory, "percent_diseased")
        return {"metrics": compute_segmentation_metrics(self.scores), "chart": chart, "worst": self.worst}

    def write_report(self, files: Run, title: str, findings: Findings, skipped: Sequence[dict[str, str]]) -> None:
        """Write the report of a test that has masks and no labels to the directory `files`."""
        write_page(
            files.report_file,
            "segmentation_report.html",
            title=title,
            paths=PathShortener.from_samples(self.samples),
            segmentation=self.build_section(files.charts),
            statuses=self.extend_metrics(None)["statuses"],
            findings=findings,
            skipped=skipped,
        )
