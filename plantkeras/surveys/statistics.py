"""The statistics of `--group-by`. Each is the mean of a bounded value of a prediction or measurement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

from plantkeras.datasets.grades import parse_grade_value
from plantkeras.predictions import NO_LABELS, Prediction

INCIDENCE, MEAN_SEVERITY = "incidence", "mean_severity"


@dataclass(frozen=True)
class Statistic:
    """The mean of one value over a group.

    Attributes:
        name: The cell of the column `statistic`.
        get_value: Returns the value of a result that is `ok` or `uncertain`, or None if it has none.
        limits: The lowest and highest possible value.
        label: The class of an incidence.
    """

    name: str
    get_value: Callable[[Any], float | None]
    limits: tuple[float, float] = (0, 1)
    label: str | None = None


_MEAN_PERCENT_DISEASED = Statistic("mean_percent_diseased", attrgetter("percent_diseased"), (0, 100))
MEASUREMENT_STATISTICS = (
    Statistic(INCIDENCE, lambda measurement: measurement.lesion_count > 0, label="lesions"),
    _MEAN_PERCENT_DISEASED,
)


def create_prediction_statistics(classes: Sequence[str], predictions: Sequence[Prediction]) -> list[Statistic]:
    """Return the incidence of each of `classes`, and a statistic for each optional field that `predictions` have."""
    statistics = [Statistic(INCIDENCE, partial(_has_label, name), label=name) for name in classes]
    if any(each.labels is not None for each in predictions):
        statistics.append(Statistic(INCIDENCE, lambda each: not each.labels, label=NO_LABELS))
    if grades := next(filter(None, (each.severity_probabilities for each in predictions)), None):
        scores = dict(zip(grades, _score_grades(list(grades)), strict=True))
        limits = min(scores.values()), max(scores.values())
        statistics.append(Statistic(MEAN_SEVERITY, lambda each: scores[each.severity], limits))
    if any(each.percent_diseased is not None for each in predictions):
        statistics.append(_MEAN_PERCENT_DISEASED)
    return statistics


def _has_label(name: str, prediction: Prediction) -> bool:
    return name == prediction.label if prediction.labels is None else name in prediction.labels


def _score_grades(grades: Sequence[str]) -> list[float]:
    """Return `grades` as numbers, or their ranks from 0 unless all of them are numbers."""
    values = [value for value in map(parse_grade_value, grades) if value is not None]
    return values if len(values) == len(grades) else list(range(len(grades)))
