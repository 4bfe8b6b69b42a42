"""Plain-text formatting of metrics, tables and data set warnings."""

from unicodedata import combining, east_asian_width

from plantkeras.datasets.manifest import Manifest
from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.evaluation.metrics import MIN_GROUPS, Metrics
from plantkeras.utils.console import log_info
from plantkeras.utils.text import format_count

_MAX_CLASSES = 8
_MAX_SKIPPED = 10


def format_percent(fraction: float | None, decimals: int = 1) -> str:
    """Format `fraction` as '99.2%'. Only exactly 1 and 0 become 100% and 0%, and None becomes a dash."""
    if fraction is None:
        return "–"
    step = 0.01 / 10**decimals
    return f"{fraction:.0%}" if fraction in (0, 1) else f"{min(max(fraction, step), 1 - step):.{decimals}%}"


def format_score(value: float | None) -> str:
    """Format `value` as '0.764', and None as a dash."""
    return "–" if value is None else f"{value:.3f}"


def format_p_value(p_value: float) -> str:
    """Format `p_value` as 'p = 0.012' or 'p < 0.001'."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def format_interval(bounds: list[float]) -> str:
    """Format `bounds` as '97.1% to 99.8%'."""
    return " to ".join(map(format_percent, bounds))


def format_table(rows: list[list[str]], text_columns: int) -> str:
    """Format `rows` as lines, with the first `text_columns` columns aligned left and the others aligned right."""
    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        width, justify = max(map(_get_display_width, cells)), str.ljust if index < text_columns else str.rjust
        columns.append([justify(cell, width + len(cell) - _get_display_width(cell)) for cell in cells])
    return "".join("  ".join(row) + "\n" for row in zip(*columns, strict=True))


def format_small_class_warning(metrics: Metrics) -> str:
    """Return a sentence that names the classes in `metrics` with fewer than `MIN_GROUPS` groups, or ""."""
    names = [name for name, each in metrics.get("classes", {}).items() if each["too_few"]]
    more = f" and {len(names) - _MAX_CLASSES} more" if len(names) > _MAX_CLASSES else ""
    listed = ", ".join(names[:_MAX_CLASSES]) + more
    return f"Too few test images to judge (under {MIN_GROUPS} independent ones): {listed}." if names else ""


def format_metrics(metrics: Metrics) -> str:
    """Format the main `metrics` of a split as a few lines."""
    statuses = ", ".join(f"{format_percent(fraction)} {name}" for name, fraction in metrics["statuses"].items())
    if "accuracy" not in metrics:
        lines = [*_format_segmentation(metrics), f"Predictions: {statuses}."]
        return "\n".join(lines)
    if metrics["ok_accuracy"] is not None:
        outcome = "have the correct label" if has_separate_grades(metrics) else "are correct"
        statuses += f". Of the ok predictions, {format_percent(metrics['ok_accuracy'])} {outcome}"
    lines = [
        f"{'Accuracy' if 'confusion' in metrics else 'Exact match'} {format_accuracy(metrics)}",
        f"Macro F1 {_format_estimate(metrics, 'macro_f1')}.",
        *_format_labels(metrics),
        *format_severity(metrics),
        *_format_segmentation(metrics),
        f"Predictions: {statuses}.",
        describe_ok_grades(metrics) if has_separate_grades(metrics) else "",
        explain_abstentions(metrics["statuses"]),
        *(f"From {name}: accuracy {format_accuracy(each)}" for name, each in metrics.get("sources", {}).items()),
        format_small_class_warning(metrics),
    ]
    return "\n".join(filter(None, lines))


def format_cross_validation(metrics: Metrics) -> str:
    """Format the pooled `metrics` of a cross-validation, and the range of its folds."""
    accuracies = [fold["accuracy"] for fold in metrics["folds"]]
    lines = [
        f"Cross-validation in {len(accuracies):,} folds: accuracy {format_accuracy(metrics)}",
        f"Macro F1 {_format_estimate(metrics, 'macro_f1')}. "
        f"The folds' accuracies range from {format_interval([min(accuracies), max(accuracies)])}.",
        *format_severity(metrics),
    ]
    return "\n  ".join(lines)


def log_manifest_warnings(manifest: Manifest) -> None:
    """Log the notes of `manifest` and its skipped samples."""
    for message in filter(None, [*manifest.messages, "\n".join(format_skipped_samples(manifest))]):
        log_info(message)


def format_skipped_samples(manifest: Manifest) -> list[str]:
    """Return a heading and the first skipped samples of `manifest` with their reasons; no lines if there are none."""
    skipped = manifest.skipped
    lines = [f"  {sample['path']}: {sample['reason']}" for sample in skipped[:_MAX_SKIPPED]]
    more = [f"  and {len(skipped) - _MAX_SKIPPED:,} more"] if len(skipped) > _MAX_SKIPPED else []
    return [f"Skipped {format_count(len(skipped), 'image')}:", *lines, *more] if skipped else []


def has_separate_grades(metrics: Metrics) -> bool:
    """Return whether `metrics` are of labels and of grades. With grades alone, the classes are the grades."""
    return "severity" in metrics and metrics["severity"]["grades"] != list(metrics["classes"])


def describe_ok_grades(metrics: Metrics) -> str:
    """Return that the status ignores the grade, and the grade's error rate among `ok` predictions if it is known."""
    text, severity = "The status concerns the labels, not the severity grade.", metrics.get("severity", {})
    if not (count := severity.get("ok_count")):  # An earlier release did not store it.
        return text
    error_rate, (low, high) = 1 - severity["ok_accuracy"], severity["ok_accuracy_interval"]
    return (
        f"{text} The grade was incorrect in {round(error_rate * count):,} of {format_count(count, 'ok prediction')} "
        f"on graded test images: {format_percent(error_rate)} ({format_interval([1 - high, 1 - low])})."
    )


def explain_abstentions(statuses: dict[str, float]) -> str:
    """Return why most predictions are not `ok`, and the recipe key that decides it; or "" if most are."""
    if statuses["ok"] >= 0.5:
        return ""
    if statuses["unfamiliar"] > statuses["uncertain"]:
        return "Most images are unlike the training images (familiar_share). Add images like these to the training set."
    return "Few predictions are confident enough for max_error. Train on more images, or with a higher max_error."


def _format_estimate(metrics: Metrics, name: str) -> str:
    return f"{format_percent(metrics[name])} ({format_interval(metrics[f'{name}_interval'])})"


def _format_labels(metrics: Metrics) -> list[str]:
    """Return a line for each of the first labels of a multi-label model."""
    return [
        f"  {name}: " + ", ".join(f"{key} {format_percent(each[key])}" for key in ("sensitivity", "specificity"))
        for name, each in list(metrics["classes"].items())[:_MAX_CLASSES]
        if "sensitivity" in each
    ]


def format_severity(metrics: Metrics) -> list[str]:
    """Return a line for the grades in `metrics`, if it has any."""
    if not (severity := metrics.get("severity")):
        return []
    kappa, error = (
        f"quadratic kappa {severity['kappa']:.2f}",
        f"mean error {severity['mean_absolute_error']:.2f} grades",
    )
    return [f"Severity: accuracy {_format_estimate(severity, 'accuracy')}, {kappa}, {error}."]


def _format_segmentation(metrics: Metrics) -> list[str]:
    if not (scores := metrics.get("segmentation")):
        return []
    lesion, leaf, concordance = (format_score(scores[key]) for key in ("lesion_iou", "leaf_iou", "concordance"))
    lines = [
        f"Masks: lesion IoU {lesion} and leaf IoU {leaf}, on {format_count(scores['count'], 'image')}.",
        f"Percent diseased: concordance {concordance}, mean error {scores['mean_absolute_error']:.2f} points.",
    ]
    warning = f"Too few test masks to judge (under {MIN_GROUPS} independent ones). Score more with `evaluate --masks`."
    return [*lines, warning] if scores["too_few"] else lines


def format_accuracy(metrics: Metrics) -> str:
    interval = f"{CONFIDENCE_LEVEL:.0%} interval {format_interval(metrics['accuracy_interval'])}"
    errors = f"{format_count(metrics['errors'], 'error')} on {format_count(metrics['count'], 'image')}"
    groups = f" in {format_count(metrics['groups'], 'group')}" if metrics["groups"] < metrics["count"] else ""
    return f"{format_percent(metrics['accuracy'])} ({interval}): {errors}{groups}."


def _get_display_width(text: str) -> int:
    """Return the terminal columns that `text` occupies: two per wide character, and none per combining mark."""
    return sum(2 if east_asian_width(character) in ("W", "F") else 1 for character in text if not combining(character))
