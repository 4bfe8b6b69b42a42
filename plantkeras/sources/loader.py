"""Dataset loading: merges the sources into one manifest."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from plantkeras.datasets.manifest import Manifest, Sample, replace_labels, strip_source_prefix
from plantkeras.deduplication.box_scan import scan_samples
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.errors import InputError
from plantkeras.images.discovery import filter_image_files, is_ignored_file, make_absolute
from plantkeras.sources.boxes.geometry import attach_boxes
from plantkeras.sources.boxes.table_columns import read_boxes
from plantkeras.sources.directories.class_directories import apply_directory_splits
from plantkeras.sources.directories.group_directories import group_by_parent
from plantkeras.sources.directories.reader import describe_unlisted
from plantkeras.sources.dispatch import SOURCE_KINDS, read_sources
from plantkeras.sources.group_ids import qualify_groups
from plantkeras.sources.labels import label_sets
from plantkeras.sources.labels.grade_normalization import normalize_grades
from plantkeras.sources.labels.interpretation import interpret_labels
from plantkeras.sources.mask_matching import attach_label_masks
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.plantvillage import leaf_map
from plantkeras.sources.repeated_rows import merge_repeated_rows
from plantkeras.sources.split_inference import infer_splits, require_single_fold
from plantkeras.sources.tables.formats.rows import ImageTable
from plantkeras.sources.tables.review_columns import MULTILABEL_TASK, SEVERITY_TASK
from plantkeras.sources.tables.row_images import RowImage
from plantkeras.sources.tables.row_labels import read_grade, read_labels
from plantkeras.sources.tables.schema_inference import Columns
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import format_count, make_unique_suffixes

type Sources = PathLike | Sequence[PathLike]

_DEFAULT_OPTIONS = SourceOptions()


def load_dataset(
    sources: Sources, options: SourceOptions = _DEFAULT_OPTIONS, *, segmented: bool = False
) -> tuple[Manifest, FingerprintIndex]:
    """Read and fingerprint the images of `sources`, and group their duplicates.

    Args:
        sources: One or more directories, zip archives, label files or built-in source names.
        options: How to interpret labels, columns and directories.
        segmented: Whether to attach PlantVillage's segmented images as `mask_path`.

    Returns:
        The manifest, whose only splits are those that the sources provide, and the fingerprints by SHA-256.
    """
    manifest, fingerprints = fingerprint_sources(sources, options, segmented=segmented)
    return group_related_samples(manifest, fingerprints), fingerprints


def fingerprint_sources(
    sources: Sources, options: SourceOptions, *, segmented: bool = False
) -> tuple[Manifest, FingerprintIndex]:
    """Run `load_dataset` without grouping duplicates.

    Each sample keeps the id from its source in `group_id`, since merged groups are renamed.
    """
    manifest, fingerprints = scan_samples(build_manifest(sources, options, segmented=segmented))
    manifest = leaf_map.realign_blocks(manifest, fingerprints)
    samples = [replace(sample, group_id=strip_source_prefix(sample)) for sample in manifest.samples]
    return replace(manifest, samples=samples), fingerprints


def build_manifest(sources: Sources, options: SourceOptions = _DEFAULT_OPTIONS, *, segmented: bool = False) -> Manifest:
    """List the samples of `sources` without decoding any image. The parameters are those of `load_dataset`.

    Returns:
        One sample per image or box, with the label, group and split that its source provides.
    """
    sources = [sources] if isinstance(sources, str | os.PathLike) else list(dict.fromkeys(sources))
    if not sources or "" in sources:
        raise InputError(f"a source is missing. Give {SOURCE_KINDS}.")
    paths = list(map(Path, sources))
    splits = infer_splits(paths)
    require_single_fold(list(compress(paths, splits)))
    names = _name_sources(paths, splits)
    raw_contents, options = read_sources(sources, options, segmented)
    has_only_grades = raw_contents[0].manifest.has_only_grades
    contents, table_directories = [], set()
    for source, content, path, name, split in zip(sources, raw_contents, paths, names, splits, strict=True):
        manifest = content.manifest
        if content.has_rows and not split:
            manifest = apply_directory_splits(manifest)
        if content.has_rows and not options.disables_groups and not any(sample.group for sample in manifest.samples):
            manifest = group_by_parent(manifest)
        messages = [f"{source} is the {split} split, by its name."] if split else []
        samples = [replace(each, source=each.source or name, split=each.split or split) for each in manifest.samples]
        contents.append(replace(content, manifest=Manifest(samples, messages + manifest.messages)))
        if path.is_file() and path.suffix.lower() != ".zip":
            table_directories |= {sample.path.parent for sample in manifest.included_samples}
    group_messages = qualify_groups(names, [content.manifest.samples for content in contents])
    manifest, join_labels = interpret_labels(contents, options, has_only_grades=has_only_grades)
    files = (path for directory in table_directories for path in directory.glob("*") if not is_ignored_file(path.name))
    manifest.messages.extend(group_messages + describe_unlisted(filter_image_files(files), manifest.samples))
    manifest = normalize_grades(manifest, has_only_grades=has_only_grades)
    manifest = merge_repeated_rows(manifest, join_labels=join_labels)
    if paths_of_boxes := [sample.path for sample in manifest.included_samples if sample.box]:
        manifest.messages.append(
            f"Each box is a sample: {len(paths_of_boxes):,} in {format_count(len(set(paths_of_boxes)), 'image')}. The "
            "boxes of one image stay in one split. To label the whole images instead, give --boxes ignore."
        )
    if manifest.is_multilabel:
        manifest.messages.extend(label_sets.describe_label_sets(manifest.samples))
    if options.masks is not None:
        manifest = attach_label_masks(manifest, options, [make_absolute(path) for path in paths if path.is_dir()])
    manifest = leaf_map.assign_leaf_groups(manifest, [make_absolute(path) for path in paths if path.exists()])
    return leaf_map.attach_masks(manifest) if segmented else manifest


def read_row_samples(
    path: Path, options: SourceOptions, table: ImageTable, columns: Columns, images: list[RowImage]
) -> tuple[list[Sample], str]:
    """Return a sample for each row of the parsed `table`, with the label that `build_manifest` gives it, and the task.

    Unlike there, all labels or all grades may be missing. The task is a value of the column `task` of a review table.
    """
    has_only_grades = columns.labels == [columns.severity]
    grades = [read_grade(row, columns.severity, options.rename_grade) for row in table.rows]
    samples = [Sample(path=each.path, label="", severity=grade) for each, grade in zip(images, grades, strict=True)]
    if has_only_grades and any(grades):
        samples = read_sources([path], options, segmented=False)[0][0].manifest.samples
    elif not has_only_grades and any(read_labels(row, table, columns.labels) is not None for row in table.rows):
        options = options if any(grades) else replace(options, severity_column=None)
        contents, options = read_sources([path], options, segmented=False)
        manifest, join_labels = interpret_labels(contents, options, has_only_grades=False)
        samples = manifest.samples
        if join_labels:
            merged = {(each.path, each.box): each for each in merge_repeated_rows(manifest, join_labels=True).samples}
            samples = [s if s.excluded else replace_labels(s, merged[s.path, s.box].class_names) for s in samples]
    if columns.box:  # The reader attaches none to an unlabeled row.
        boxed, _ = attach_boxes([replace(each, excluded="") for each in samples], read_boxes(table, columns.box))
        samples = [replace(sample, box=other.box) for sample, other in zip(samples, boxed, strict=True)]
    return samples, SEVERITY_TASK if has_only_grades else MULTILABEL_TASK if options.is_multilabel else ""


def _name_sources(paths: list[Path], splits: list[str]) -> list[str]:
    """Return the source name of each of `paths`. Those that are `splits` of one dataset get the same name."""
    names = make_unique_suffixes(list(map(make_absolute, paths)))
    # Group 7 is the same plant in train.csv and test.csv, and also in labels.csv and test.csv.
    is_split = [bool(split) or (any(splits) and "train" not in splits) for split in splits]
    joined_name = "+".join(compress(names, is_split))
    return [joined_name if is_joined else name for name, is_joined in zip(names, is_split, strict=True)]
