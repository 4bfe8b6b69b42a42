"""What `max_error` achieves, as a sentence for the terminal."""

from collections.abc import Set

from plantkeras.heads.calibration.confidence_threshold import OperatingPoint, RiskCoverageCurve
from plantkeras.reports.text import format_percent

ALTERNATIVE_MAX_ERRORS = (0.02, 0.05, 0.1, 0.2, 0.5)
MIN_COVERAGE_GAIN = 0.15


def format_calibration(curve: RiskCoverageCurve, max_error: float, sources: Set[str] = frozenset()) -> str:
    """Return the held-out coverage and error rate at `max_error`, and at a value that would mark more images `ok`.

    `sources` are those of the images in `curve`, if it does not cover all.
    """

    def format_point(point: OperatingPoint) -> str:
        coverage = format_percent(point.ok_count / curve.sample_count, decimals=0)
        error_rate = format_percent(point.error_count / point.ok_count)
        return f"max_error={point.max_error:g} gives {coverage} ok, of which {error_rate} are wrong."

    point = curve.select_threshold(max_error)
    unsupported = f"max_error={max_error:g} gives no ok predictions: too few images, or too many errors, to support it."
    origin = f" of {', '.join(sorted(sources))}" if sources else ""
    text = (
        f"On {curve.sample_count:,} held-out images{origin}, {format_point(point) if point.ok_count else unsupported}"
    )
    for alternative in map(curve.select_threshold, ALTERNATIVE_MAX_ERRORS):
        if alternative.ok_count >= point.ok_count + MIN_COVERAGE_GAIN * curve.sample_count:
            return f"{text} Training with --set {format_point(alternative)}"
    return text
