"""`Sample` and `Manifest`, which every source is read into, and their CSV format."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from plantkeras.datasets.grades import order_grades
from plantkeras.errors import InputError
from plantkeras.predictions import LABEL_SEPARATOR, NO_LABELS, format_labels
from plantkeras.utils.csv_io import read_csv, write_csv
from plantkeras.utils.text import normalize_header

SPLITS = ("train", "val", "test")
COLUMNS = ("path", "label", "group", "split", "source", "sha256", "excluded")
OPTIONAL_COLUMNS: dict[str, Callable[[Sample], str]] = {
    "task": lambda sample: "" if sample.labels is None else "multilabel",
    "severity": lambda sample: sample.severity,
    "box": lambda sample: format_box(sample.box),
}
"""The columns that follow `COLUMNS` if any sample has a value for them, and the functions that return it."""
REVIEW_COLUMNS = ("suggested_label", "score", "original_label", "original_severity", "reviewed", "review_version")
"""The columns that `review` may add to a split.csv."""


type PixelBox = tuple[int, int, int, int]
"""The x, y, width and height of a rectangle in the upright image."""


class ByteRange(NamedTuple):
    """The location of an encoded image inside a TFRecord shard."""

    shard: Path
    start: int
    length: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """One manifest row: an image with its label, group and split."""

    path: Path
    """Absolute. For prepared records, the path of the original file."""
    label: str
    """With `labels`, their text from `format_labels`. In a source with grades alone, the grade."""
    labels: tuple[str, ...] | None = None
    """In a multi-label source, the sorted labels, of which there may be none."""
    severity: str = ""
    """The grade as the table spells it, or empty if there is none."""
    box: PixelBox | None = None
    """If set, the sample is this crop of its image. `path` and `sha256` remain those of the whole image."""
    group: str = ""
    """The samples of one group are always in the same split."""
    group_id: str = field(default="", compare=False)
    """The id that the source gave. Unlike `group`, it has no source prefix and is not renamed when groups merge."""
    split: str = ""
    source: str = ""
    sha256: str = ""
    excluded: str = ""
    """The reason why the sample is neither trained on nor scored, or empty if it is included."""
    mask_path: Path | None = None
    """The source's own segmented image, with the leaf on black."""
    label_mask_path: Path | None = None
    """The file of `--masks` that marks its leaf and lesions. With one, `label` may be empty."""
    byte_range: ByteRange | None = None
    origin: str = field(default="", compare=False)
    """The label file and row that the sample was read from, for messages."""

    @property
    def class_names(self) -> tuple[str, ...]:
        """The individual labels: `labels` in a multi-label source, and otherwise `label` alone."""
        return (self.label,) if self.labels is None else self.labels

    @property
    def sample_id(self) -> str:
        """The key of the sample's pixels in records and caches."""
        return "-".join(map(str, (self.sha256, *self.box))) if self.box else self.sha256


@dataclass(frozen=True)
class Manifest:
    """The samples of a dataset, including the excluded ones."""

    samples: list[Sample]
    messages: list[str] = field(default_factory=list)
    """Log messages about how the source was read and split."""

    @property
    def included_samples(self) -> list[Sample]:
        return [sample for sample in self.samples if not sample.excluded]

    @property
    def masked_samples(self) -> list[Sample]:
        """The included samples that have a label mask."""
        return [sample for sample in self.included_samples if sample.label_mask_path]

    @property
    def is_multilabel(self) -> bool:
        """Whether the samples have `labels`."""
        return any(sample.labels is not None for sample in self.samples)

    @property
    def has_only_grades(self) -> bool:
        """Whether the source has grades and no labels, so that each sample's `label` is its `severity`."""
        samples = self.included_samples
        return bool(samples) and all(each.labels is None and each.label == each.severity != "" for each in samples)

    @property
    def classes(self) -> list[str]:
        """The sorted individual labels of the included samples, or `grades` if `has_only_grades`."""
        if self.has_only_grades:
            return self.grades
        return sorted({name for sample in self.included_samples for name in sample.class_names} - {""})

    @property
    def grades(self) -> list[str]:
        """The grades of the included samples, from the lowest to the highest."""
        return order_grades(sample.severity for sample in self.included_samples if sample.severity)

    @property
    def separate_grades(self) -> list[str]:
        """`grades`, unless they are the `classes`."""
        return [] if self.has_only_grades else self.grades

    @property
    def independent_labels(self) -> Counter[str]:
        """The number of included samples that have each label in their `labels`. Empty without multi-label samples."""
        return Counter(name for sample in self.included_samples for name in sample.labels or ())

    @property
    def skipped(self) -> list[dict[str, str]]:
        return [{"path": str(sample.path), "reason": sample.excluded} for sample in self.samples if sample.excluded]

    def get_split(self, *splits: str) -> list[Sample]:
        """Return the included samples that are in any of `splits`, in manifest order."""
        return [sample for sample in self.included_samples if sample.split in splits]


def format_box(box: PixelBox | None) -> str:
    """Return `box` as a CSV cell: x, y, width and height with spaces between them, or "" for None."""
    return " ".join(map(str, box or ()))


def replace_labels(sample: Sample, labels: Iterable[str]) -> Sample:
    """Return `sample` as a multi-label sample with `labels`, among which `NO_LABELS` is not a label."""
    names = tuple(sorted({label for label in labels if label.casefold() != NO_LABELS}))
    return replace(sample, label=format_labels(names), labels=names)


def map_labels(sample: Sample, names: Mapping[str, str]) -> Sample:
    """Return `sample` with each individual label that is a key of `names` replaced by its value."""
    if sample.labels is None:
        return replace(sample, label=names[sample.label]) if sample.label in names else sample
    return replace_labels(sample, (names.get(label, label) for label in sample.labels))


def list_optional_columns(samples: Sequence[Sample]) -> list[str]:
    """Return the `OPTIONAL_COLUMNS` for which any of `samples` has a value."""
    return [name for name, get_value in OPTIONAL_COLUMNS.items() if any(map(get_value, samples))]


def has_sample_columns(header: Sequence[str]) -> bool:
    """Return whether `write_samples` could have written `header`, apart from any `REVIEW_COLUMNS`."""
    optional = set(header[len(COLUMNS) :])
    return tuple(header[: len(COLUMNS)]) == COLUMNS and optional <= {*OPTIONAL_COLUMNS, *REVIEW_COLUMNS}


def has_review_columns(header: Sequence[str]) -> bool:
    """Return whether `header` is that of a table that `review` saved."""
    return {"path", "label", "excluded", "original_label", "reviewed"} <= set(header)


def restore_headings(header: Sequence[str]) -> list[str]:
    """Return `header` with the headings as `review` or `suggest` wrote them, if it did: `Original Label` is one."""
    names = *COLUMNS[:2], "excluded", *OPTIONAL_COLUMNS, *REVIEW_COLUMNS, "suggested_severity", "confidence"
    missing = {normalize_header(name): name for name in names if name not in (*header, "score")}
    restored = [missing.pop(normalize_header(heading), heading) for heading in header]
    is_own_table = has_review_columns(restored) or {"path", "label", "suggested_label"} <= set(restored)
    return restored if is_own_table else list(header)


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
    """Write `samples` to the CSV file `path`, with the `COLUMNS` of split.csv and the optional ones that they use."""
    samples = list(samples)
    optional = list_optional_columns(samples)
    rows = (
        [*(getattr(sample, name) for name in COLUMNS), *(OPTIONAL_COLUMNS[name](sample) for name in optional)]
        for sample in samples
    )
    write_csv(path, [*COLUMNS, *optional], rows)


def read_samples(path: Path) -> list[Sample]:
    """Return the samples that `write_samples` wrote to `path`."""
    samples = []
    for row in read_csv(path):
        fields: dict[str, Any] = {name: row[name] for name in COLUMNS[1:]}
        sample = Sample(path=Path(row["path"]), severity=row.get("severity", ""), **fields)
        samples.append(apply_optional_cells(sample, row))
    return samples


def apply_optional_cells(sample: Sample, row: Mapping[str, str]) -> Sample:
    """Return `sample` with the `labels` and the `box` that its `row` of split.csv gives."""
    if values := row.get("box", "").split():
        if len(values) != 4 or not all(map(str.isdecimal, values)):
            location = sample.origin or sample.path
            raise InputError(f'{location}: the box "{row["box"]}" is not four integers: x, y, width and height.')
        x, y, width, height = map(int, values)
        sample = replace(sample, box=(x, y, width, height))
    if normalize_header(row.get("task", "")) == "multilabel" and sample.label:
        names = re.split(rf"\s{re.escape(LABEL_SEPARATOR.strip())}\s", sample.label)  # Also at no-break spaces.
        sample = replace_labels(sample, filter(None, map(str.strip, names)))
    return sample


def strip_source_prefix(sample: Sample) -> str:
    """Return the group of `sample` without the `SOURCE/` prefix that it has among several sources."""
    return sample.group.rpartition(f"{sample.source}/")[2] if sample.source else sample.group
