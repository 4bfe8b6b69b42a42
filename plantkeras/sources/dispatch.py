"""Dispatches each source to its reader, and infers the task that the sources share."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from plantkeras.datasets import prepared_records
from plantkeras.datasets.manifest import Manifest
from plantkeras.errors import InputError
from plantkeras.images.discovery import IMAGE_SUFFIXES, is_ignored_file, make_absolute
from plantkeras.sources import sample_trial, synthetic
from plantkeras.sources.boxes.reader import get_export_directory, read_box_files
from plantkeras.sources.directories.reader import read_directory
from plantkeras.sources.directories.zip_archive import extract_zip
from plantkeras.sources.labels import label_sets
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.plantvillage import reader as plantvillage
from plantkeras.sources.tables.class_names import find_class_maps
from plantkeras.sources.tables.formats.detection import YAML_SUFFIXES, LabelFormat, identify_format
from plantkeras.sources.tables.reader import SourceContent, read_table
from plantkeras.sources.tables.schema_inference import MissingGradeColumnError
from plantkeras.sources.tfds import read_tfds
from plantkeras.utils.files import PathLike

SOURCE_KINDS = "a directory of class directories, a zip, a table, plantvillage, plantvillage:CROP, tfds:NAME or sample"


def read_sources(
    sources: Sequence[PathLike], options: SourceOptions, segmented: bool
) -> tuple[list[SourceContent], SourceOptions]:
    """Read `sources`, again as multi-label sources if one is. Return them, and `options` with the inferred task."""
    contents = _read_each_source(sources, options, segmented)
    has_label_sets = any(content.manifest.is_multilabel for content in contents)
    inferred = replace(options, task="multilabel") if has_label_sets and not options.task else options
    tables = [content.manifest for content in contents if content.has_rows and not content.manifest.has_only_grades]
    rows = [row for table in tables for row in table.samples]
    if separator := label_sets.infer_separator(rows, inferred):
        inferred = replace(inferred, task=inferred.task or "multilabel", label_separator=separator)
    if inferred != options and any(row.labels is None for row in rows):
        contents = _read_each_source(sources, inferred, segmented)
    if separator != options.label_separator:
        contents[0].manifest.messages.append(f"The labels of one image are separated by '{separator}'.")
    _check_grades(sources, contents, inferred)
    return contents, inferred


def _read_each_source(sources: Sequence[PathLike], options: SourceOptions, segmented: bool) -> list[SourceContent]:
    """Read each of `sources`. Some tables, but not all, may lack `options.severity_column`."""
    contents, column_errors, is_only_source = [], [], len(sources) == 1
    for source in sources:
        try:
            try:
                content = _read_source(source, options, segmented, is_only_source)
            except MissingGradeColumnError as error:
                column_errors.append(error)
                if len(column_errors) == len(sources):
                    raise column_errors[0] from None
                content = _read_source(source, replace(options, severity_column=None), segmented, is_only_source)
                content.manifest.messages.append(f'{source} has no column "{options.severity_column}", so no grades.')
        except OSError as error:
            raise InputError(f"cannot read {source}: {error}. Fix that and try again.") from error
        if not content.manifest.included_samples:
            raise InputError(f"{source} holds no labeled images. Give {SOURCE_KINDS}.")
        contents.append(_apply_box_mode(source, content, options))
    return contents


def _apply_box_mode(source: PathLike, content: SourceContent, options: SourceOptions) -> SourceContent:
    """Check that `content` has boxes if `options.boxes` is "crop", and remove a run's boxes if it is "ignore"."""
    boxed = [sample for sample in content.manifest.samples if sample.box]
    if options.boxes == "crop" and not boxed:
        raise InputError(f"{source} has no boxes, which --boxes crop needs. Give a COCO, Pascal VOC or YOLO export.")
    if options.boxes != "ignore" or not boxed:
        return content
    if boxed[0].byte_range:
        raise InputError(f"{source} holds only the crops of its boxes. For --boxes ignore, give the original source.")
    samples = [replace(sample, box=None) for sample in content.manifest.samples]
    return replace(content, manifest=replace(content.manifest, samples=samples))


def _check_grades(sources: Sequence[PathLike], contents: list[SourceContent], options: SourceOptions) -> None:
    """Raise `InputError` if the `contents` of `sources` lack the requested grades, or only some have grades alone."""
    samples = (sample for content in contents for sample in content.manifest.included_samples)
    if options.severity_column and not any(sample.severity for sample in samples):
        raise MissingGradeColumnError(
            f'no image has a grade in a column "{options.severity_column}". --severity-column needs a table.'
        )
    kinds = {content.manifest.has_only_grades: source for source, content in zip(sources, contents, strict=True)}
    if len(kinds) > 1:
        raise InputError(
            f"{kinds[True]} has grades alone, but {kinds[False]} has labels. Add a label column to the former, or "
            "give --label-column none to read only the grades of each table."
        )
    if True in kinds and options.is_multilabel:
        raise InputError(f"{kinds[True]} has grades and no labels. Name the labels' columns with --label-column.")


def _read_source(source: PathLike, options: SourceOptions, segmented: bool, is_only_source: bool) -> SourceContent:
    # An existing directory takes precedence over a built-in source of the same name.
    match os.fspath(source).split(":", 1):
        case ["sample"] if not Path(source).is_dir():
            manifest = read_directory(synthetic.ensure_synthetic_directory(), SourceOptions()).manifest
            return SourceContent(replace(manifest, messages=[synthetic.NOTE]))
        case ["sample", "trial"]:
            options = replace(options, severity_column=options.severity_column or sample_trial.GRADE_COLUMN)
            content = read_table(sample_trial.get_sample_trial().table, options)
            content.manifest.messages.insert(0, synthetic.NOTE)
            return content
        case ["plantvillage"] if not Path(source).is_dir():
            return SourceContent(plantvillage.read_plantvillage(segmented=segmented))
        case ["plantvillage", crops]:
            return SourceContent(plantvillage.read_plantvillage(crops, segmented=segmented))
        case ["tfds", name]:
            return SourceContent(read_tfds(name, options))
    path = make_absolute(Path(source))
    if path.is_file() and path.suffix.lower() == ".zip":
        path = extract_zip(path)
    if prepared_records.is_prepared_directory(path):
        return SourceContent(Manifest(prepared_records.read_prepared_samples(path)))
    if plantvillage.is_checkout(path):
        return SourceContent(plantvillage.read_checkout(path))
    if path.is_dir():
        return read_directory(path, options)
    if not path.is_file():
        raise InputError(f"{source} does not exist. Give {SOURCE_KINDS}.")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{source} is a single image. Give {SOURCE_KINDS}.")
    label_format = identify_format(path)
    if label_format is LabelFormat.YOLO and path.suffix.lower() in YAML_SUFFIXES:
        return read_directory(path.parent, options, box_format=label_format)
    if label_format is LabelFormat.COCO:
        return SourceContent(read_box_files(get_export_directory(path), [path], label_format, options), has_rows=True)
    content = read_table(path, options, is_only_source=is_only_source)
    neighbors = sorted(other for other in path.parent.glob("*") if other != path and not is_ignored_file(other.name))
    return replace(content, class_maps=find_class_maps(neighbors)) if content.has_rows else content
