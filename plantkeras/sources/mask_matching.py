"""Finds the files of `--masks`, and matches each to an image by its file stem."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.datasets.split_names import parse_split_name
from plantkeras.errors import InputError
from plantkeras.images.discovery import IMAGE_SUFFIXES, filter_image_files, list_files, make_absolute
from plantkeras.sources.directories.class_directories import GENERIC_DIRECTORIES, NO_CLASS_DIRECTORY
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.reader import NO_LABEL_REASON
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import format_count, make_match_key, quote_names

_MASK_NAME = r"masks?|labels?|annotations?|segmentations?(class)?|seg|gt|ground[ _-]?truth"
_MASK_DIRECTORY = re.compile(rf"(.*[ _-])?({_MASK_NAME})", re.IGNORECASE)
_MASK_SUFFIX = re.compile(rf"([ _.-]({_MASK_NAME})|{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})$", re.IGNORECASE)


def list_mask_files(directory: PathLike) -> list[Path]:
    """Return the masks under `directory`, which may also hold their images.

    There, a mask is in a directory such as `masks`, has a suffix such as `_mask`, or is a PNG beside a JPEG.
    """
    root = make_absolute(Path(directory))
    if not root.is_dir():
        raise InputError(f"--masks {directory} is not a directory. Give the directory that contains the masks.")
    if not (files := filter_image_files(list_files(root))):
        raise InputError(f"--masks {directory} contains no images. Save each mask as a PNG with its image's stem.")
    non_png_stems = {path.with_suffix("") for path in files if path.suffix.lower() != ".png"}
    named = [
        path
        for path in files
        if _MASK_SUFFIX.search(path.stem)
        or any(map(_MASK_DIRECTORY.fullmatch, path.relative_to(root).parent.parts))
        or (path.suffix.lower() == ".png" and path.with_suffix("") in non_png_stems)
    ]
    other_stems = {make_match_key(path.stem) for path in set(files).difference(named)}
    return named if any(key in other_stems for path in named for key in _list_keys(path)) else files


def separate_masks(paths: list[Path], directory: PathLike | None) -> tuple[list[Path], list[Path]]:
    """Return the `paths` that are not masks of `directory`, and those that are, through any symbolic link."""
    if directory is None:
        return paths, []
    resolved = {mask.resolve() for mask in list_mask_files(directory)}
    masks = {path for path in paths if path.resolve() in resolved}
    if masks and not filter_image_files(set(paths) - masks):
        raise InputError(f"every image of the source is in --masks {directory}. Put the masks in their own directory.")
    return [path for path in paths if path not in masks], sorted(masks)


def describe_mask_classes(classes: Iterable[str]) -> list[str]:
    """Return a note if any of `classes` is named like a directory of masks."""
    names = [name for name in classes if _MASK_DIRECTORY.fullmatch(name)]
    return [f'"{name}" is read as a class. If it holds masks, give that directory to --masks.' for name in names]


def attach_label_masks(manifest: Manifest, options: SourceOptions, source_directories: Sequence[Path]) -> Manifest:
    """Set `label_mask_path` on each sample that has a mask under `options.masks`.

    Images of `source_directories` that have a mask but no label are added, with an empty label.
    Images with neither are dropped.

    Raises:
        InputError: If no mask matches an image, or a match is ambiguous.
    """
    directory = options.masks
    assert directory is not None
    masks, non_classes = list_mask_files(directory), _find_non_classes(manifest, options)
    samples = [replace(each, label="", labels=None) if each.label in non_classes else each for each in manifest.samples]
    files = [path for root in source_directories for path in separate_masks(list_files(root), directory)[0]]
    listed = {sample.path for sample in samples if not sample.box}
    unlisted = dict.fromkeys([*filter_image_files(files), *(sample.path for sample in samples if sample.box)])
    images = [*(sample.path for sample in samples if sample.path.is_file() or sample.byte_range), *unlisted]
    matches = _match_masks(masks, dict.fromkeys(images))
    if not matches:
        raise InputError(
            f"no mask in {directory} has the file stem of an image. The masks are "
            f"{quote_names((mask.name for mask in masks), 3)}, and the images "
            f"{quote_names((sample.path.name for sample in samples), 3)}."
        )
    samples += [Sample(path=path, label="") for path in unlisted if path in matches and path not in listed]

    def attach_mask(sample: Sample) -> Sample:
        if sample.box or sample.path not in matches:
            return sample
        excluded = "" if NO_LABEL_REASON in sample.excluded else sample.excluded
        return replace(sample, label_mask_path=matches[sample.path], excluded=excluded)

    kept = [each for each in map(attach_mask, samples) if each.label or each.excluded or each.label_mask_path]
    messages = [message for message in manifest.messages if not (non_classes and NO_CLASS_DIRECTORY in message)]
    unlabeled_count = sum(not sample.label and sample.path in matches for sample in kept)
    messages.append(f"Masks: {format_count(len(matches), 'image')}, of which {unlabeled_count:,} without a label.")
    if unmatched := sorted(set(masks).difference(matches.values())):
        names = quote_names(mask.name for mask in unmatched)
        messages.append(f"Warning: no image has the file stem of {format_count(len(unmatched), 'mask')}: {names}.")
    if dropped_count := len(samples) - len(kept):
        messages.append(f"Left out {format_count(dropped_count, 'image')} with neither a label nor a mask.")
    return Manifest(kept, messages)


def _find_non_classes(manifest: Manifest, options: SourceOptions) -> set[str]:
    """Return the classes of `manifest` that only name a directory of images: `images`, `train`, or the only class."""
    classes = manifest.classes
    generic = {name for name in classes if make_match_key(name) in GENERIC_DIRECTORIES or parse_split_name(name)}
    if manifest.is_multilabel or manifest.grades:
        return generic
    return generic if len(classes) - len(generic) > 1 and not options.disables_labels else set(classes)


def _list_keys(mask: Path) -> list[str]:
    """Return the image stems that `mask` may belong to: `leaf_mask.png` gives `leaf_mask`, then `leaf`."""
    return [make_match_key(stem) for stem in (mask.stem, _MASK_SUFFIX.sub("", mask.stem))]


def _match_masks(masks: Sequence[Path], images: Iterable[Path]) -> dict[Path, Path]:
    """Return the mask of each of `images` that has one. Images that share a stem are told apart by directory."""
    images_by_stem = defaultdict(list)
    for image in images:
        images_by_stem[make_match_key(image.stem)].append(image)
    candidates = defaultdict(list)
    for mask in masks:
        if found := next((images_by_stem[key] for key in _list_keys(mask) if key in images_by_stem), None):
            image, *others = _select_nearest(mask, found)
            if others:
                raise InputError(
                    f"the mask {mask} matches several images: {quote_names([image, *others], 3)}. "
                    "Rename them, or put each mask in a subdirectory with the name of its image's directory."
                )
            candidates[image].append(mask)
    matches = {}
    for image, found in candidates.items():
        matches[image], *others = _select_nearest(image, found)
        if others:
            raise InputError(f"the image {image} matches several masks: {quote_names(found, 3)}. Keep one.")
    return matches


def _select_nearest(path: Path, candidates: Sequence[Path]) -> list[Path]:
    """Return the `candidates` whose directories have the most names in common with those of `path`."""

    def count_shared_names(candidate: Path) -> int:
        return len(set(path.parent.parts) & set(candidate.parent.parts))

    max_count = max(map(count_shared_names, candidates))
    return [candidate for candidate in candidates if count_shared_names(candidate) == max_count]
