"""Plain-text formatting of metrics, tables and data set warnings."""

from unicodedata import combining, east_asian_width

from plantkeras.datasets.manifest import Manifest
from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL, Metrics
from plantkeras.utils.console import log_info
from plantkeras.utils.text import format_count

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


def format_estimate(metrics: Metrics, name: str) -> str:
    """Format the rate `name` of `metrics` with its interval."""
    return f"{format_percent(metrics[name])} ({format_interval(metrics[f'{name}_interval'])})"


def format_accuracy(metrics: Metrics) -> str:
    interval = f"{CONFIDENCE_LEVEL:.0%} interval {format_interval(metrics['accuracy_interval'])}"
    errors = f"{format_count(metrics['errors'], 'error')} on {format_count(metrics['count'], 'image')}"
    groups = f" in {format_count(metrics['groups'], 'group')}" if metrics["groups"] < metrics["count"] else ""
    return f"{format_percent(metrics['accuracy'])} ({interval}): {errors}{groups}."


def _get_display_width(text: str) -> int:
    """Return the terminal columns that `text` occupies: two per wide character, and none per combining mark."""
    return sum(2 if east_asian_width(character) in ("W", "F") else 1 for character in text if not combining(character))
