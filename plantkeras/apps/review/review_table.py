"""The table under review: the annotation of each image, and the file that every edit is saved to."""

import secrets
import threading
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from math import inf, isfinite
from pathlib import Path
from typing import Any

from plantkeras.apps.review.edits import FIELDS, Annotation, Edit, format_version, has_conflict, parse_version
from plantkeras.apps.review.saved_records import add_grade_columns
from plantkeras.apps.review.shortcuts import read_shortcuts, write_shortcuts
from plantkeras.apps.review.vocabulary import Vocabulary
from plantkeras.datasets.manifest import Sample, apply_optional_cells
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.errors import InputError
from plantkeras.predictions import format_labels
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.image_table import is_file_name
from plantkeras.sources.tables.review_columns import EXCLUSION_REASON, MULTILABEL_TASK, REVIEWED, VERSION_COLUMN, Record
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.csv_io import escape_formula, write_csv
from plantkeras.utils.text import make_printable


class ReviewTable:
    """The records of a review. Its methods are thread-safe.

    Args:
        records: From `table_conversion`. The records of one path and box are one image, and are edited together.
        path: Where the records are saved. Their relative paths start from its directory.
        options: The source options.

    Attributes:
        images: The `path` and `box` of each image. An image's index in the other methods refers to this list.
    """

    def __init__(self, records: list[Record], path: Path, options: SourceOptions) -> None:
        self.path = path
        self._records = [record | {VERSION_COLUMN: record.get(VERSION_COLUMN, "")} for record in records]
        self._lock, self._file_version = threading.Lock(), self._read_file_version()
        indices = index_by_key((record["path"], record.get("box", "")) for record in records)
        # A row of totals or of units stays in the table, but is not an image.
        indices = {key: members for key, members in indices.items() if _names_image(key[0], path.parent)}
        if not indices:
            raise InputError(f"no row of {path.name} names an image. Check its column `path`.")
        self.images = [
            apply_optional_cells(Sample(path=path.parent / cell, label=""), {"box": box}) for cell, box in indices
        ]
        self._record_indices = list(indices.values())
        # Unlike its index, a row's id stays the same if the saved table is sorted in a spreadsheet.
        self._row_ids = list(map(compute_digest, indices))
        self._indices_by_id = {row_id: index for index, row_id in enumerate(self._row_ids)}
        self._initial_reasons = [record["excluded"].replace(EXCLUSION_REASON, "").strip() for record in records]
        self._saved_shortcuts = read_shortcuts(path)
        image_records = [self._records[member] for members in self._record_indices for member in members]
        self._vocabulary = Vocabulary(image_records, options, self._saved_shortcuts)
        # A cursor is this process's id and a length of the log, which lists the index of each saved edit.
        self._process_id, self._change_log = secrets.token_hex(8), list[int]()

    @property
    def reviewed_count(self) -> int:
        return sum(bool(self.get_record(index)["reviewed"].strip()) for index in range(len(self.images)))

    def get_record(self, index: int) -> Record:
        """Return the first record of the image at `index`."""
        return self._records[self._record_indices[index][0]]

    def rank_images(self) -> list[int]:
        """Return the indices of the images in display order: by any label issue score, or else as in the table."""
        indices = range(len(self.images))
        if "suggested_label" not in self._records[0]:
            return list(indices)
        scores = [_parse_number(self.get_record(index).get("score", "")) for index in indices]
        return sorted(indices, key=lambda index: inf if (score := scores[index]) is None else -score)

    def add_name(self, name: str, *, is_grade: bool) -> dict[str, Any]:
        """Add the class or grade `name`. Return its spelling as `name`, with the `classes` and `grades`.

        Raises:
            InputError: If `train` would not accept it.
        """
        with self._lock:
            name = self._vocabulary.add_grade(name) if is_grade else self._vocabulary.add_class(name)
            self._save_shortcuts()
            return {"name": name} | self._describe_vocabulary()

    def sync_edits(self, edits: Sequence[Edit], cursor: str) -> dict[str, Any]:
        """Save those of `edits` that are valid and have no conflict, and return what has changed since `cursor`.

        Returns:
            `results`, with the `status` of each edit: saved, conflict, or invalid with its `detail`. `rows`, with the
            rows of `edits` and those changed since `cursor`, or with all if this process did not issue it. Also the
            next `cursor`, the task, and the names with their keys.

        Raises:
            InputError: If the file has changed since it was last read or written here. No edit is then saved.
            OSError: If the file cannot be written. No edit is then saved.
        """
        with self._lock:
            results = self._save_edits(edits) if edits else []
            process_id, _, length = cursor.partition(":")
            if process_id == self._process_id and length.isdecimal():
                edited = (self._indices_by_id[edit.row_id] for edit in edits if edit.row_id in self._indices_by_id)
                indices: Sequence[int] = sorted({*self._change_log[int(length) :], *edited})
            else:
                indices = range(len(self.images))
            return self._describe_vocabulary() | {
                "results": results,
                "rows": list(map(self._describe_image, indices)),
                "cursor": f"{self._process_id}:{len(self._change_log)}",
            }

    def _save_edits(self, edits: Sequence[Edit]) -> list[dict[str, str]]:
        if self._read_file_version() not in (self._file_version, None):
            raise InputError(f"Another program has changed {self.path}. Stop `plantkeras review`, and run it again.")
        saved_records, self._records = self._records, list(self._records)
        try:
            results = list(map(self._try_edit, edits))
            saved_edits = [edit for edit, result in zip(edits, results, strict=True) if result["status"] == "saved"]
            if saved_edits:
                self._save_shortcuts()
                rows = (list(record.values()) for record in self._records)
                write_csv(self.path, list(self._records[0]), rows, escape_formula)
                self._file_version = self._read_file_version()
        except BaseException:
            self._records = saved_records
            raise
        self._change_log += (self._indices_by_id[edit.row_id] for edit in saved_edits)
        return results

    def _try_edit(self, edit: Edit) -> dict[str, str]:
        if (index := self._indices_by_id.get(edit.row_id)) is None:
            return {"status": "invalid", "detail": f"The table has no row with row_id={edit.row_id!r}."}
        record = self.get_record(index)
        current, version = self._read_annotation(record), parse_version(record[VERSION_COLUMN])
        if has_conflict(edit, current, version):
            return {"status": "conflict"}
        annotation = current | edit.changes
        restores_original = annotation == self._read_annotation(record, "original_") | {"reviewed": False}
        try:
            cells = {} if restores_original else self._format_annotation(annotation, record)
        except InputError as error:
            return {"status": "invalid", "detail": format_sentence(error)}
        if cells.get("severity") and "original_severity" not in record:
            self._records = add_grade_columns(self._records)
        cells["reviewed"] = REVIEWED if annotation["reviewed"] else ""
        cells[VERSION_COLUMN] = format_version({field: version[field] + (field in edit.changes) for field in FIELDS})
        if self._vocabulary.is_multilabel:
            cells["task"] = MULTILABEL_TASK
        reason = EXCLUSION_REASON if annotation["labels"] is None else ""
        for member in self._record_indices[index]:
            # The records of one image may disagree, and each then gets back its own annotation.
            originals = _get_original_cells(self._records[member]) if restores_original else {}
            excluded = reason if annotation["reviewed"] else self._initial_reasons[member]
            self._records[member] = self._records[member] | cells | originals | {"excluded": excluded}
        return {"status": "saved"}

    def _format_annotation(self, annotation: Annotation, record: Record) -> Record:
        """Return the cells that give `record` the `annotation`. Raise `InputError` if `train` would reject them."""
        vocabulary, labels, severity = self._vocabulary, annotation["labels"], annotation["severity"]
        if labels is not None and len(labels) != 1 and not vocabulary.is_multilabel:
            raise InputError(f"labels must be null or hold one name, not {labels!r}.")
        cells = {"label": "" if labels is None else format_labels(set(map(vocabulary.add_class, labels)))}
        if severity == self._read_annotation(record)["severity"]:
            severity = record["severity"] if severity else ""
        elif severity:
            severity = vocabulary.add_grade(severity)
        if vocabulary.has_only_grades:
            return cells | {"severity": cells["label"]}
        return cells | ({"severity": severity} if severity or "original_severity" in record else {})

    def _read_annotation(self, record: Record, prefix: str = "") -> Annotation:
        has_grades = "original_severity" in record and not self._vocabulary.has_only_grades
        annotation: Annotation = {
            "labels": self._vocabulary.parse_labels(record.get(f"{prefix}label", "")),
            "severity": self._vocabulary.parse_grade(record.get(f"{prefix}severity", "")) if has_grades else "",
        }
        return annotation if prefix else annotation | {"reviewed": bool(record["reviewed"].strip())}

    def _describe_image(self, index: int) -> dict[str, Any]:
        record = self.get_record(index)
        suggested = self._read_annotation(record, "suggested_")
        return {
            **self._read_annotation(record),
            "id": self._row_ids[index],
            "index": index,
            "version": parse_version(record[VERSION_COLUMN]),
            "path": make_printable(record["path"]),
            "exclusion_reason": self._initial_reasons[self._record_indices[index][0]],
            "original": self._read_annotation(record, "original_"),
            "suggested": None if suggested["labels"] is None else suggested,
            "confidence": _parse_number(record.get("confidence", "")),
        }

    def _describe_vocabulary(self) -> dict[str, Any]:
        vocabulary = self._vocabulary
        return {
            "is_multilabel": vocabulary.is_multilabel,
            "has_only_grades": vocabulary.has_only_grades,
            "has_grades": "original_severity" in self._records[0] and not vocabulary.has_only_grades,
            "classes": list(vocabulary.classes.items()),
            "grades": list(vocabulary.grades.items()),
        }

    def _save_shortcuts(self) -> None:
        shortcuts = {"classes": self._vocabulary.classes, "grades": self._vocabulary.grades}
        if shortcuts != self._saved_shortcuts:
            write_shortcuts(self.path, shortcuts)
            self._saved_shortcuts = shortcuts

    def _read_file_version(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size
        return None


def format_sentence(error: Exception) -> str:
    """Return the message of `error` with a capital letter and a period, as the page shows it."""
    message = str(error).removesuffix(".")
    return f"{message[:1].upper()}{message[1:]}."


def _names_image(cell: str, directory: Path) -> bool:
    return is_file_name(cell) or (directory / cell).is_file()


def _get_original_cells(record: Record) -> Record:
    return {name: record[f"original_{name}"] for name in ("label", "severity") if f"original_{name}" in record}


def _parse_number(cell: str) -> float | None:
    with suppress(ValueError):
        return number if isfinite(number := float(unicodedata.normalize("NFKC", cell).replace(",", "."))) else None
    return None
