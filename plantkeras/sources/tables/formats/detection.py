"""Label format detection from a file's name and first bytes."""

import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from plantkeras.datasets.split_names import parse_split_token
from plantkeras.sources.tables.cells import IMAGE_SUFFIX
from plantkeras.sources.tables.formats.delimited_text import split_lines
from plantkeras.sources.tables.formats.rows import TABLE_SUFFIXES
from plantkeras.utils.text import is_mostly

_HEAD_BYTES = 64_000
_YOLO_LINE = re.compile(r"(\d+(\.0*)?|\d\.\d+e\+\d+)(\s+-?[\d.]+(e[+-]?\d+)?){4,}", re.IGNORECASE)
_BOX_LIST_LINE = re.compile(r"\s\d+(,\d+){4}(\s|$)")
_BINARY_LABEL_FILE = re.compile(r"(label|anno|class).*\.(mat|np[yz]|pkl|rds)$", re.IGNORECASE)
_TEXT_SUFFIXES = (".txt", ".lst", ".list")


class LabelFormat(StrEnum):
    """A label file format. Each value is the format's name in messages."""

    TABLE = "table"
    LIST = "delimited list"
    JSON = "JSON"
    CVAT = "CVAT XML"
    LABELME = "LabelMe"
    PATHS = "list of paths"
    YOLO = "YOLO"
    COCO = "COCO"
    VOC = "Pascal VOC"
    CREATE_ML = "Create ML"
    SUPERVISELY = "Supervisely"
    XML = "unknown XML"
    BINARY_TABLE = "table that must be saved as CSV or xlsx"


READABLE_FORMATS = (LabelFormat.TABLE, LabelFormat.LIST, LabelFormat.JSON, LabelFormat.CVAT, LabelFormat.LABELME)
BOX_FORMATS = (LabelFormat.COCO, LabelFormat.VOC, LabelFormat.YOLO)
YAML_SUFFIXES = (".yaml", ".yml")

# The first format whose patterns all occur in the head or the tail of the file applies.
_SIGNATURES: dict[str, dict[LabelFormat, tuple[str, ...]]] = {
    ".json": {
        LabelFormat.LABELME: (r'"shapes"\s*:', r'"(flags|imagePath)"\s*:'),
        LabelFormat.COCO: (r"\A\s*\{", r'"(images|annotations)"\s*:\s*\[', r'"(categories|licenses|category_id)"\s*:'),
        LabelFormat.CREATE_ML: (r'"annotations?"\s*:', r'"coordinates"\s*:'),
        LabelFormat.SUPERVISELY: (r'"classTitle"\s*:',),
    },
    ".xml": {LabelFormat.CVAT: (r"<annotations[\s>]",), LabelFormat.VOC: (r"<annotation[\s>]",)},
    ".yaml": {LabelFormat.YOLO: (r"(?m)^names\s*:", r"(?m)^(train|val)\s*:")},
}


def identify_format(path: Path) -> LabelFormat | None:
    """Return the format of the file at `path`, or None if it does not appear to label or list images."""
    suffix = path.suffix.lower().replace(".yml", ".yaml")
    if suffix in TABLE_SUFFIXES:
        return LabelFormat.TABLE
    if suffix in (".xls", ".ods", ".parquet") or _BINARY_LABEL_FILE.search(path.name):
        return LabelFormat.BINARY_TABLE
    if suffix not in (*_SIGNATURES, *_TEXT_SUFFIXES, ".jsonl", ".ndjson"):
        return None
    head = read_head(path)
    if suffix in _TEXT_SUFFIXES:
        return _identify_text(path, head)
    # A COCO file may list many images before its annotations and categories.
    tail = read_head(path, offset=max(0, path.stat().st_size - _HEAD_BYTES)) if head and suffix == ".json" else ""
    for label_format, patterns in _SIGNATURES.get(suffix, {}).items():
        if all(re.search(pattern, head + tail) for pattern in patterns):
            return label_format
    # A sidecar with camera metadata names one image, and a label file names several.
    is_sidecar = bool(IMAGE_SUFFIX.search(path.name))
    names_images = len(IMAGE_SUFFIX.findall(head)) > (suffix in _SIGNATURES) and not is_sidecar
    if suffix == ".yaml" or not (names_images or (suffix == ".jsonl" and parse_split_token(path.stem)[1])):
        return None
    return LabelFormat.XML if suffix == ".xml" else LabelFormat.JSON


def read_head(path: Path, offset: int = 0) -> str:
    """Return some text of `path` from byte `offset`, with its ASCII intact in any encoding, or "" if unreadable."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            file.seek(offset)
            return file.read(_HEAD_BYTES).replace(b"\0", b"").decode("utf-8-sig", "ignore")
    return ""


def _identify_text(path: Path, head: str) -> LabelFormat | None:
    lines = [line.strip() for line in head.splitlines()[:200] if line.strip()]
    if not lines:
        return None
    if is_mostly(bool(_YOLO_LINE.fullmatch(line) or _BOX_LIST_LINE.search(line)) for line in lines):
        return LabelFormat.YOLO
    names_images = 2 * sum(bool(IMAGE_SUFFIX.search(line)) for line in lines) >= len(lines)
    affix, split = parse_split_token(path.stem)
    # Image ids without a suffix: unlike the names in a class list, the labels after them recur.
    last_words = [words[-1] for line in lines if len(words := re.split(r"[\s,;|]+", line)) == 2]
    has_recurring_labels = len(last_words) >= 0.9 * len(lines) and 2 * len(set(last_words)) <= len(lines) - 2
    is_named_list = has_recurring_labels and (split or re.search("label|annot|list", affix, re.IGNORECASE))
    if not (names_images or is_named_list or (split and affix.lower() in ("", "list"))):
        return None
    rows = zip(lines, split_lines(lines), strict=True)
    has_labels = is_mostly(len(cells) > 1 or bool(re.search(r"[,;|\t]", line)) for line, cells in rows)
    return LabelFormat.LIST if has_labels else LabelFormat.PATHS
