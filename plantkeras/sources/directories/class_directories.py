"""The ImageFolder layout: labels and splits from the directory names of the images."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.datasets.split_names import parse_prefixed_splits, parse_split_name
from plantkeras.errors import InputError
from plantkeras.images.discovery import is_ignored_file
from plantkeras.sources.directories.group_directories import group_by_directory
from plantkeras.sources.options import SourceOptions
from plantkeras.utils.text import format_count, make_match_key, quote_names

type Levels = tuple[str, ...]

LEVEL_SEPARATOR = "___"  # As in PlantVillage's Apple___Black_rot.
NO_CLASS_DIRECTORY = "no class director"
"""Part of each message about images outside class directories."""
GENERIC_DIRECTORIES = {"images", "image", "img", "imgs", "photos", "pictures", "dcim", "jpegimages"}
_PLANTVILLAGE_VIEWS = {"color", "grayscale", "segmented"}


def read_class_directories(root: Path, paths: list[Path], masks: list[Path], options: SourceOptions) -> Manifest:
    """Return one sample for each of the image `paths` below `root` that is in a class directory.

    Without `options.label_depth`, a label is one level, and an ambiguous layout is rejected. A directory that holds
    only `masks`, which are not among `paths`, is not reported as empty.
    """
    if not paths:
        raise InputError(f"{root} holds no images. Give a directory with a subdirectory of images for each class.")
    directories, depth = _parse_directories(root, paths), options.label_depth or 1
    levels = _get_class_levels(directories, depth)
    top_names = _get_top_names(levels)
    messages = []
    if empty := _find_empty_directories(root, [*paths, *masks]):
        messages.append(f"Found no images in {quote_names(empty)}. If they hold raw files, export those as JPEG.")
    if {"color"} < top_names <= _PLANTVILLAGE_VIEWS:
        levels = [names[1:] if names[:1] == ("color",) else () for names in levels]
        messages.append('Only "color" is read: the directories beside it show the same leaves.')
    elif not top_names:
        levels = [(root.name,)] * len(paths)
        messages.append(f'{root} has no class directories, so all its images are labeled "{root.name}".')
    elif unlabeled := [path for path, names in zip(paths, levels, strict=True) if not names]:
        count = format_count(len(unlabeled), "image")
        messages.append(f"Left out {count} in no class directory, such as {unlabeled[0]}.")
    if options.label_depth is None:
        _require_one_level(root, levels)
        if merged := _find_nested_classes(levels):
            messages.append(f"Subdirectories of {quote_names(merged)} are one class. --label-depth 2 separates them.")

    samples = [
        Sample(path=path, label=LEVEL_SEPARATOR.join(names[:depth]), split=_find_split(components))
        for path, components, names in zip(paths, directories, levels, strict=True)
        if names
    ]
    if not options.disables_groups:
        subdirectories = [names[depth:] for names in levels if names]
        grouped = group_by_directory(Manifest(samples, messages), subdirectories)
        samples, messages = grouped.samples, grouped.messages
        ungrouped = {names[0] for each, names in zip(samples, subdirectories, strict=True) if names and not each.group}
        if options.label_depth and ungrouped:
            messages.append(
                f"The directories {quote_names(sorted(ungrouped), 3)} are not groups: they are times, or too few. "
                "If each holds one leaf or plant, give a table with a group column."
            )
    if unsplit := _find_unsplit_labels(samples):
        messages.append(f"Left out {quote_names(sorted(unsplit))}, found only outside the split directories.")
    return Manifest([sample for sample in samples if sample.label not in unsplit], messages)


def has_class_directories(root: Path, paths: Sequence[Path]) -> bool:
    """Return whether `paths` are in several directories below `root`, none with a generic name such as `images`."""
    top_names = _get_top_names(_get_class_levels(_parse_directories(root, paths), 1))
    return len(top_names) > 1 and not GENERIC_DIRECTORIES & set(map(make_match_key, top_names))


def apply_directory_splits(manifest: Manifest) -> Manifest:
    """Give a table's `manifest` without splits those of its images' directories, if they name train and another."""
    if not manifest.included_samples or any(sample.split for sample in manifest.samples):
        return manifest
    paths = [sample.path for sample in manifest.included_samples]
    root = Path(os.path.commonpath({path.parent for path in paths}))
    splits = dict(zip(paths, map(_find_split, _parse_directories(root, paths)), strict=True))
    if not {"train"} < set(splits.values()) - {""}:
        return manifest
    samples = [replace(sample, split=splits.get(sample.path, "")) for sample in manifest.samples]
    return Manifest(samples, [*manifest.messages, f"The splits are from the directories of the images in {root}."])


def _find_unsplit_labels(samples: list[Sample]) -> set[str]:
    """Return the labels that occur in no split directory, such as `examples` beside `train` and `test`."""
    if len({sample.label for sample in samples if sample.split == "train"}) < 2:
        return set()
    return {sample.label for sample in samples} - {sample.label for sample in samples if sample.split}


def _find_empty_directories(root: Path, paths: Sequence[Path]) -> list[Path]:
    """Return the directories below `root` that contain none of `paths`, while a sibling directory does."""
    parents = {Path(*names) for names in {path.parts[len(root.parts) : -1] for path in paths}}
    outer = {directory for parent in parents for directory in parent.parents}
    siblings = {directory / entry.name for directory in outer for entry in (root / directory).iterdir()}
    visible = (path for path in siblings - outer - parents if not is_ignored_file(path.name))
    return sorted(path for path in visible if (root / path).is_dir(follow_symlinks=False))


def _parse_directories(root: Path, paths: Sequence[Path]) -> list[Levels]:
    """Return the directory components of each of `paths` below `root`, with split suffixes separated.

    `seg_train` becomes `train`, but `rust_train` beside `scab_train` becomes `rust/train`.
    """
    directories = [path.parts[len(root.parts) : -1] for path in paths]
    parts: dict[str, Levels] = {**parse_prefixed_splits({name for names in directories for name in names})}
    if len({make_match_key(prefix) for prefix, _ in parts.values()}) == 1:
        parts = {name: (split,) for name, (_, split) in parts.items()}
    return [tuple(part for name in names for part in parts.get(name, (name,))) for names in directories]


def _find_split(directories: Levels) -> str:
    """Return the innermost split name among `directories`, or ""."""
    return next(filter(None, map(parse_split_name, reversed(directories))), "")


def _get_class_levels(directories: list[Levels], depth: int) -> list[Levels]:
    """Return `directories` without split names, and without the common prefix above the `depth` class levels."""
    levels = [tuple(name for name in names if not parse_split_name(name)) for names in directories]
    while len(_get_top_names(levels)) == 1 and _is_mostly_deeper(levels, depth):
        levels = [names[1:] for names in levels]
    return levels


def _get_top_names(levels: list[Levels]) -> set[str]:
    return {names[0] for names in levels if names}


def _is_mostly_deeper(levels: list[Levels], depth: int) -> bool:
    return 2 * sum(len(names) > depth for names in levels) > sum(map(bool, levels))


def _require_one_level(root: Path, levels: list[Levels]) -> None:
    """Reject nested `levels`: `apple/scab` (crop, disease) looks the same as `scab/monday` (disease, day)."""
    outer, directories, depth = sorted(_get_top_names(levels)), set(levels) - {()}, 1
    while _is_mostly_deeper(levels, depth):
        depth += 1
        if len(inner := sorted({LEVEL_SEPARATOR.join(names[:depth]) for names in directories})) > len(outer):
            raise InputError(
                f"{root} has nested directories. Choose the class level: "
                f"--label-depth 1 for {quote_names(outer, 4)}, or --label-depth {depth} for {quote_names(inner, 4)}."
            )


def _find_nested_classes(levels: list[Levels]) -> list[str]:
    """Return the classes in `levels` with several subdirectories and no image of their own, which may be crops."""
    directories = {names[:2] for names in levels if names}
    counts = Counter(names[0] for names in directories)
    return sorted(top for top, count in counts.items() if count > 1 and (top,) not in directories)
