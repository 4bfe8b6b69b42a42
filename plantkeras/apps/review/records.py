"""The columns of a review table, which has one layout for every source."""

from collections.abc import Iterable

from plantkeras.sources.tables.formats.rows import Table
from plantkeras.sources.tables.review_columns import Record
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.text import normalize_header

ANNOTATION_COLUMNS = ("label", "severity")


def get_image_key(record: Record) -> tuple[str, str]:
    """Return the path and the box of `record`. The records with one key are one image, and are edited together."""
    return record["path"], record.get("box", "")


def get_annotation_cells(record: Record, prefix: str = "") -> Record:
    """Return the `ANNOTATION_COLUMNS` of `record` under `prefix`. One without an original is the user's own column."""
    return {name: record.get(prefix + name, "") for name in ANNOTATION_COLUMNS if f"original_{name}" in record}


def add_annotation_columns(records: list[Record], names: Iterable[str]) -> list[Record]:
    """Return `records` with empty cells, and originals, for those of the annotation columns `names` that they lack."""
    cells = {
        prefix + name: "" for name in names if f"original_{name}" not in records[0] for prefix in ("", "original_")
    }
    if not cells:
        return records
    headings = make_unique_headings(records[0], reserved=cells)
    return [dict(zip(headings, record.values(), strict=True)) | cells for record in records]


def make_unique_headings(header: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Return `header`, with the number of its column after each heading that repeats or is `reserved`."""
    reserved_keys, headings = set(map(normalize_header, reserved)), list[str]()
    for number, heading in enumerate(header, 1):
        while heading in headings or normalize_header(heading) in reserved_keys:
            heading = f"{heading} ({number})"
        headings.append(heading)
    return headings


def unescape_rows(table: Table) -> list[Record]:
    """Return the records of a `table` that a run or `review` wrote."""
    headings = make_unique_headings(map(unescape_cell, table.header))
    records = [{name: unescape_cell(row.get_cell(i).strip()) for i, name in enumerate(headings)} for row in table.rows]
    return [each | {"task": normalize_header(each["task"])} if "task" in each else each for each in records]
