"""The table under review: the annotation of each image, and the file that every edit is saved to."""

import secrets
import shlex
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from plantkeras.apps.review.edits import FIELDS, Annotation, Edit, format_version, has_conflict, parse_version
from plantkeras.apps.review.records import add_annotation_columns, get_annotation_cells, get_image_key
from plantkeras.apps.review.shortcuts import Shortcuts
from plantkeras.apps.review.vocabulary import TASKS, Grades
from plantkeras.datasets.manifest import Sample, apply_optional_cells
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.errors import InputError
from plantkeras.predictions import format_labels
from plantkeras.sources.boxes.geometry import parse_numbers
from plantkeras.sources.tables.cells import is_file_name
from plantkeras.sources.tables.review_columns import EXCLUSION_REASON, REVIEWED, VERSION_COLUMN, Record, read_task
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.csv_io import escape_formula, write_csv
from plantkeras.utils.files import write_json
from plantkeras.utils.text import format_count, make_printable


class ReviewTable:
    """The records of a review. Its methods are thread-safe.

    Args:
        records: From `read_records`.
        path: Where the records are saved. Their relative paths start from its directory.
        keep_healthy: The source option.

    Attributes:
        images: The `path` and `box` of each image. An image's index in the other methods refers to this list.
    """

    def __init__(self, records: list[Record], path: Path, keep_healthy: bool) -> None:
        self.path, self.train_command = path, make_printable(shlex.join(["plantkeras", "train", str(path)]))
        self._records = [record | {VERSION_COLUMN: record.get(VERSION_COLUMN, "")} for record in records]
        self._lock, self._file_version = threading.Lock(), self._read_file_version()
        indices = index_by_key(map(get_image_key, records))
        # A row of totals or of units stays in the table, but is not an image.
        indices = {key: indices[key] for key in indices if is_file_name(key[0]) or (path.parent / key[0]).is_file()}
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
        # A cursor is this process's id and a length of the log, which lists every index, then that of each edit.
        self._process_id, self._change_log = secrets.token_hex(8), list(range(len(indices)))

        self._shortcuts_path, shortcuts = path.with_name(f".{path.name}.keys"), {}
        with suppress(OSError, ValidationError):
            if path.exists():  # Without the saved table, the review begins anew.
                shortcuts = TypeAdapter(dict[str, Shortcuts]).validate_json(self._shortcuts_path.read_bytes())
        records = [records[member] for members in self._record_indices for member in members]
        self._task_name = read_task(records)
        self._task = TASKS[self._task_name]
        self._classes = self._task.label_type(records, "label", shortcuts.get("classes", {}), keep_healthy)
        self._grades = Grades(records, self._task.grade_column, shortcuts.get("grades", {}), keep_healthy)

    def format_progress(self) -> str:
        """Return a sentence with the number of reviewed images."""
        count = sum(bool(self.get_record(index)["reviewed"].strip()) for index in range(len(self.images)))
        return f"{count:,} of {format_count(len(self.images), 'image')} reviewed."

    def get_record(self, index: int) -> Record:
        """Return the first record of the image at `index`."""
        return self._records[self._record_indices[index][0]]

    def rank_images(self) -> list[int]:
        """Return the indices of the images in display order: by any label issue score, or else as in the table."""
        records = map(self.get_record, range(len(self.images)))
        scores = [parse_numbers([each.get("score")]) if "suggested_label" in each else [] for each in records]
        return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)

    def add_name(self, kind: str, name: str) -> dict[str, Any]:
        """Add `name` as a `kind` of "class" or "grade". Return its spelling as `name`, with the `classes` and `grades`.

        Raises:
            InputError: If `train` would not accept it.
        """
        with self._lock:
            name = {"class": self._classes, "grade": self._grades}[kind].add_name(name)
            self._save_shortcuts()
            return {"name": name} | self._describe_names()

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
            start = int(length) if process_id == self._process_id and length.isdecimal() else 0
            return self._describe_names() | {
                "results": results,
                "rows": list(map(self._describe_image, sorted(set(self._change_log[start:])))),
                "cursor": f"{self._process_id}:{len(self._change_log)}",
            }

    def _save_edits(self, edits: Sequence[Edit]) -> list[dict[str, str]]:
        if self._read_file_version() not in (self._file_version, None):
            raise InputError(f"Another program has changed {self.path}. Stop `plantkeras review`, and run it again.")
        saved_records, self._records = self._records, list(self._records)
        try:
            results = list(map(self._try_edit, edits))
            if any(result["status"] == "saved" for result in results):
                self._save_shortcuts()
                rows = (list(record.values()) for record in self._records)
                write_csv(self.path, list(self._records[0]), rows, escape_formula)
                self._file_version = self._read_file_version()
        except BaseException:
            self._records = saved_records
            raise
        return results

    def _try_edit(self, edit: Edit) -> dict[str, str]:
        if (index := self._indices_by_id.get(edit.row_id)) is None:
            return {"status": "invalid", "detail": f"The table has no row with row_id={edit.row_id!r}."}
        self._change_log.append(index)  # The page also needs the row of a refused edit.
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
        self._records = add_annotation_columns(self._records, cells)
        cells["reviewed"] = REVIEWED if annotation["reviewed"] else ""
        cells[VERSION_COLUMN] = format_version({field: version[field] + (field in edit.changes) for field in FIELDS})
        reason = EXCLUSION_REASON if annotation["labels"] is None else ""
        for member in self._record_indices[index]:
            # The records of one image may disagree, and each then gets back its own annotation.
            originals = get_annotation_cells(self._records[member], "original_") if restores_original else {}
            excluded = reason if annotation["reviewed"] else self._initial_reasons[member]
            self._records[member] = self._records[member] | cells | originals | {"excluded": excluded}
        return {"status": "saved"}

    def _format_annotation(self, annotation: Annotation, record: Record) -> Record:
        """Return the cells that give `record` the `annotation`. Raise `InputError` if `train` would reject them."""
        labels, severity = annotation["labels"], annotation["severity"]
        if labels is not None and len(labels) not in self._task.label_counts:
            raise InputError(f"labels must be null or hold one name, not {labels!r}.")
        label = "" if labels is None else format_labels(set(map(self._classes.add_name, labels)))
        cells = get_annotation_cells(record)
        if severity != self._read_annotation(record)["severity"]:  # An invalid grade may stay, but not be entered.
            cells["severity"] = severity and self._grades.add_name(severity)
        return {name: cell if name == self._task.grade_column else label for name, cell in cells.items()}

    def _read_annotation(self, record: Record, prefix: str = "") -> Annotation:
        cells = get_annotation_cells(record, prefix)
        (grade,) = self._grades.parse_cell(cells.get(self._task.grade_column, "")) or [""]
        annotation: Annotation = {"labels": self._classes.parse_cell(cells["label"]), "severity": grade}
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
            "confidence": next(iter(parse_numbers([record.get("confidence")])), None),
        }

    def _describe_names(self) -> dict[str, Any]:
        return {
            "task": self._task_name,
            "has_grades": self._task.grade_column in get_annotation_cells(self._records[0]),
            "classes": list(self._classes.shortcuts.items()),
            "grades": list(self._grades.shortcuts.items()),
        }

    def _save_shortcuts(self) -> None:
        write_json(self._shortcuts_path, {"classes": self._classes.shortcuts, "grades": self._grades.shortcuts})

    def _read_file_version(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size
        return None


def format_sentence(error: Exception) -> str:
    """Return the message of `error` with a capital letter and a period, as the page shows it."""
    message = str(error).removesuffix(".")
    return f"{message[:1].upper()}{message[1:]}."
