"""Predictions and measurements as table columns, and as a table in a notebook.

`predict` imports this, so it needs no template engine.
"""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from plantkeras.images.inputs import ImageInput, get_page_index
from plantkeras.predictions import LABEL_SEPARATOR, Prediction, format_confidence, format_leaf_name
from plantkeras.segmentation.record import MEASURED_FIELDS, Measurement

type Columns = Mapping[str, Callable[[Any], Any]]
"""For each column's name, the function that returns the cell of a prediction or measurement."""

_OPTIONAL_COLUMNS: Columns = {
    "labels": lambda each: None if each.labels is None else LABEL_SEPARATOR.join(each.labels),
    "severity": attrgetter("severity"),
    "percent_diseased": attrgetter("percent_diseased"),
}
_LEAF_COLUMNS: Columns = {
    "leaf_index": attrgetter("leaf_index"),
    "box_x": lambda each: each.box and each.box[0],
    "box_y": lambda each: each.box and each.box[1],
    "box_width": lambda each: each.box and each.box[2],
    "box_height": lambda each: each.box and each.box[3],
}


def create_prediction_columns(classes: Sequence[str], predictions: Sequence[Prediction], *, per_leaf: bool) -> Columns:
    """Return the columns of `predict --csv` for a model with `classes` and the optional fields of `predictions`."""

    def create_item_getter(field: str, key: str) -> Callable[[Prediction], Any]:
        return lambda prediction: (getattr(prediction, field) or {}).get(key)

    extra_names = next(filter(None, (each.extra for each in predictions)), ())
    grades = next(filter(None, (each.severity_probabilities for each in predictions)), ())
    return {
        **{name: attrgetter(name) for name in ("path", "label", "confidence", "status", "reason")},
        **{name: get for name, get in _OPTIONAL_COLUMNS.items() if any(get(each) is not None for each in predictions)},
        **{f"p({name})": create_item_getter("probabilities", name) for name in classes},
        **{f"p(severity={grade})": create_item_getter("severity_probabilities", grade) for grade in grades},
        **{name: create_item_getter("extra", name) for name in extra_names},
        **(_LEAF_COLUMNS if per_leaf else {}),
    }


def create_measurement_columns(*, has_files: bool, per_leaf: bool) -> Columns:
    """Return the columns of `measure --csv`, with those of the mask and the overlay if it `has_files`."""
    names = ("path", *MEASURED_FIELDS, "status", "reason", "method", *(("mask", "overlay") if has_files else ()))
    return {**{name: attrgetter(name) for name in names}, **(_LEAF_COLUMNS if per_leaf else {})}


def add_page_column(columns: Columns, images: Iterable[ImageInput]) -> Columns:
    """Return `columns`, followed by `page_index` if any of `images` is a page of a TIFF file."""
    has_pages = any(get_page_index(image) is not None for image in images)
    return {**columns, "page_index": attrgetter("page_index")} if has_pages else columns


class ResultList[T](list[T]):
    """A list that renders as an HTML table. It shows paths as the reports do.

    Attributes:
        survey: The `SurveyOutput` of a call with a table or with a table for `out`, or else None.
    """

    survey: Any = None

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The user's cells and the added ones for each result, by column name. Empty without `survey`."""
        return self.survey.results.as_dicts() if self.survey else []

    @property
    def groups(self) -> list[dict[str, Any]]:
        """A row for each group and statistic, by column name. Empty without `group_by`."""
        return self.survey.groups.as_dicts() if self.survey and self.survey.groups else []

    def _format_html(self, columns: Columns) -> str:
        from plantkeras.reports.paths import PathShortener

        paths = PathShortener.from_paths(path for each in self if (path := attrgetter("path")(each)))
        columns = {
            "Image": lambda each: format_leaf_name(
                each.path and paths.shorten_path(each.path), each.leaf_index, each.page_index
            ),
            **columns,
            "Status": attrgetter("status"),
            "": lambda each: each.reason and paths.shorten_text(each.reason),
        }
        groups = self.survey and self.survey.groups
        table = _format_table(columns, ([get_cell(each) for get_cell in columns.values()] for each in self))
        return (_format_table(groups.header, groups.rows) if groups else "") + table


class PredictionList(ResultList[Prediction]):
    """The result of `predict`."""

    def _repr_html_(self) -> str:
        columns: Columns = {
            "Label": attrgetter("label"),
            "Confidence": lambda each: format_confidence(each.confidence) if each.label else None,
        }
        optional: Columns = {"Severity": attrgetter("severity"), "Diseased": _format_percent_diseased}
        return self._format_html({**columns, **{name: get for name, get in optional.items() if any(map(get, self))}})


class MeasurementList(ResultList[Measurement]):
    """The result of `measure`."""

    def _repr_html_(self) -> str:
        return self._format_html({"Diseased": _format_percent_diseased, "Lesions": attrgetter("lesion_count")})


def _format_percent_diseased(result: Prediction | Measurement) -> str | None:
    return None if result.percent_diseased is None else f"{result.percent_diseased:.1f}%"


def _format_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    return f"<table>{_format_row('th', header)}{''.join(_format_row('td', row) for row in rows)}</table>"


def _format_row(tag: str, cells: Iterable[object]) -> str:
    texts = (html.escape("" if cell is None else str(cell)) for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"
