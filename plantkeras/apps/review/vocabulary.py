"""The classes and grades of a review. Cells are parsed, and new names validated, by the code that `train` runs."""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from plantkeras.apps.review.records import get_annotation_cells
from plantkeras.apps.review.shortcuts import Shortcuts, assign_shortcuts
from plantkeras.datasets.grades import GradeOrderError, order_grades
from plantkeras.datasets.manifest import Manifest, Sample, apply_optional_cells, has_sample_columns
from plantkeras.errors import InputError
from plantkeras.predictions import LABEL_SEPARATOR
from plantkeras.sources.labels.grade_normalization import MAX_GRADES, read_grade_spellings
from plantkeras.sources.labels.interpretation import MAX_CLASSES, interpret_labels
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.rows import DITTO_MARKS, Row
from plantkeras.sources.tables.reader import SourceContent
from plantkeras.sources.tables.review_columns import Record, parse_probability_headings, read_task
from plantkeras.sources.tables.row_labels import read_grade, read_value
from plantkeras.utils.csv_io import escape_formula, unescape_cell
from plantkeras.utils.text import make_printable, make_spelling_key, normalize_text

MAX_NAME_LENGTH = 200


class Classes:
    """The classes that an edit may use: those of the source and of the model, and then those that were added.

    The page shows an invalid name in a cell, for the user to correct, but has no button for it.

    Args:
        records: The rows of the review.
        column: The annotation column that holds the names.
        shortcuts: The names of an earlier session of this review, which stay first.
        keep_healthy: The source option.
    """

    def __init__(self, records: list[Record], column: str, shortcuts: Shortcuts, keep_healthy: bool) -> None:
        self._options = SourceOptions(task=read_task(records) or "multiclass", keep_healthy=keep_healthy)
        self._has_rows, self._spellings = not has_sample_columns(list(records[0])), dict[str, str]()
        self._read_class_names = cache(lambda cell: self._read_samples([cell])[0].class_names)
        self._original_cells, model_cells, current_cells = _list_cells(records, column)
        self.shortcuts = {name: key for name, key in shortcuts.items() if self._read_class_names(name) == (name,)}
        originals = Manifest(self._read_samples(self._original_cells)).included_samples
        names = [name for sample in originals for name in sample.class_names]
        names += (name for cell in model_cells for name in self._read_class_names(cell))
        self._add_classes([*self.shortcuts, *sorted(dict.fromkeys(names), key=str.casefold)])
        for name in {name: None for cell in current_cells for name in self.parse_cell(cell) or ()}:
            with suppress(InputError):
                self.add_name(name)

    def parse_cell(self, cell: str) -> list[str] | None:
        """Return the sorted names in `cell`, in the spelling of `shortcuts`, or None if it has no value."""
        if not cell.strip():
            return None
        return sorted({self._spellings.get(make_spelling_key(name), name) for name in self._read_class_names(cell)})

    def add_name(self, name: str) -> str:
        """Add `name` unless it exists, and return its spelling. Raise `InputError` if `train` would misread it."""
        if name in self.shortcuts:
            return name
        name = _validate_text(name)
        if not read_value(Row(0, [name]), 0):
            raise InputError(f'"{name}" denotes a missing value. Choose another name.')
        if not self._read_class_names(name):
            raise InputError(f'"{name}" means that no label applies. Press Z for that.')
        if LABEL_SEPARATOR in f" {name} ":
            raise InputError(f'"{name}" contains "{LABEL_SEPARATOR.strip()}", which separates the labels of one image.')
        cells = [*self._original_cells, *self.shortcuts]
        *known, new = self._read_samples([*cells, name])
        excluded = {each.label for each in (*known, new) if each.excluded}
        if compounds := excluded and excluded - {each.label for each in self._read_samples(cells) if each.excluded}:
            raise InputError(
                f'with the class "{name}", `train` would read "{min(compounds)}" as several labels. Choose another '
                "name, or for several labels for each image, run `review` with --task multilabel."
            )
        if new.excluded:
            raise InputError(f'"{name}" is several labels. Choose one, or run `review` with --task multilabel.')
        self._add_classes(new.class_names)
        return self._spellings[make_spelling_key(new.label)]

    def _add_classes(self, names: Iterable[str]) -> None:
        spellings = [self._spellings.setdefault(make_spelling_key(name), name) for name in names]
        self.shortcuts = assign_shortcuts(self.shortcuts, spellings)

    def _read_samples(self, cells: list[str]) -> list[Sample]:
        """Return the samples that `train` would read from a saved table with the label `cells`."""
        row = {"task": str(self._options.task)}
        samples = [apply_optional_cells(Sample(path=Path(), label=cell), row) for cell in cells]
        content = SourceContent(Manifest(samples), has_rows=self._has_rows)
        return interpret_labels([content], self._options, has_only_grades=False)[0].samples


class Grades:
    """Like `Classes`, for the grades of one scale. Those of the source and of the model are in increasing order."""

    def __init__(self, records: list[Record], column: str, shortcuts: Shortcuts, keep_healthy: bool) -> None:
        self.shortcuts = shortcuts
        original_cells, model_cells, current_cells = _list_cells(records, column)
        for cells in original_cells + model_cells, current_cells:
            names = list(self.shortcuts)
            for grade in _order_valid_grades([grade for cell in cells if (grade := read_grade(Row(0, [cell]), 0))]):
                with suppress(InputError):
                    names.append(_validate_grade(grade, dict.fromkeys(names)))
            self.shortcuts = assign_shortcuts(self.shortcuts, names)
        self.parse_cell = cache(self._parse_cell)

    def add_name(self, name: str) -> str:
        name = name if name in self.shortcuts else _validate_grade(name, self.shortcuts)
        self.shortcuts = assign_shortcuts(self.shortcuts, [name])
        return name

    def _parse_cell(self, cell: str) -> list[str] | None:
        with suppress(InputError):
            return [cell if cell in self.shortcuts else _validate_grade(cell, self.shortcuts)]
        return [grade] if (grade := read_grade(Row(0, [cell]), 0)) else None


class Task(NamedTuple):
    """How the tables of one task are edited.

    Attributes:
        label_counts: How many labels an image may have.
        grade_column: The column of the grades beside the labels. Any other annotation column holds the label.
        cells: What each row must state for `train`.
    """

    label_type: type[Classes | Grades]
    label_counts: Container[int] = (1,)
    grade_column: str = "severity"
    cells: Mapping[str, str] = MappingProxyType({})


TASKS: dict[str | None, Task] = {
    "": Task(Classes),
    "multilabel": Task(Classes, label_counts=range(MAX_CLASSES), cells={"task": "multilabel"}),
    "severity": Task(Grades, grade_column=""),
}
"""By the value of the column `task`."""


def _list_cells(records: list[Record], column: str) -> tuple[list[str], list[str], list[str]]:
    """Return the cells of `column` that are not blank: the originals, the model's names, and the current ones."""
    original, suggested, current = (
        [cell for record in records if (cell := get_annotation_cells(record, prefix).get(column, "")).strip()]
        for prefix in ("original_", "suggested_", "")
    )
    return original, suggested + parse_probability_headings(records[0], is_grade=column != "label"), current


def _order_valid_grades(grades: list[str]) -> list[str]:
    try:
        return order_grades(read_grade_spellings(grades).values())
    except GradeOrderError as error:
        return _order_valid_grades([grade for grade in grades if grade not in error.reasons])


def _validate_grade(name: str, grades: Iterable[str]) -> str:
    """Return the spelling of the grade `name` among `grades`. Raise `InputError` if `train` would reject it."""
    name = _validate_text(name)
    if not (grade := read_grade(Row(0, [name]), 0)):
        raise InputError(f'"{name}" denotes a missing value. Choose another grade.')
    grades = list(grades)
    spelling = read_grade_spellings([*grades, *grades, grade])[grade]  # The doubled counts favor an existing spelling.
    if spelling not in grades and len(grades) >= MAX_GRADES:
        raise InputError(f"the table already has {MAX_GRADES} grades, which is the limit.")
    return spelling if spelling in grades else grade


def _validate_text(name: str) -> str:
    """Return `name` as it is read back from a saved table. Raise `InputError` if a cell cannot hold it."""
    name = normalize_text(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH or name != make_printable(name) or min(name) < " ":
        raise InputError(f"a name must have 1 to {MAX_NAME_LENGTH} characters, and no control character.")
    if name in DITTO_MARKS or unescape_cell(str(escape_formula(name))) != name:
        raise InputError(f"in a table, {name} would be read as a ditto mark or an escaped formula. Rename it.")
    return name
