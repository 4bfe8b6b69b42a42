"""report.html: each head's test metrics, charts and errors on one self-contained page."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import Metrics
from plantkeras.reports.findings import Findings
from plantkeras.reports.html_pages import encode_sample_thumbnail, write_page
from plantkeras.reports.paths import PathShortener
from plantkeras.runs import Run
from plantkeras.utils.arrays import Floats
from plantkeras.utils.parallel import map_in_threads

if TYPE_CHECKING:
    from plantkeras.heads.base import HeadResults
    from plantkeras.heads.labeled_predictions import LabeledPredictions

MAX_EXAMPLES = 8


@dataclass(frozen=True)
class Report:
    """The contents of the report of `train` or `evaluate`.

    Attributes:
        title: The page's heading.
        results: Those of each head on the test split.
        metrics: The contents of metrics.json.
        findings: What is known about the data.
        skipped: The `path` and `reason` of each excluded sample.
        recipe: The recipe as config.json stores it, if it is known.
        held_out: Predictions outside the test split.
        history: The loss and accuracy at each epoch.
        filters: The first convolution's kernels, shape (snapshots, height, width, channels, filters).
    """

    title: str
    results: Sequence[HeadResults]
    metrics: Metrics
    findings: Findings
    skipped: Sequence[dict[str, str]] = ()
    recipe: dict[str, Any] | None = None
    held_out: LabeledPredictions | None = None
    history: Sequence[dict[str, float]] = ()
    filters: Floats | None = None

    def write(self, files: Run) -> None:
        """Write the page to the directory `files`, and each of its charts as an SVG file."""
        from plantkeras.reports.training_charts import plot_filters, plot_learning_curves  # Matplotlib is slow.

        sections = [(each.head, each.head.build_section(each, self.held_out)) for each in self.results]
        charts = {name: chart for _, section in sections for name, chart in section.get("charts", {}).items()}
        if len(self.history) > 1:
            charts["curves"] = plot_learning_curves(self.history)
        if self.filters is not None:
            charts["filters"] = plot_filters(self.filters)
        for name, chart in charts.items():
            chart.save(files.charts, name)
        examples = _select_examples(self.results[0].details.samples)
        shown = list({*examples, *(sample for _, section in sections for sample in section.get("shown", ()))})
        scored = filter(None, [self.held_out, *(each.details for each in self.results)])
        write_page(
            files.report_file,
            "run_report.html",
            title=self.title,
            report=self,
            sections=sections,
            metrics=self.metrics["test"],
            small_sources=self.metrics.get("small_sources", {}),
            charts=charts,
            examples=examples,
            thumbnails=dict(zip(shown, map_in_threads(encode_sample_thumbnail, shown), strict=True)),
            paths=PathShortener.from_samples(sample for each in scored for sample in each.samples),
        )


def _select_examples(samples: Sequence[Sample]) -> list[Sample]:
    """Return a few random `samples`, taken round-robin from each class of each source."""
    strata: dict[tuple[str, str], list[Sample]] = {}
    for index in np.random.default_rng(0).permutation(len(samples)).tolist():
        strata.setdefault((samples[index].label, samples[index].source), []).append(samples[index])
    return list(filter(None, chain(*zip_longest(*strata.values()))))[:MAX_EXAMPLES]
