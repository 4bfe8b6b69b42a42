"""`plantkeras predict`: inference with ONNX Runtime or LiteRT, without TensorFlow."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from plantkeras.images.inputs import ImageInput, detect_tables
from plantkeras.inference.per_leaf import stream_leaf_predictions
from plantkeras.inference.predictor import Predictor
from plantkeras.inference.result_lists import PredictionList, create_prediction_columns
from plantkeras.predictions import Prediction
from plantkeras.utils.files import PathLike


def load(model: PathLike) -> Predictor:
    """Return a predictor for `model`, a run directory, or a .onnx or .tflite file."""
    return Predictor(model)


def predict(
    model: PathLike,
    photos: ImageInput | Iterable[ImageInput],
    *,
    per_leaf: bool = False,
    group_by: str | Sequence[str] | None = None,
    cluster_by: str | Sequence[str] | None = None,
    out: PathLike | None = None,
    photos_directory: PathLike | None = None,
    path_column: str | None = None,
    sheet: str | None = None,
    boxes: str | None = None,
) -> PredictionList:
    """Return a prediction for each image, or for each page of a TIFF file, in order.

    Args:
        model: A run directory, or a .onnx or .tflite file.
        photos: Files, directories, tables of images, encoded bytes, or uint8 RGB arrays of shape (height, width, 3).
        per_leaf: Whether to return a prediction for each leaf on a plain background, with `leaf_index` and `box`.
        group_by: A table's columns that define the groups to estimate incidence and mean severity for.
        cluster_by: The columns that define a group's sampling units, such as plots. The default unit is the image.
        out: A new .csv or .xlsx file, for the table's columns with the predictions, and for the groups.
        photos_directory: The directory of a table's images. The default is the table's directory.
        path_column: The table's column of paths, or several with commas. The default is inferred.
        sheet: The workbook's sheet.
        boxes: With "ignore", a row with box columns stands for its whole image.

    Returns:
        The predictions. For a table, the list also has `rows`, and with `group_by` it has `groups`.
    """
    predictor = load(model)
    inputs, has_table = detect_tables(photos)
    options: dict[str, Any] = {"group_by": group_by, "cluster_by": cluster_by, "out": out}
    if not has_table and all(value is None for value in options.values()):
        return PredictionList(stream_predictions(predictor, inputs, per_leaf=per_leaf))

    # The table readers take longer to import than a prediction takes.
    from plantkeras.surveys.statistics import create_prediction_statistics
    from plantkeras.surveys.survey import Survey

    survey = Survey(inputs, photos=photos_directory, path_column=path_column, sheet=sheet, boxes=boxes, **options)
    results = PredictionList(survey.collect_results(stream_predictions(predictor, survey.images, per_leaf=per_leaf)))
    columns = create_prediction_columns(predictor.classes, results, per_leaf=per_leaf)
    statistics = create_prediction_statistics(predictor.classes, results)
    results.survey = survey.create_output(columns, statistics, "predicted_")
    return results


def stream_predictions(predictor: Predictor, images: Iterable[ImageInput], *, per_leaf: bool) -> Iterator[Prediction]:
    """Yield the prediction of each of `images`, or of each of their leaves, as it becomes ready."""
    return stream_leaf_predictions(predictor, images) if per_leaf else predictor.stream(images)
