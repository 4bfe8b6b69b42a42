"""The metrics of a model's heads, as lines for the terminal."""

from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.head_list import HeadList
from plantkeras.heads.labels.small_sources import list_small_source_limits
from plantkeras.reports.text import format_accuracy, format_estimate, format_interval, format_percent


def format_metrics(heads: HeadList, metrics: Metrics) -> str:
    """Format the main `metrics` of a split."""
    scored = heads.select_scored(metrics)
    statuses = ", ".join(f"{format_percent(fraction)} {name}" for name, fraction in metrics["statuses"].items())
    lines = [line for head in scored for line in head.format_metrics(metrics)]
    notes = [line for head in scored for line in (*head.format_notes(metrics), head.describe_status_limit(metrics))]
    return "\n".join(filter(None, [*lines, f"Predictions: {statuses}.", *notes]))


def format_run_metrics(heads: HeadList, metrics: Metrics) -> str:
    """Format the contents of metrics.json: the test split, any small sources and any cross-validation."""

    def format_subset(subset: Metrics) -> list[str]:
        return [line for head in heads.select_scored(subset) for line in head.format_subset_metrics(subset)]

    lines, small_sources = [format_metrics(heads, metrics["test"])], metrics.get("small_sources", {})
    for name, source in small_sources.items():
        summary = f"accuracy {format_accuracy(source)} {format_percent(source['statuses']['ok'])} are ok."
        lines.append(" ".join([f"From {name}, out of fold: {summary}", *format_subset(source)]))
    lines += [f"  {limit}" for limit in list_small_source_limits(small_sources)]
    if pooled := metrics.get("cross_validation"):
        accuracies = [fold["accuracy"] for fold in pooled["folds"]]
        lines += [
            f"Cross-validation in {len(accuracies):,} folds: accuracy {format_accuracy(pooled)}",
            f"  Macro F1 {format_estimate(pooled, 'macro_f1')}. "
            f"The folds' accuracies range from {format_interval([min(accuracies), max(accuracies)])}.",
            *(f"  {line}" for line in format_subset(pooled)),
        ]
    return "\n".join(lines)
