"""Class-name maps, which give names to numeric labels."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from plantkeras.datasets.split_names import parse_split_token
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.cells import IMAGE_SUFFIX, has_letter
from plantkeras.sources.tables.formats.detection import YAML_SUFFIXES, LabelFormat, identify_format, read_head
from plantkeras.sources.tables.formats.rows import Row, decode_text, read_sheets
from plantkeras.utils.text import normalize_header, normalize_text, quote_names, strip_zero_decimal

type ClassNames = dict[int, str] | list[str]
"""The names by id, or as a list if their file gives no ids."""

_MAX_BYTES = 10**6
_MAP_NAME = re.compile(r"class|label|categor|disease|names|map|synset|^data(set)?\.ya?ml$", re.IGNORECASE)
# Any prose parses as a list of names, so a .txt file needs a conventional name.
_TEXT_MAP_NAME = re.compile(r"(class|label|categor|disease|synset|name|map|word|list|id|ind|num|to|2|i?e?s|y|ex|ping)+")
_YOLO_NAMES = re.compile(r"(?m)^names\s*:")
_MAP_SUFFIXES = (".json", *YAML_SUFFIXES, ".txt", ".names", ".labels", ".csv", ".tsv")
_NESTED_KEYS = ("id2label", "label2id", "names", "classes", "class_names", "labels")
_ID_FIRST = re.compile(r'(\d+)[\s,;:=|]+"?([^,;|\t]+?)"?')
_ID_LAST = re.compile(r'"?([^,;|\t]+?)"?\s*[,;:=|\t]\s*(\d+)')


def find_class_maps(paths: Iterable[Path]) -> dict[Path, ClassNames]:
    """Return the names in each class-name map among `paths`. They are empty for a file that is only named like one."""
    return {path: names for path in filter(_is_candidate, paths) if (names := _read_map(path)) is not None}


def resolve_class_names(labels: Collection[str], maps: dict[Path, ClassNames]) -> tuple[dict[str, str], list[str]]:
    """Return the name of each of `labels` if all are integers and the `maps` that cover them agree, and notes."""
    if not labels or not maps or not all(map(str.isdecimal, labels)):
        return {}, []
    matches = {path: names for path, entries in maps.items() if (names := _match_labels(labels, entries))}
    if not matches or any(names != next(iter(matches.values())) for names in matches.values()):
        reason = "they disagree" if matches else "none is a class-name map that matches the labels unambiguously"
        return {}, [
            f"Not read as class names: {quote_names(path.name for path in matches or maps)}, since {reason}. "
            f"Name the labels {quote_names(sorted(labels, key=int))} with --rename ID=NAME."
        ]
    path, names = next(iter(matches.items()))
    pairs = quote_names((f"{label}={name}" for label, name in names.items()), 3)
    return names, [f"Class names are from {path.name}: {pairs}. --keep-class-ids keeps the numbers."]


def translate_options(options: SourceOptions, names: dict[str, str]) -> SourceOptions:
    """Return `options` with the ids in `rename` and `drop` replaced by their `names`."""
    targets = {old: names.get(new, new) if old in names and old != new else new for old, new in options.rename.items()}
    rename = {names.get(old, old): new for old, new in targets.items()}
    drop = [label if label in rename.values() else names.get(label, label) for label in options.drop]
    return replace(options, rename=rename, drop=drop)


def _match_labels(labels: Collection[str], entries: ClassNames) -> dict[str, str]:
    ids = set(map(int, labels))
    if isinstance(entries, list):
        if not ids & {0, len(entries)}:  # The list could be numbered from 0 or from 1.
            return {}
        entries = dict(enumerate(entries, 0 if 0 in ids else 1))
    return {label: entries[int(label)] for label in sorted(labels, key=int)} if ids <= entries.keys() else {}


def _is_candidate(path: Path) -> bool:
    """Return whether `path` is named like a class-name map, or is a YAML file with YOLO's `names` under any name."""
    if path.suffix.lower() in YAML_SUFFIXES and _YOLO_NAMES.search(read_head(path)):
        return True
    is_named = path.suffix.lower() in _MAP_SUFFIXES and bool(_MAP_NAME.search(path.name)) and path.is_file()
    return is_named and not parse_split_token(path.stem)[1] and identify_format(path) is not LabelFormat.LIST


def _read_map(path: Path) -> ClassNames | None:
    """Parse the class-name map at `path`. Return None if the file labels images instead."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            return None
        text = decode_text(path)
        if path.suffix.lower() in YAML_SUFFIXES:
            return _parse_document(yaml.load(text, yaml.BaseLoader))  # Every scalar is a string.
        if IMAGE_SUFFIX.search(text):
            return None
        match path.suffix.lower():
            case ".json":
                return _parse_document(json.loads(text))
            case ".csv" | ".tsv":
                return _parse_rows(read_sheets(path)[""])
    except OSError, ValueError, RecursionError, yaml.YAMLError:
        return []
    is_conventional = path.suffix.lower() != ".txt" or _TEXT_MAP_NAME.fullmatch(normalize_header(path.stem))
    return _parse_lines([line.strip() for line in text.splitlines() if line.strip()]) if is_conventional else []


def _parse_rows(rows: list[Row]) -> ClassNames:
    """Parse `rows` of one id and one name each, skipping titles and headers, which have no id."""
    lines = ([strip_zero_decimal(cell).strip() for cell in row.cells if cell.strip()] for row in rows)
    entries = [sorted(cells, key=str.isdecimal, reverse=True) for cells in lines if any(map(str.isdecimal, cells))]
    return _index_by_id([(key, name) for key, name in entries]) if all(len(cells) == 2 for cells in entries) else []


def _parse_document(document: Any, *, is_nested: bool = False) -> ClassNames:
    """Parse a JSON or YAML `document`. If it `is_nested` under a key, names may be numbers or repeat."""
    if isinstance(document, list):
        are_names = all(isinstance(name, str) and name.strip() for name in document)
        return list(map(normalize_text, document)) if are_names else []
    if not isinstance(document, dict):
        return []
    for key in _NESTED_KEYS:
        if isinstance(document.get(key), list | dict):
            return _parse_document(document[key], is_nested=True)
    if not all(isinstance(value, str | int) for value in document.values()):
        return []
    pairs = [(key, str(value)) for key, value in document.items()]
    names = _index_by_id(pairs) or _index_by_id([(value, key) for key, value in pairs])
    if is_nested and not names and all(key.isdecimal() and name.strip() for key, name in pairs):
        return {int(key): normalize_text(name) for key, name in pairs}
    return names


def _parse_lines(lines: list[str]) -> ClassNames:
    for pattern, order in ((_ID_FIRST, (1, 2)), (_ID_LAST, (2, 1))):
        matches = [pattern.fullmatch(line) for line in lines]
        if all(matches[1:]) and len(lines) > 1:  # The first line may be a header.
            return _index_by_id([(match[order[0]], match[order[1]]) for match in matches if match])
    return [] if any(map(str.isdecimal, lines)) else list(map(normalize_text, lines))


def _index_by_id(pairs: Sequence[tuple[str, str]]) -> dict[int, str]:
    """Index the (id, name) `pairs`. Return {} unless both are unique, as they are not in a table of image labels."""
    names = {int(key): normalize_text(name) for key, name in pairs if key.isdecimal() and has_letter(name)}
    return names if len(set(names.values())) == len(pairs) else {}
