"""The table under review: the annotation of each image, and the file that every edit is saved to."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf, isfinite
from pathlib import Path
from typing import Any

from plantkeras.datasets.grades import GradeOrderError, order_grades, unify_grades
from plantkeras.datasets.manifest import Sample, apply_optional_cells
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.errors import InputError
from plantkeras.labeling.columns import (
    EXCLUSION_REASON,
    MULTILABEL_TASK,
    REVIEWED,
    SEVERITY_TASK,
    parse_probability_headings,
)
from plantkeras.labeling.table_conversion import Record
from plantkeras.predictions import LABEL_SEPARATOR, NO_LABELS, format_labels
from plantkeras.sources.tables.file_formats import Row
from plantkeras.sources.tables.row_labels import read_value, split_labels
from plantkeras.utils.csv_io import escape_formula, write_csv
from plantkeras.utils.text import make_match_key, make_printable, normalize_text

MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class Edit:
    """The new state of the image at `index`. `labels` is None for no label, which excludes a reviewed image."""

    index: int
    labels: list[str] | None
    severity: str
    reviewed: bool


class ReviewTable:
    """The records of a review. Its methods are thread-safe.

    Args:
        records: From `table_conversion`. The records of one path and box are one image, and are edited together.
        path: Where the records are saved. Their relative paths start from its directory.

    Attributes:
        images: The `path` and `box` of each image. An image's index in the other methods refers to this list.
    """

    def __init__(self, records: list[Record], path: Path) -> None:
        self.path, self._records = path, records
        self._lock, self._file_version = threading.Lock(), self._read_file_version()
        indices = index_by_key((record["path"], record.get("box", "")) for record in records)
        indices = {key: members for key, members in indices.items() if key[0].strip()}
        self.images = [
            apply_optional_cells(Sample(path=path.parent / cell, label=""), {"box": box}) for cell, box in indices
        ]
        self._record_indices = list(indices.values())
        self._initial_reasons = [record["excluded"].replace(EXCLUSION_REASON, "").strip() for record in records]

        tasks = {record.get("task") for record in records}
        has_severity = "original_severity" in records[0]
        self.is_multilabel = MULTILABEL_TASK in tasks
        self.has_only_grades = has_severity and (SEVERITY_TASK in tasks or _are_labels_grades(records))
        self.has_grades = has_severity and not self.has_only_grades
        # As in `train`, the spellings of one class are merged into the most frequent.
        cells = (record.get(column, "") for column in ("label", "suggested_label") for record in records)
        names = Counter(name for cell in cells for name in self._split_cell(cell) or ())
        self._spellings = {make_match_key(name): name for name, _ in reversed(names.most_common())}

    @property
    def reviewed_count(self) -> int:
        return sum(bool(self.get_record(index)["reviewed"].strip()) for index in range(len(self.images)))

    def get_record(self, index: int) -> Record:
        """Return the first record of the image at `index`."""
        return self._records[self._record_indices[index][0]]

    def describe_images(self) -> list[dict[str, Any]]:
        """Return the current, original and suggested annotation of each image, as the page reads them."""
        return [self._describe_image(index) for index in range(len(self.images))]

    def rank_images(self) -> list[int]:
        """Return the indices of the images in display order: by any label issue score, or else as in the table."""
        indices = range(len(self.images))
        if "suggested_label" not in self._records[0]:
            return list(indices)
        scores = [_parse_number(self.get_record(index).get("score", "")) for index in indices]
        return sorted(indices, key=lambda index: inf if (score := scores[index]) is None else -score)

    def list_classes(self) -> list[str]:
        """Return the known classes in sorted order, then those that were added, so that keys stay the same."""
        known = self._list_names("original_label", "suggested_label")
        known += map(self._unify_spelling, parse_probability_headings(self._records[0], is_grade=False))
        classes = list(dict.fromkeys([*sorted(known, key=str.casefold), *self._list_names("label")]))
        return _order_grades(classes) if self.has_only_grades else classes

    def list_grades(self) -> list[str]:
        """Return the grades from the lowest to the highest."""
        columns = "severity", "original_severity", "suggested_severity"
        names = [record[column] for record in self._records for column in columns if record.get(column)]
        return _order_grades(names + parse_probability_headings(self._records[0], is_grade=True))

    def normalize_name(self, name: str, *, is_grade: bool) -> str:
        """Return the spelling in which the class or grade `name` is saved.

        Raises:
            InputError: If `train` would not read it back as that one class, or could not order it among the grades.
        """
        name = normalize_text(name)
        if not 0 < len(name) <= MAX_NAME_LENGTH or name != make_printable(name) or min(name) < " ":
            raise InputError(f"A name must have 1 to {MAX_NAME_LENGTH} characters, and no control character.")
        if not read_value(Row(0, [name]), 0):
            raise InputError(f'"{name}" denotes a missing value. Choose another name.')
        if is_grade or self.has_only_grades:
            grades = self.list_classes() if self.has_only_grades else self.list_grades()
            return unify_grades([*grades, *grades, name])[name]  # The doubled counts favor an existing spelling.
        if self.is_multilabel and (LABEL_SEPARATOR in f" {name} " or name.casefold() == NO_LABELS):
            raise InputError(f'With several labels, a name cannot be "{NO_LABELS}" or contain "{LABEL_SEPARATOR}".')
        return self._unify_spelling(name)

    def save_edits(self, edits: Sequence[Edit]) -> None:
        """Apply `edits` and replace the file atomically. On any error, nothing changes.

        Raises:
            InputError: If an edit is invalid, or the file has changed since it was last read or written here.
            OSError: If the file cannot be written.
        """
        with self._lock:
            if self._read_file_version() not in (self._file_version, None):
                raise InputError(
                    f"Another program has changed {self.path}. Stop `plantkeras review`, and run it again."
                )
            records = list(self._records)
            for edit in edits:
                cells, reason = self._format_edit(edit), EXCLUSION_REASON if edit.labels is None else ""
                restores_original = self._restores_original(edit)
                for index in self._record_indices[edit.index]:
                    excluded = reason if edit.reviewed else self._initial_reasons[index]
                    # The records of one image may disagree, and each then gets back its own annotation.
                    originals = _get_original_cells(records[index]) if restores_original else {}
                    records[index] = records[index] | cells | originals | {"excluded": excluded}
            write_csv(self.path, list(records[0]), (list(record.values()) for record in records), escape_formula)
            self._records, self._file_version = records, self._read_file_version()

    def _restores_original(self, edit: Edit) -> bool:
        original = self._describe_image(edit.index)["original"]
        return not edit.reviewed and original == {"labels": edit.labels, "severity": edit.severity}

    def _format_edit(self, edit: Edit) -> Record:
        if not 0 <= edit.index < len(self.images):
            raise InputError(f"index must be from 0 to {len(self.images) - 1}, not {edit.index}.")
        labels = edit.labels
        if labels is not None and (not all(map(str.strip, labels)) or (len(labels) != 1 and not self.is_multilabel)):
            raise InputError(f"labels must be null or hold one name, not {labels!r}.")
        cells = {"label": "" if labels is None else format_labels(set(labels))}
        if self.has_grades or self.has_only_grades:
            cells["severity"] = cells["label"] if self.has_only_grades else edit.severity
        if self.is_multilabel:
            cells["task"] = MULTILABEL_TASK
        return cells | {"reviewed": REVIEWED if edit.reviewed else ""}

    def _describe_image(self, index: int) -> dict[str, Any]:
        record = self.get_record(index)

        def get_annotation(prefix: str) -> dict[str, Any]:
            severity = record.get(f"{prefix}severity", "") if self.has_grades else ""
            return {"labels": self._parse_labels(record.get(f"{prefix}label", "")), "severity": severity}

        suggested = get_annotation("suggested_")
        return get_annotation("") | {
            "index": index,
            "path": make_printable(record["path"]),
            "reviewed": bool(record["reviewed"].strip()),
            "exclusion_reason": self._initial_reasons[self._record_indices[index][0]],
            "original": get_annotation("original_"),
            "suggested": None if suggested["labels"] is None else suggested,
            "confidence": _parse_number(record.get("confidence", "")),
        }

    def _list_names(self, *columns: str) -> list[str]:
        cells = dict.fromkeys(record.get(column, "") for record in self._records for column in columns)
        return [name for cell in cells for name in self._parse_labels(cell) or ()]

    def _parse_labels(self, cell: str) -> list[str] | None:
        names = self._split_cell(cell)
        return names and sorted(set(map(self._unify_spelling, names)))

    def _split_cell(self, cell: str) -> list[str] | None:
        if not (text := normalize_text(cell)):
            return None
        if not self.is_multilabel:
            return [text]
        return [name for name in split_labels(text, LABEL_SEPARATOR) if name.casefold() != NO_LABELS]

    def _unify_spelling(self, name: str) -> str:
        return self._spellings.get(make_match_key(name), name)

    def _read_file_version(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size
        return None


def _get_original_cells(record: Record) -> Record:
    return {name: record[f"original_{name}"] for name in ("label", "severity") if f"original_{name}" in record}


def _are_labels_grades(records: Iterable[Record]) -> bool:
    pairs = {(record["original_label"], record["original_severity"]) for record in records} - {("", "")}
    return bool(pairs) and all(label == severity for label, severity in pairs)


def _order_grades(names: list[str]) -> list[str]:
    try:
        return order_grades(names)
    except GradeOrderError:  # The page is where the user corrects such a grade.
        return sorted(set(names))


def _parse_number(cell: str) -> float | None:
    with suppress(ValueError):
        return number if isfinite(number := float(cell.replace(",", "."))) else None
    return None
