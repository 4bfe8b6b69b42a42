"""The columns of the tables that `suggest` and `review` write, beyond those of a run's split.csv."""

import re
from collections.abc import Iterable
from pathlib import Path

type Record = dict[str, str]
"""One row's unescaped cells by heading. Every record of a table has the same keys, in the same order."""

MULTILABEL_TASK, SEVERITY_TASK = "multilabel", "severity"
"""Values of the column `task`, which is empty or absent for one label for each image."""
REVIEWED = "yes"
"""The value of the column `reviewed` in a row that the user has labeled, kept or excluded."""
EXCLUSION_REASON = "excluded in review"
"""A value of the column `excluded`. Runs store it and `suggest` compares it, so it must not change."""
VERSION_COLUMN = "review_version"
"""Holds each row's version, so that a conflict is still detected after the server has restarted."""

_PROBABILITY_HEADING = re.compile(r"p\((?P<is_grade>severity=)?(?P<name>.+)\)", re.DOTALL | re.IGNORECASE)


def read_task(records: list[Record]) -> str:
    """Return the task of `records`, as a value of the column `task`. A run does not state `SEVERITY_TASK`."""
    tasks = {record.get("task") for record in records}
    if MULTILABEL_TASK in tasks:
        return MULTILABEL_TASK
    if "original_severity" not in records[0]:
        return ""
    pairs = {(record["original_label"], record["original_severity"]) for record in records} - {("", "")}
    has_only_grades = bool(pairs) and all(label == severity for label, severity in pairs)
    return SEVERITY_TASK if has_only_grades or SEVERITY_TASK in tasks else ""


def format_probability_heading(name: str, *, is_grade: bool) -> str:
    """Return the heading of the column with the probability of the class or grade `name`."""
    return f"p(severity={name})" if is_grade else f"p({name})"


def parse_probability_headings(header: Iterable[str], *, is_grade: bool) -> list[str]:
    """Return the names of the classes, or of the grades, that have a probability column in `header`."""
    matches = filter(None, map(_PROBABILITY_HEADING.fullmatch, header))
    return [match["name"] for match in matches if bool(match["is_grade"]) == is_grade]


def format_path_cell(path: Path, directory: Path) -> str:
    """Return the absolute `path` for a table in `directory`: relative if it is inside, so that both can move."""
    if not path.is_relative_to(directory):
        return str(path)
    relative = path.relative_to(directory).as_posix()
    return relative if relative[0].isalnum() else f"./{relative}"  # A leading "-" or "=" would need escaping.
