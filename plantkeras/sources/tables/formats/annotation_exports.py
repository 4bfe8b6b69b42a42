"""JSON and XML label files and the image-level exports of annotation tools, converted to rows of text."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from plantkeras.datasets.split_names import parse_split_name
from plantkeras.errors import InputError
from plantkeras.sources.tables.formats.rows import Row, decode_text, require_table_size
from plantkeras.utils.text import normalize_header

type Record = dict[str, Any]

ANNOTATION_SUFFIXES = (".json", ".jsonl", ".ndjson", ".xml")

_LABEL_STUDIO_VALUE_KEYS = ({"choices"}, {"rating"}, {"number"}, {"text"})
"""The keys of an image-level result. A per-region result also has the region's coordinates, and a relation has none."""
_CVAT_UNDEFINED = "__undefined__"


def create_format_error(name: object, format_name: str) -> InputError:
    """Create the error for the label file `name`, whose format `format_name` has no reader."""
    return InputError(
        f"{name} holds labels in a format that is not read: {format_name}. "
        "Export class directories, a table with the columns path,label, or boxes as COCO, Pascal VOC or YOLO."
    )


def read_annotations(path: Path) -> list[Row]:
    """Return a header and a row per record of a JSON, JSON Lines or XML file. A list of labels is a JSON array."""
    require_table_size(path)
    try:
        if path.suffix.lower() == ".xml":
            return _convert_to_rows(_read_cvat(path))
        if path.suffix.lower() == ".json":
            return _convert_to_rows(_extract_records(path, parse_json(path.read_bytes(), path)))
        lines = enumerate(re.split(r"\r\n?|\n", decode_text(path)), 1)
        return _convert_to_rows(parse_json(line.strip() or "{}", f"{path}, line {number}") for number, line in lines)
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise create_format_error(path, "JSON of an unknown layout") from error


def read_labelme(paths: Sequence[Path]) -> list[Row]:
    """Return a header and a row for each of `paths`, LabelMe's per-image JSON files, with its flags as the label."""
    records = []
    for path in paths:
        try:
            document = parse_json(path.read_bytes(), path)
            labels = [name for name, is_set in (document.get("flags") or {}).items() if is_set]
            image = path.parent / document["imagePath"].replace("\\", "/")
        except (AttributeError, KeyError) as error:
            raise InputError(f"{path} is not a valid LabelMe file: it needs imagePath and flags.") from error
        name = str(image) if image.is_file() else image.name
        records.append({"path": name, "label": labels if labels and "__ignore__" not in labels else None})
    if not any(record["label"] for record in records):
        raise create_format_error(paths[0], "LabelMe shapes without image-level flags")
    return _convert_to_rows(records)


def expand_via_rows(path: Path, rows: list[Row]) -> list[Row]:
    """Return `rows`, with a column for each file attribute if `path` is a VGG Image Annotator (VIA) CSV export."""
    for index, header in enumerate(rows[:10]):
        headings = list(map(normalize_header, header.cells))
        if {"filename", "fileattributes", "regioncount"} <= set(headings):
            name, attributes = headings.index("filename"), headings.index("fileattributes")
            data_rows = rows[index + 1 :]
            entries = (
                (row.get_cell(name), parse_json(row.get_cell(attributes).strip() or "{}", f"{path}, row {row.number}"))
                for row in data_rows
            )
            new_header, *new_rows = _convert_to_rows(_convert_via(path, entries))
            return [new_header, *(Row(old.number, new.cells) for old, new in zip(data_rows, new_rows, strict=True))]
    return rows


def parse_json(data: bytes | str, location: object) -> Any:
    """Return the JSON document in `data`. Raise `InputError`, naming `location`, if it is malformed."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location} is not valid JSON ({error}). Export it again as UTF-8.") from error


def parse_xml(path: Path) -> ElementTree.Element:
    """Return the root element of the XML file at `path`. Raise `InputError` if it is malformed."""
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML ({error}). Export it again.") from error


def _extract_records(path: Path, document: Any) -> list[Record]:
    if isinstance(document, list):
        is_label_studio = any("data" in task and {"annotations", "completions"} & task.keys() for task in document)
        return _convert_label_studio(path, document) if is_label_studio else document
    if {"images", "annotations"} <= document.keys():
        raise create_format_error(path, "COCO without categories")
    entries = document.get("_via_img_metadata", document)
    if all(isinstance(entry, dict) and "file_attributes" in entry for entry in entries.values()):
        return _convert_via(path, ((entry["filename"], entry["file_attributes"]) for entry in entries.values()))
    arrays = {key: each for key, each in document.items() if isinstance(each, list) and each and type(each[0]) is dict}
    if arrays and all(map(parse_split_name, arrays)):
        return [{"split": split} | record for split, records in arrays.items() for record in records]
    if len(arrays) == 1:
        return arrays.popitem()[1]
    if arrays or not all(Path(name).suffix for name in document):
        raise create_format_error(path, "JSON of an unknown layout")
    return [{"path": name} | (value if type(value) is dict else {"label": value}) for name, value in document.items()]


def _convert_label_studio(path: Path, tasks: list[Record]) -> list[Record]:
    """Convert `tasks` to records with one key per image-level control. Conflicting annotations give no value."""
    records, choice_controls = [], set[str]()
    for task in tasks:
        answers = defaultdict[str, list[object]](list)
        for annotation in task.get("annotations") or task.get("completions") or ():
            results = () if annotation.get("was_cancelled") else annotation["result"]
            for result in results:
                if set(result.get("value", ())) in _LABEL_STUDIO_VALUE_KEYS:
                    ((kind, value),) = result["value"].items()
                    control = result.get("from_name", "choice")
                    answers[control].append(sorted(value) if isinstance(value, list) else value)
                    if kind == "choices":
                        choice_controls.add(control)
        values = {name: each[0] if each.count(each[0]) == len(each) else None for name, each in answers.items()}
        records.append((task["data"], values))
    if not any(values for _, values in records):
        raise create_format_error(path, "Label Studio without image-level choices")
    if len(choice_controls) == 1:
        for _, values in records:
            values["label"] = values.pop(min(choice_controls), None)
    return [data | values for data, values in records]


def _convert_via(path: Path, entries: Iterable[tuple[str, Any]]) -> list[Record]:
    """Convert (file name, attributes) `entries` to records. A checkbox attribute becomes its selected options."""
    records = []
    for name, attributes in entries:
        values = attributes if isinstance(attributes, dict) else {}
        selected = {key: [*filter(each.get, each)] or None for key, each in values.items() if isinstance(each, dict)}
        records.append({"filename": name} | values | selected)
    if not any(len(record) > 1 for record in records):
        raise create_format_error(path, "VIA regions without file attributes")
    return records


def _read_cvat(path: Path) -> list[Record]:
    """Convert each image to a record with its tags as `label`, and one key per attribute of those tags."""
    root = parse_xml(path)
    if root.find("image/tag") is None:
        raise create_format_error(path, "CVAT shapes without tags" if root.tag == "annotations" else "unknown XML")
    images = root.findall("image")
    tag_lists = [[tag.get("label") for tag in image.iterfind("tag")] for image in images]
    # A tag that every image has, such as "leaf", only carries the attributes.
    has_labels = root.find("image/tag/attribute") is None or len({frozenset(tags) for tags in tag_lists if tags}) > 1
    records: list[Record] = []
    for image, tags in zip(images, tag_lists, strict=True):
        record = {"path": image.get("name")} | ({"label": tags or None} if has_labels else {})
        attributes = defaultdict[str, set[str]](set)
        for attribute in image.iterfind("tag/attribute"):
            name = attribute.get("name", "")
            attributes[f"tag {name}" if name in record else name] |= {attribute.text or ""} - {"", _CVAT_UNDEFINED}
        record["split"] = parse_split_name(image.get("subset", ""))
        records.append(record | {name: sorted(values) or None for name, values in attributes.items()})
    return records


def _convert_to_rows(records: Iterable[Record]) -> list[Row]:
    numbered = [(number, record) for number, record in enumerate(records, 1) if record.keys()]
    header = list(dict.fromkeys(key for _, record in numbered for key in record))
    # An empty list is an image without labels, unless all are empty.
    filled = {key for _, record in numbered for key, value in record.items() if value != []}
    rows = [Row(0, list(map(str, header)))]
    for number, record in numbered:
        rows.append(Row(number, [_format_cell(record.get(key)) if key in filled else "" for key in header]))
    return rows


def _format_cell(value: object) -> str:
    if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list | dict):
        value = value[0]
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)
