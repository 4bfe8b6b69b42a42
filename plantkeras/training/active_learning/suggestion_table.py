"""The table that `suggest` writes."""

from collections.abc import Sequence
from pathlib import Path

from plantkeras.predictions import Prediction
from plantkeras.sources.tables.review_columns import (
    MULTILABEL_TASK,
    SEVERITY_TASK,
    format_path_cell,
    format_probability_heading,
)
from plantkeras.surveys.tables import OutputTable

_DECIMAL_COUNT = 4


def create_suggestion_table(
    paths: Sequence[Path], predictions: Sequence[Prediction], task: str, directory: Path
) -> OutputTable:
    """Return a row for each of `paths`, with an empty `label`.

    Args:
        paths: The absolute paths of the selected images.
        predictions: One for each image, or none without a model. Their probabilities list the classes for `review`.
        task: The model's task.
        directory: Where the table will be written.
    """
    rows: list[dict[str, object]] = [{"path": format_path_cell(path, directory), "label": ""} for path in paths]
    for row, prediction in zip(rows, predictions, strict=False):
        has_grade = prediction.severity is not None and task != SEVERITY_TASK
        row |= {"severity": ""} if has_grade or task == SEVERITY_TASK else {}
        row |= {"task": task} if task in (MULTILABEL_TASK, SEVERITY_TASK) else {}
        row |= {"suggested_label": prediction.label} | (
            {"suggested_severity": prediction.severity} if has_grade else {}
        )
        row |= {"confidence": round(prediction.confidence or 0, _DECIMAL_COUNT), "status": prediction.status}
        grade_probabilities = prediction.severity_probabilities if has_grade else None
        for is_grade, probabilities in (False, prediction.probabilities), (True, grade_probabilities or {}):
            for name, probability in probabilities.items():
                row[format_probability_heading(name, is_grade=is_grade)] = round(probability, _DECIMAL_COUNT)
    return OutputTable({}, list(rows[0]), [list(row.values()) for row in rows])
