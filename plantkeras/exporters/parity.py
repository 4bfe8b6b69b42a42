"""Export parity: whether an export predicts the same labels, masks and statuses as the file that was scored."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import bdtr, bdtrc

from plantkeras.exporters.runtimes import ModelInputs, Runtime
from plantkeras.inference.mask_outputs import MaskPrediction
from plantkeras.predictions import Prediction
from plantkeras.reports.text import format_percent
from plantkeras.utils.console import track_progress
from plantkeras.utils.parallel import map_in_threads

MIN_LABEL_AGREEMENT, MIN_STATUS_AGREEMENT = 0.99, 0.98
MIN_MASK_AGREEMENT, MIN_EQUAL_PIXEL_FRACTION = 0.98, 0.99
PERCENT_TOLERANCE = {"abs_tol": 0.5, "rel_tol": 0.05}
"""Two masks agree if enough of their pixels are equal, and their diseased percentages are this close."""
SIGNIFICANCE_LEVEL = 0.05
REQUIREMENT = f"the required {MIN_LABEL_AGREEMENT:.0%} and {MIN_STATUS_AGREEMENT:.0%}"
RELATIVE_TOLERANCE = 0.01
"""Float32 runtimes differ by far less, and 8-bit activations by more, in a probability or an OOD score."""


@dataclass(frozen=True)
class ParityResult:
    """The agreement of two models.

    Attributes:
        count: The number of images compared.
        labels: The fraction of them with the same label, or with the same grade if that is less.
        statuses: The fraction of them with the same status.
        masks: The fraction of them whose masks agree. None for a model without a decoder.
    """

    count: int
    labels: float
    statuses: float
    masks: float | None = None

    @classmethod
    def from_predictions(cls, expected: Sequence[Prediction], actual: Sequence[Prediction]) -> ParityResult:
        """Compare `expected` with `actual`, which are predictions for the same images in the same order."""
        pairs = list(zip(expected, actual, strict=True))
        label_matches = min(
            sum(first.label == second.label for first, second in pairs),
            sum(first.severity == second.severity for first, second in pairs),
        )
        status_matches = sum(first.status == second.status for first, second in pairs)
        mask_matches = [_match_masks(first, second) for first, second in pairs if isinstance(first, MaskPrediction)]
        masks = fmean(mask_matches) if mask_matches else None
        return cls(len(pairs), label_matches / len(pairs), status_matches / len(pairs), masks)

    @property
    def reaches_minimum(self) -> bool:
        """Whether every agreement, as observed, is at least its minimum."""
        return all(matches / self.count >= minimum for matches, minimum in self._get_matches())

    @property
    def passed(self) -> bool:
        """False if a one-sided exact binomial test puts any agreement below its minimum."""
        return all(bdtr(matches, self.count, minimum) >= SIGNIFICANCE_LEVEL for matches, minimum in self._get_matches())

    @property
    def is_inconclusive(self) -> bool:
        """Whether some predictions differ, and the agreement is significantly neither below nor above its minimum."""
        return self.passed and any(
            matches < self.count and bdtrc(matches - 1, self.count, minimum) >= SIGNIFICANCE_LEVEL
            for matches, minimum in self._get_matches()
        )

    def _get_matches(self) -> list[tuple[int, float]]:
        """Return the match count and the minimum rate, for labels, statuses and any masks."""
        rates = (
            (self.labels, MIN_LABEL_AGREEMENT),
            (self.statuses, MIN_STATUS_AGREEMENT),
            (self.masks, MIN_MASK_AGREEMENT),
        )
        return [(round(rate * self.count), minimum) for rate, minimum in rates if rate is not None]

    def __str__(self) -> str:
        masks = "" if self.masks is None else f", {format_percent(self.masks)} of masks"
        return f"{format_percent(self.labels)} of labels{masks} and {format_percent(self.statuses)} of statuses"


def is_numerically_equal(expected: Prediction, actual: Prediction) -> bool:
    """Return whether two predictions agree, and their numbers do to within `RELATIVE_TOLERANCE`."""
    first, second = (
        np.array([*each.probabilities.values(), *(each.severity_probabilities or {}).values(), each.ood_score or 0])
        for each in (expected, actual)
    )
    is_close = np.allclose(first, second, rtol=RELATIVE_TOLERANCE, atol=1e-9)
    return is_close and ParityResult.from_predictions([expected], [actual]).reaches_minimum


def _match_masks(expected: MaskPrediction, actual: Prediction) -> bool:
    return (
        isinstance(actual, MaskPrediction)
        and bool((expected.mask == actual.mask).mean() >= MIN_EQUAL_PIXEL_FRACTION)
        and math.isclose(expected.percent_diseased or 0, actual.percent_diseased or 0, **PERCENT_TOLERANCE)
    )


def benchmark_runtime(runtime: Runtime, images: Sequence[ModelInputs]) -> tuple[list[Prediction], float]:
    """Run `runtime` on every core, and return its predictions for `images` and the images per second."""
    runtime(images[0])  # Warm-up.
    start_time = time.perf_counter()
    predictions = list(track_progress(map_in_threads(runtime, images), "Checking", total=len(images)))
    return predictions, len(images) / (time.perf_counter() - start_time)
