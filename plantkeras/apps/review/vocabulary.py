"""The classes and grades of a review. Cells are parsed, and new names validated, by the code that `train` runs."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from plantkeras.apps.review.shortcuts import Shortcuts, assign_shortcuts
from plantkeras.datasets.grades import GradeOrderError, order_grades
from plantkeras.datasets.manifest import Manifest, Sample, apply_optional_cells, has_sample_columns
from plantkeras.errors import InputError
from plantkeras.predictions import LABEL_SEPARATOR
from plantkeras.sources.labels.grade_normalization import MAX_GRADES, read_grade_spellings
from plantkeras.sources.labels.interpretation import interpret_labels
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.rows import DITTO_MARKS, Row
from plantkeras.sources.tables.reader import SourceContent
from plantkeras.sources.tables.review_columns import (
    MULTILABEL_TASK,
    Record,
    has_only_grades,
    is_multilabel,
    parse_probability_headings,
)
from plantkeras.sources.tables.row_labels import read_grade, read_value
from plantkeras.utils.csv_io import escape_formula, unescape_cell
from plantkeras.utils.text import make_printable, make_spelling_key, normalize_text

MAX_NAME_LENGTH = 200


class Vocabulary:
    """The names that an edit may use.

    Args:
        records: The rows of the review.
        options: The source options, of which only `keep_healthy` applies.
        shortcuts: The `classes` and `grades` of an earlier session of this review, which stay first.

    Attributes:
        classes: With `has_only_grades`, these are the grades.
        grades: Empty until the table has a grade beside its labels.
    """

    def __init__(self, records: list[Record], options: SourceOptions, shortcuts: dict[str, Shortcuts]) -> None:
        self.is_multilabel = is_multilabel(records)
        self.has_only_grades = has_only_grades(records)
        self._options = SourceOptions(
            task=MULTILABEL_TASK if self.is_multilabel else "multiclass", keep_healthy=options.keep_healthy
        )
        self._has_rows = not has_sample_columns(list(records[0]))
        self._original_cells = _list_cells(records, "original_label")
        self._read_class_names = cache(lambda cell: self._read_samples([cell])[0].class_names)
        self._unify_grade = cache(self._find_grade)
        self._spellings: dict[str, str] = {}

        # The names of the source and of the model come first, and then those that were added.
        model_cells = _list_cells(records, "suggested_label") + parse_probability_headings(records[0], is_grade=False)
        self.classes, self.grades = shortcuts.get("classes", {}), shortcuts.get("grades", {})
        if self.has_only_grades:
            self.classes = _add_grades(self.classes, self._original_cells + model_cells)
        else:
            names = [name for each in self._read_samples(self._original_cells) for name in _list_classes(each)]
            names += (name for cell in model_cells for name in self._read_class_names(cell))
            kept = [name for name in self.classes if self._read_class_names(name) == (name,)]
            self.classes = {name: self.classes[name] for name in kept}
            self._add_classes([*kept, *sorted(dict.fromkeys(names), key=str.casefold)])
        for name in {name: None for cell in _list_cells(records, "label") for name in self.parse_labels(cell) or ()}:
            with suppress(InputError):  # The page shows it, for the user to correct, but has no button for it.
                self.add_class(name)
        if "original_severity" in records[0] and not self.has_only_grades:
            for cells in (
                parse_probability_headings(records[0], is_grade=True),
                _list_cells(records, "original_severity", "suggested_severity"),
                _list_cells(records, "severity"),
            ):
                self.grades = _add_grades(self.grades, cells)
        self._unify_grade.cache_clear()

    def parse_labels(self, cell: str) -> list[str] | None:
        """Return the sorted labels in `cell`, in the spelling of `classes`, or None if it is empty."""
        if self.has_only_grades:
            return [grade] if (grade := self.parse_grade(cell)) else None
        if not cell.strip():
            return None
        return sorted({self._spellings.get(make_spelling_key(name), name) for name in self._read_class_names(cell)})

    def parse_grade(self, cell: str) -> str:
        """Return the grade in `cell`, in the spelling of its button, or "" if it is missing."""
        return self._unify_grade(cell)

    def add_class(self, name: str) -> str:
        """Add the class `name` unless it exists, and return its spelling.

        Raises:
            InputError: If `train` would not read it as one class.
        """
        if name in self.classes:
            return name
        if self.has_only_grades:
            name = _validate_grade(name, self.classes)
            self.classes = assign_shortcuts(self.classes, [name])
            return name
        name = _validate_text(name)
        if not read_value(Row(0, [name]), 0):
            raise InputError(f'"{name}" denotes a missing value. Choose another name.')
        if not self._read_class_names(name):
            raise InputError(f'"{name}" means that no label applies. Press Z for that.')
        if LABEL_SEPARATOR in f" {name} ":
            raise InputError(f'"{name}" contains "{LABEL_SEPARATOR.strip()}", which separates the labels of one image.')
        cells = [*self._original_cells, *self.classes]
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

    def add_grade(self, name: str) -> str:
        """Add the grade `name` unless it exists, and return its spelling.

        Raises:
            InputError: If `train` would not read it as a grade on the scale of the others.
        """
        if self.has_only_grades:
            raise InputError("the labels of this table are its grades, so it has no others.")
        if name not in self.grades:
            name = _validate_grade(name, self.grades)
            self.grades = assign_shortcuts(self.grades, [name])
        return name

    def _add_classes(self, names: Iterable[str]) -> None:
        spellings = [self._spellings.setdefault(make_spelling_key(name), name) for name in names]
        self.classes = assign_shortcuts(self.classes, spellings)

    def _find_grade(self, cell: str) -> str:
        grades = self.classes if self.has_only_grades else self.grades
        with suppress(InputError):
            return cell if cell in grades else _validate_grade(cell, grades)
        return read_grade(Row(0, [cell]), 0)

    def _read_samples(self, cells: list[str]) -> list[Sample]:
        """Return the samples that `train` would read from a saved table with the label `cells`."""
        row = {"task": MULTILABEL_TASK if self.is_multilabel else ""}
        samples = [apply_optional_cells(Sample(path=Path(), label=cell), row) for cell in cells]
        content = SourceContent(Manifest(samples), has_rows=self._has_rows)
        return interpret_labels([content], self._options, has_only_grades=False)[0].samples


def _list_cells(records: list[Record], *columns: str) -> list[str]:
    return [record[column] for column in columns for record in records if record.get(column, "").strip()]


def _list_classes(sample: Sample) -> tuple[str, ...]:
    return () if sample.excluded else sample.class_names


def _add_grades(shortcuts: Shortcuts, cells: list[str]) -> Shortcuts:
    """Return `shortcuts` followed by the grades in `cells`, in increasing order. Invalid ones are left out."""
    grades = [grade for cell in cells if (grade := read_grade(Row(0, [cell]), 0))]
    try:
        grades = order_grades(read_grade_spellings(grades).values())
    except GradeOrderError as error:
        return _add_grades(shortcuts, [grade for grade in grades if grade not in error.reasons])
    names = list(shortcuts)
    for grade in grades:
        with suppress(InputError):
            names.append(_validate_grade(grade, dict.fromkeys(names)))
    return assign_shortcuts(shortcuts, names)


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
