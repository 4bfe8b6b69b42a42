"""Label table reader: converts each row of a label file to a sample."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from plantkeras.datasets.manifest import (
    COLUMNS,
    SPLITS,
    Manifest,
    Sample,
    apply_optional_cells,
    has_sample_columns,
    map_labels,
    read_samples,
    replace_labels,
)
from plantkeras.datasets.split_names import parse_split_name
from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.predictions import NO_LABELS
from plantkeras.sources.boxes.geometry import attach_boxes
from plantkeras.sources.boxes.table_columns import read_boxes
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables import row_labels
from plantkeras.sources.tables.class_names import ClassNames
from plantkeras.sources.tables.formats import annotation_exports
from plantkeras.sources.tables.formats.detection import READABLE_FORMATS, LabelFormat, identify_format
from plantkeras.sources.tables.formats.rows import (
    WORKBOOK_SUFFIXES,
    ImageTable,
    Row,
    Sheets,
    Table,
    read_sheets,
    require_row_width,
)
from plantkeras.sources.tables.group_columns import fill_groups
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.sources.tables.review_tables import restrict_options
from plantkeras.sources.tables.row_images import RowImage, match_images
from plantkeras.sources.tables.row_labels import HEALTHY
from plantkeras.sources.tables.schema_inference import Columns, find_columns, find_image_list, is_multilabel_count
from plantkeras.utils.csv_io import unescape_cell
from plantkeras.utils.text import format_count, make_spelling_key, normalize_text, quote_names, strip_zero_decimal

NO_LABEL_REASON = "has no clear label. Give it one"
_MAX_HEADER_BYTES = 200


@dataclass(frozen=True)
class SourceContent:
    """One source as read, before it is joined with the others."""

    manifest: Manifest
    has_rows: bool = False
    """Whether the samples are the rows of a user's label files, whose labels and layout are yet to be interpreted."""
    class_maps: dict[Path, ClassNames] = field(default_factory=dict)


def read_table(
    path: Path,
    options: SourceOptions,
    *,
    image_directory: Path | None = None,
    sheets: Sheets | None = None,
    is_only_source: bool = True,
) -> SourceContent:
    """Return one sample per row of a label file, without class maps. An unusable row is excluded with its reason.

    A run's split.csv is read verbatim, unless it was edited or saved in another format, or `options` has a table
    option. It is then parsed like any table, and keeps its labels and exclusions.

    Args:
        path: A table, a delimited list, or a JSON or XML label file.
        options: The columns, the sheet and the directory of the images.
        image_directory: Where the images are unless `options.photos` is set. The default is the parent of `path`.
        sheets: The rows to read instead of those in `path`.
        is_only_source: If false, `options.group_column` may belong to another table than one that `review` saved.
    """
    if options.has_table_options:
        sheets = sheets or read_rows(path, options.sheet)
        options = restrict_options(path, options, sheets, is_only_source=is_only_source)
    if not options.has_table_options and (samples := _read_run_split(path)):
        return SourceContent(Manifest([replace(s, group="") for s in samples] if options.disables_groups else samples))

    resolver = create_resolver(options, image_directory or path.parent)
    sheets = sheets or read_rows(path, options.sheet)
    table, columns = parse_table(path, sheets, options, resolver, requires_labels=options.masks is None)
    if options.task is None and not options.is_multilabel:
        label_lists = (row_labels.read_labels(row, table, columns.labels) or [] for row in table.rows)
        if is_multilabel_count(sum(len(labels) > 1 for labels in label_lists), len(table.rows)):
            options = replace(options, task="multilabel")
    images = zip(table.rows, match_images(table, resolver, path.stem, columns), strict=True)
    samples = [_read_row(row, image, table, columns, path, options) for row, image in images]
    messages = [_describe_columns(table, columns)] if not set(table.header) <= set(COLUMNS) else []
    if columns.box:
        samples, box_messages = attach_boxes(samples, read_boxes(table, columns.box))
        messages += box_messages
    if not table.is_run_split:
        groups = fill_groups([sample.group for sample in samples])
        if any(group not in ("", sample.group) for sample, group in zip(samples, groups, strict=True)):
            messages.append(f"{table.name}: each group is on its first row only, so the rows below it take that group.")
        samples = [replace(sample, group=group) for sample, group in zip(samples, groups, strict=True)]
    healthy_count = sum(row_labels.is_implicitly_healthy(row, table, columns.labels) for row in table.rows)
    if healthy_count and not options.is_multilabel:
        messages.append(
            f'{table.name}: the label "{HEALTHY}" is given to {format_count(healthy_count, "row")} with 0 in every '
            f"label column. If 0 means unlabeled, add --drop {HEALTHY}."
        )
    if unused := [column for column in columns.possible_groups if column != columns.group]:
        messages.append(
            f"{table.name}: the images are not grouped by {table.quote_columns(unused)}. "
            "If that identifies plants or leaves, name it with --group-column, or the test metrics may be inflated."
        )
    messages += row_labels.describe_grade_cells(table, columns.severity, options.rename_grade)
    messages += describe_exclusions(samples, table.name, ("row", "rows"))
    if options.task is None and any(row_labels.MULTIPLE_LABELS_REASON in sample.excluded for sample in samples):
        messages.append("To learn several labels for each image, give --task multilabel.")
    return SourceContent(Manifest(unify_spellings(samples), messages), has_rows=not table.is_run_split)


def parse_table(
    path: Path, sheets: Sheets, options: SourceOptions, resolver: ImagePathResolver, *, requires_labels: bool
) -> tuple[ImageTable, Columns]:
    """Return the only table of images among the `sheets` of the label file `path`, and the roles of its columns."""

    def parse_sheet(name: str, rows: list[Row]) -> tuple[ImageTable, Columns]:
        if requires_labels and all(row.filled_count < 2 for row in rows):
            raise InputError(f"{name} has no rows with both an image and a label. Use columns such as path,label.")
        table = find_image_list(name, rows, resolver, options)
        return table, find_columns(table, options, requires_labels=requires_labels)

    return choose_sheet(path, sheets, parse_sheet)


def describe_exclusions(samples: list[Sample], name: str, nouns: tuple[str, str]) -> list[str]:
    """Return a note that counts the excluded `samples` of the file `name` in `nouns`. Raise `InputError` if all are."""
    reasons = [sample.excluded for sample in samples if sample.excluded]
    if len(reasons) == len(samples):
        advice = " To label the whole images, give --boxes ignore." if ': the box "' in reasons[0] else ""
        raise InputError(f"{reasons[0]}. No other {nouns[0]} can be used either.{advice}")
    return [f"Left out {format_count(len(reasons), *nouns)} of {name}. The first: {reasons[0]}."] if reasons else []


def create_resolver(options: SourceOptions, default_directory: Path) -> ImagePathResolver:
    """Return a resolver for the images in `options.photos`, or else in `default_directory`."""
    root = make_absolute(Path(options.photos)) if options.photos else default_directory
    if not root.is_dir():
        raise InputError(f"--photos {options.photos} is not a directory. Give the directory that contains the images.")
    return ImagePathResolver(root)


def unify_spellings(samples: list[Sample]) -> list[Sample]:
    """Merge equivalent spellings in `samples`: the groups `Tree 7` and `tree 7`, and the labels `1.0` and `1`."""
    labels = {label for sample in samples for label in sample.class_names}
    merged = {label: short for label in labels if (short := strip_zero_decimal(label)) != label and short in labels}
    groups, first_spellings = dict.fromkeys(each.group for each in samples), dict[str, str]()
    names = {name: first_spellings.setdefault(make_spelling_key(strip_zero_decimal(name)), name) for name in groups}
    samples = [replace(each, group=names[each.group]) for each in samples]
    # In a source with grades alone, `label` must stay equal to `severity`. `normalize_grades` merges both.
    return [each if each.label == each.severity else map_labels(each, merged) for each in samples]


def has_run_split_header(path: Path) -> bool:
    """Return whether the file at `path` begins as a run writes its split.csv."""
    with path.open("rb") as file:
        header = file.readline(_MAX_HEADER_BYTES).decode("latin-1")  # It maps every byte, and the header is ASCII.
    return has_sample_columns(header.removesuffix("\n").split(","))


def _read_run_split(path: Path) -> list[Sample]:
    """Read `path` verbatim, including non-Unicode file names, if it is an unedited split.csv. Else return []."""
    if not has_run_split_header(path):
        return []
    samples = [replace(sample, path=path.parent / sample.path, sha256="") for sample in read_samples(path)]
    is_edited = any(each.split not in ("", *SPLITS) or not (each.label or each.excluded) for each in samples)
    return [] if is_edited else samples


def read_rows(path: Path, sheet: str | None) -> Sheets:
    """Return the rows of the label file at `path`, in any format, by worksheet title."""
    match identify_format(path):
        case LabelFormat.LABELME | LabelFormat.VOC | LabelFormat.YOLO as label_format:
            raise InputError(f"{path} is part of a {label_format} export. Give the export's directory as the source.")
        case label_format if label_format not in (None, LabelFormat.PATHS, *READABLE_FORMATS):
            raise annotation_exports.create_format_error(path, str(label_format))
    if path.suffix.lower() in annotation_exports.ANNOTATION_SUFFIXES:
        return {"": annotation_exports.read_annotations(path)}
    return {title: annotation_exports.expand_via_rows(path, rows) for title, rows in read_sheets(path, sheet).items()}


def choose_sheet[T](path: Path, sheets: Sheets, parse_sheet: Callable[[str, list[Row]], T]) -> T:
    """Return `parse_sheet(name, rows)` for the only one of `sheets` for which it raises no `InputError`."""
    usable, errors = {}, []
    for title, rows in sorted(sheets.items(), key=lambda sheet: -len(sheet[1])):
        try:
            usable[title] = parse_sheet(f'{path.name}, sheet "{title}"' if len(sheets) > 1 else path.name, rows)
        except InputError as error:
            errors.append(error)
    if len(usable) > 1:
        raise InputError(f"{path.name}: the sheets {quote_names(usable)} all list images. Choose one with --sheet.")
    if not usable:
        raise errors[0] if errors else InputError(f"{path.name} has no visible sheet. Name one with --sheet.")
    return usable.popitem()[1]


def _read_row(row: Row, image: RowImage, table: Table, columns: Columns, path: Path, options: SourceOptions) -> Sample:
    location = f"{table.name}, row {row.number}"
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        require_row_width(table, row)
    excluded = ""
    if table.has_canonical_cells:
        row = Row(row.number, [unescape_cell(cell) for cell in row.cells])
        excluded = row.get_cell(table.header.index("excluded")).strip()

    name, split_cell = row.get_cell(columns.path), normalize_text(row.get_cell(columns.split))
    split = columns.read_flagged_split(row) or parse_split_name(split_cell)
    severity = row_labels.read_grade(row, columns.severity, options.rename_grade)
    if columns.labels == [columns.severity]:
        labels = [severity] if severity else None
    else:
        labels = row_labels.read_labels(row, table, columns.labels, options.label_separator)
    if not labels and not options.is_multilabel:
        labels = [HEALTHY] if row_labels.is_implicitly_healthy(row, table, columns.labels) else None
    if image.candidates and split_cell and not split:
        raise InputError(f'{location}: "{split_cell}" is not a split. Use train, val or test, or leave it empty.')

    problem = image.problem
    if not problem and columns.labels and labels is None:
        advice = f', or mark it as having none with 0 or "{NO_LABELS}"' if options.is_multilabel else ""
        problem = f'"{name}" {NO_LABEL_REASON}{advice}'
    elif not problem and labels and len(labels) > 1 and not options.is_multilabel:
        problem = row_labels.format_multiple_labels_reason(name, labels)
    sample = Sample(
        path=image.path,
        label=labels[0] if labels and len(labels) == 1 else "",
        severity=severity,
        group=normalize_text(row.get_cell(columns.group)),
        split=split,
        excluded=excluded or (problem and f"{location}: {problem}"),
        origin=location,
    )
    if table.has_canonical_cells:
        return apply_optional_cells(sample, dict(zip(table.header, row.cells, strict=False)))
    if labels is None or not options.is_multilabel or columns.labels == [columns.severity]:
        return sample
    # Without a separator, a cell of plain text is split once the labels of all tables are known.
    is_text = len(columns.labels) == 1 and not row_labels.is_label_list(row.get_cell(columns.labels[0]))
    return sample if is_text and not options.label_separator else replace_labels(sample, labels)


def _describe_columns(table: Table, columns: Columns) -> str:
    roles: dict[str, Iterable[int | None]] = {
        "images": [columns.path],
        "labels": [column for column in columns.labels if column != columns.severity],
        "grades": [columns.severity],
        "groups": [columns.group],
        "splits": [columns.split, *columns.split_flags],
        "boxes": columns.box.values if columns.box else [],
    }
    used = {role: [column for column in indices if column is not None] for role, indices in roles.items()}
    descriptions = (f"{role} from {table.quote_columns(indices)}" for role, indices in used.items() if indices)
    return f"{table.name}: {'; '.join(descriptions)}."
