"""The edits that the page sends, and the versions that detect a conflict between two of them."""

import re
from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

type Field = Literal["labels", "severity", "reviewed"]
type Version = dict[Field, int]
"""A row's version: the number of saved edits of each field. Edits of different fields therefore merge."""

FIELDS: tuple[Field, ...] = get_args(Field.__value__)


class Annotation(TypedDict, total=False):
    """The editable fields of a row. `labels` is None for no label, which excludes a reviewed image."""

    labels: list[str] | None
    severity: str
    reviewed: bool


@dataclass(frozen=True)
class Edit:
    """Assigns `changes` to the row `row_id`, in which the user saw the `previous` values at `version`."""

    row_id: str
    changes: Annotation
    previous: Annotation
    version: Version


def has_conflict(edit: Edit, current: Annotation, version: Version) -> bool:
    """Return whether `edit` would overwrite a value in `current`, at `version`, that its user has not seen.

    The versions detect a value that was changed and changed back. `edit.previous` detects a change in a spreadsheet.
    An edit that changes no value, such as a retry after a lost response, has no conflict.
    """

    def is_current(annotation: Annotation, field: Field) -> bool:
        value = annotation.get(field)
        return (sorted(value) if isinstance(value, list) else value) == current.get(field)

    return any(
        edit.version.get(field) != version[field] or not is_current(edit.previous, field)
        for field in FIELDS
        if field in edit.changes and not is_current(edit.changes, field)
    )


def format_version(version: Version) -> str:
    """Return `version` as a cell such as `v2.0.2`, which a spreadsheet converts to neither a number nor a date."""
    return "v" + ".".join(str(version[field]) for field in FIELDS)


def parse_version(cell: str) -> Version:
    """Return the version in `cell`, or zeros if it has none."""
    counts = re.findall(r"\d{1,15}", cell)
    return dict(zip(FIELDS, map(int, counts), strict=True)) if len(counts) == len(FIELDS) else dict.fromkeys(FIELDS, 0)
