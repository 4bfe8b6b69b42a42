"""Export parity: whether an export predicts what the file that was scored does, by the rule of each head."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from plantkeras.exporters.runtimes import ModelInputs, Runtime
from plantkeras.heads import HeadList
from plantkeras.predictions import Prediction
from plantkeras.reports.text import format_percent
from plantkeras.utils.console import track_progress
from plantkeras.utils.parallel import map_in_threads

MIN_STATUS_AGREEMENT = 0.98
SIGNIFICANCE_LEVEL = 0.05
RELATIVE_TOLERANCE = 0.01
"""Float32 runtimes differ by far less, and 8-bit activations by more, in a probability or an OOD score."""


class Agreement(NamedTuple):
    """The number of images on which one output agrees, and the fraction that is required."""

    match_count: int
    minimum: float


@dataclass(frozen=True)
class ParityResult:
    """The agreement of two models on `count` images, by the `noun` of each head and for `statuses`."""

    count: int
    agreements: Mapping[str, Agreement]

    @classmethod
    def from_predictions(
        cls, heads: HeadList, expected: Sequence[Prediction], actual: Sequence[Prediction]
    ) -> ParityResult:
        """Compare `expected` with `actual`, which are predictions for the same images in the same order."""
        pairs = list(zip(expected, actual, strict=True))
        agreements = {
            head.noun: Agreement(sum(head.match_predictions(*pair) for pair in pairs), head.min_agreement)
            for head in heads
        }
        statuses = Agreement(sum(first.status == second.status for first, second in pairs), MIN_STATUS_AGREEMENT)
        return cls(len(pairs), agreements | {"statuses": statuses})

    @property
    def rates(self) -> dict[str, float]:
        """The fraction of the images on which each output agrees."""
        return {name: each.match_count / self.count for name, each in self.agreements.items()}

    @property
    def reaches_minimum(self) -> bool:
        """Whether every agreement, as observed, is at least its minimum."""
        return all(matches / self.count >= minimum for matches, minimum in self.agreements.values())

    @property
    def passed(self) -> bool:
        """False if a one-sided exact binomial test puts any agreement below its minimum."""
        return all(
            bdtr(matches, self.count, minimum) >= SIGNIFICANCE_LEVEL for matches, minimum in self.agreements.values()
        )

    @property
    def is_inconclusive(self) -> bool:
        """Whether some predictions differ, and the agreement is significantly neither below nor above its minimum."""
        return self.passed and any(
            matches < self.count and bdtrc(matches - 1, self.count, minimum) >= SIGNIFICANCE_LEVEL
            for matches, minimum in self.agreements.values()
        )

    @property
    def requirement(self) -> str:
        return f"the required {_join_words([f'{each.minimum:.0%}' for each in self.agreements.values()])}"

    def __str__(self) -> str:
        return _join_words([f"{format_percent(rate)} of {name}" for name, rate in self.rates.items()])


def _join_words(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}"


def describe_precision_remedy(precision: str) -> str:
    """Return how to train a run of the `litert` `precision` again, so that its model files agree more closely."""
    return f"Train it again with --set litert={'int8-weights' if precision == 'int8' else 'float32'}"


def is_numerically_equal(heads: HeadList, expected: Prediction, actual: Prediction) -> bool:
    """Return whether two predictions agree, and their numbers do to within `RELATIVE_TOLERANCE`."""
    first, second = (
        np.array([*each.probabilities.values(), *(each.severity_probabilities or {}).values(), each.ood_score or 0])
        for each in (expected, actual)
    )
    is_close = np.allclose(first, second, rtol=RELATIVE_TOLERANCE, atol=1e-9)
    return is_close and ParityResult.from_predictions(heads, [expected], [actual]).reaches_minimum


def benchmark_runtime(runtime: Runtime, images: Sequence[ModelInputs]) -> tuple[list[Prediction], float]:
    """Run `runtime` on every core, and return its predictions for `images` and the images per second."""
    runtime(images[0])  # Warm-up.
    start_time = time.perf_counter()
    predictions = list(track_progress(map_in_threads(runtime, images), "Checking", total=len(images)))
    return predictions, len(images) / (time.perf_counter() - start_time)
