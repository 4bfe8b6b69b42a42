"""Dataset loading: merges the sources into one manifest."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from plantkeras.datasets.manifest import Manifest, map_labels, strip_source_prefix
from plantkeras.deduplication.box_scan import scan_samples
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.errors import InputError
from plantkeras.images.discovery import filter_image_files, is_ignored_file, make_absolute
from plantkeras.sources import label_sets
from plantkeras.sources.class_directories import apply_directory_splits
from plantkeras.sources.directory_reader import describe_unlisted
from plantkeras.sources.dispatch import SOURCE_KINDS, read_sources
from plantkeras.sources.grade_normalization import normalize_grades
from plantkeras.sources.group_directories import group_by_parent
from plantkeras.sources.group_ids import qualify_groups
from plantkeras.sources.label_normalization import normalize_labels
from plantkeras.sources.mask_matching import attach_label_masks
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.plantvillage import leaf_map
from plantkeras.sources.repeated_rows import merge_repeated_rows
from plantkeras.sources.split_inference import infer_splits, require_single_fold
from plantkeras.sources.tables.class_names import resolve_class_names, translate_options
from plantkeras.sources.tables.reader import SourceContent, unify_spellings
from plantkeras.sources.tables.schema_inference import is_label_heading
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
        if content.has_rows:
            manifest = _apply_layout(manifest, options, has_split=bool(split))
        messages = [f"{source} is the {split} split, by its name."] if split else []
        samples = [replace(each, source=each.source or name, split=each.split or split) for each in manifest.samples]
        contents.append(replace(content, manifest=Manifest(samples, messages + manifest.messages)))
        if path.is_file() and path.suffix.lower() != ".zip":
            table_directories |= {sample.path.parent for sample in manifest.included_samples}
    pairs = ((name, sample) for name, each in zip(names, contents, strict=True) for sample in each.manifest.samples)
    groups, group_messages = qualify_groups(pairs if len(set(names)) > 1 else ())
    for name, content in zip(names, contents, strict=True):
        samples = content.manifest.samples
        samples[:] = [replace(sample, group=groups.get((name, sample.group), sample.group)) for sample in samples]
    manifest, options = _join_sources(contents, options, has_only_grades=has_only_grades)
    files = (path for directory in table_directories for path in directory.glob("*") if not is_ignored_file(path.name))
    manifest.messages.extend(group_messages + describe_unlisted(filter_image_files(files), manifest.samples))
    # In a table with one row per label, no row has several labels.
    join_labels = options.is_multilabel and all(len(sample.class_names) < 2 for sample in manifest.samples)
    manifest = normalize_grades(normalize_labels(manifest, options), has_only_grades=has_only_grades)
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


def _apply_layout(rows: Manifest, options: SourceOptions, *, has_split: bool) -> Manifest:
    """Infer the splits and groups that `rows` lacks from the directories of its images."""
    rows = rows if has_split else apply_directory_splits(rows)
    return rows if options.disables_groups or any(sample.group for sample in rows.samples) else group_by_parent(rows)


def _join_sources(
    contents: list[SourceContent], options: SourceOptions, *, has_only_grades: bool
) -> tuple[Manifest, SourceOptions]:
    """Concatenate `contents`, interpreting the labels of all tables together, since a test table may lack some.

    Returns:
        The manifest, and `options` with numeric labels replaced by their class names.
    """
    messages = [message for content in contents for message in content.manifest.messages]
    rows = unify_spellings([sample for content in contents if content.has_rows for sample in content.manifest.samples])
    if not options.is_multilabel and not has_only_grades:
        rows, compound_messages = label_sets.exclude_compound_labels(rows, options.rename)
        messages += compound_messages
    in_order = iter(rows)
    parts = [[next(in_order) if each.has_rows else sample for sample in each.manifest.samples] for each in contents]
    if options.is_multilabel or options.label_separator:
        parts = [label_sets.convert_to_multilabel(part, options.label_separator) for part in parts]
    if not options.is_multilabel:
        parts = list(map(label_sets.convert_to_multiclass, parts))

    # A map of disease names does not apply under --label-column severity.
    if not options.keep_class_ids and not has_only_grades and is_label_heading(options.label_column or "label"):
        all_names: dict[str, str] = {}
        for maps in {tuple(content.class_maps): content.class_maps for content in contents}.values():
            indices = [index for index, content in enumerate(contents) if content.class_maps == maps]
            labels = {name for index in indices for s in parts[index] if not s.excluded for name in s.class_names}
            names, map_messages = resolve_class_names(set(map(str.strip, labels)), maps)
            for index in indices if names else ():
                parts[index] = [
                    map_labels(s, {name: names.get(name.strip(), name) for name in s.class_names}) for s in parts[index]
                ]
            all_names |= names
            messages += map_messages
        options = translate_options(options, all_names)
    return Manifest([sample for part in parts for sample in part], messages), options


def _name_sources(paths: list[Path], splits: list[str]) -> list[str]:
    """Return the source name of each of `paths`. Those that are `splits` of one dataset get the same name."""
    names = make_unique_suffixes(list(map(make_absolute, paths)))
    # Group 7 is the same plant in train.csv and test.csv, and also in labels.csv and test.csv.
    is_split = [bool(split) or (any(splits) and "train" not in splits) for split in splits]
    joined_name = "+".join(compress(names, is_split))
    return [joined_name if is_joined else name for name, is_joined in zip(names, is_split, strict=True)]
