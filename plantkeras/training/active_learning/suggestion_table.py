"""The table that `suggest` writes."""

from collections.abc import Sequence
from pathlib import Path

from plantkeras.predictions import Prediction
from plantkeras.sources.tables import review_columns
from plantkeras.surveys.tables import OutputTable

_DECIMAL_COUNT = 4
_TASK_CELLS = {task: {"task": task} for task in (review_columns.MULTILABEL_TASK, review_columns.SEVERITY_TASK)}


def create_suggestion_table(
    paths: Sequence[Path], predictions: Sequence[Prediction], task: str, directory: Path
) -> OutputTable:
    """Return a row with an empty `label` for each of the absolute `paths`, for a table in `directory`.

    Any `predictions`, from a model of `task`, are added. Their probabilities list the classes for `review`.
    """
    rows: list[dict[str, object]] = [
        {"path": review_columns.format_path_cell(p, directory), "label": ""} for p in paths
    ]
    for row, prediction in zip(rows, predictions, strict=False):
        cells = {
            "severity": prediction.severity and "",
            **_TASK_CELLS.get(task, {}),
            "suggested_label": prediction.label,
            "suggested_severity": prediction.severity,
            "confidence": round(prediction.confidence or 0, _DECIMAL_COUNT),
            "status": prediction.status,
        }
        row |= {heading: cell for heading, cell in cells.items() if cell is not None}
        for is_grade, probabilities in (False, prediction.probabilities), (True, prediction.severity_probabilities):
            for name, value in (probabilities or {}).items():
                row[review_columns.format_probability_heading(name, is_grade=is_grade)] = round(value, _DECIMAL_COUNT)
    return OutputTable({}, list(rows[0]), [list(row.values()) for row in rows])
