"""Directory reader: chooses between label files and class directories, and reports the unread label files."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.datasets.split_names import parse_split_name, parse_split_token
from plantkeras.errors import InputError
from plantkeras.images.discovery import filter_image_files, list_files
from plantkeras.sources.boxes.reader import find_malformed_yolo_files, read_box_files
from plantkeras.sources.directories.class_directories import has_class_directories, read_class_directories
from plantkeras.sources.mask_matching import describe_mask_classes, separate_masks
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.split_inference import infer_splits, require_single_fold
from plantkeras.sources.tables.class_names import find_class_maps
from plantkeras.sources.tables.formats import detection
from plantkeras.sources.tables.formats.annotation_exports import create_format_error, read_labelme
from plantkeras.sources.tables.formats.detection import BOX_FORMATS, READABLE_FORMATS, LabelFormat
from plantkeras.sources.tables.formats.rows import read_sheets
from plantkeras.sources.tables.path_resolver import ImagePathResolver
from plantkeras.sources.tables.reader import SourceContent, read_table
from plantkeras.utils.text import format_count, make_match_key, quote_names

type Formats = dict[Path, LabelFormat]

_PER_DIRECTORY_TABLES = ("_classes.csv", "metadata.jsonl", "metadata.csv")
_LABEL_KEY = re.compile(r'"labels?"\s*:')
_LABEL_KINDS = ((LabelFormat.TABLE,), (LabelFormat.LIST, LabelFormat.JSON, LabelFormat.CVAT), (LabelFormat.LABELME,))


def read_directory(root: Path, options: SourceOptions, *, box_format: LabelFormat | None = None) -> SourceContent:
    """Read the images in `root`, with notes that name every label file that was not read.

    `options.label_depth` selects the class directories, a table option the label files, and `box_format` the files in
    that one of `BOX_FORMATS`.
    """
    files, masks = separate_masks(list_files(root), options.masks)
    images = filter_image_files(files)
    other_files = sorted(set(files) - set(images))
    formats = {p: kind for p in other_files if not _is_voc_subset(p) and (kind := detection.identify_format(p))}
    class_maps = find_class_maps(other_files)
    # A class-name map is not a label file, unless it is the only candidate.
    formats = {p: kind for p, kind in formats.items() if not class_maps.get(p) or kind is LabelFormat.YOLO} or formats

    # Directories that each hold YOLO's images/ and labels/ are sites or batches, not classes.
    yolo_images = {path.parent.parent / "images" for path, kind in formats.items() if kind is LabelFormat.YOLO}
    is_yolo = any(image.parent in yolo_images for image in images)
    # The labels in Hugging Face's metadata.jsonl override directory names.
    has_metadata = any(p.name == "metadata.jsonl" and _LABEL_KEY.search(detection.read_head(p)) for p in formats)
    prefers_files = options.has_table_options or options.boxes == "crop" or is_yolo or has_metadata
    manifest, chosen = None, list[Path]()
    if box_format or (not options.label_depth and (prefers_files or not has_class_directories(root, images))):
        # Box files come after other label files, unless an option asks for them.
        box_kinds = [(kind,) for kind in ([box_format] if box_format else BOX_FORMATS)]
        kinds = [*box_kinds, *_LABEL_KINDS] if options.boxes == "crop" else [*_LABEL_KINDS, *box_kinds]
        manifest, chosen = _read_label_files(root, formats, images, options, box_kinds if box_format else kinds)
    if manifest is None:
        manifest = read_class_directories(root, images, masks, options)
        manifest.messages.extend(describe_mask_classes(manifest.classes))
        if options.has_table_options:
            manifest.messages.append(f"{root} is read by its class directories: table options do not apply to it.")
    else:
        manifest.messages.extend(describe_unlisted(images, manifest.samples))

    unread = {path: formats[path] for path in sorted(formats.keys() - chosen)}
    manifest, split_files = _apply_split_files(root, manifest, unread)
    if chosen and formats.get(chosen[0]) is LabelFormat.YOLO:  # Its class ids start at 0.
        class_maps = {p: dict(enumerate(n)) if isinstance(n, list) else n for p, n in class_maps.items() if n}
    else:
        class_maps = {path: names for path, names in class_maps.items() if path not in chosen}
    manifest.messages.extend(_describe_unread(root, {p: kind for p, kind in unread.items() if p not in split_files}))
    return SourceContent(manifest, bool(chosen), class_maps)


def describe_unlisted(paths: list[Path], samples: list[Sample]) -> list[str]:
    """Return a message that counts the `paths` that none of `samples` has, or no message if there are none."""
    if unlisted := paths and set(paths) - {sample.path for sample in samples}:
        count = format_count(len(unlisted), "image")
        return [f"Left out {count} that no row of a table names, such as {min(unlisted).name}."]
    return []


def _is_voc_subset(path: Path) -> bool:
    """Return whether `path` is one of Pascal VOC's image lists for one class or task, and not a split's own."""
    return "ImageSets" in path.parts[-3:-1] and not (path.parent.name == "Main" and parse_split_name(path.stem))


def _read_label_files(
    root: Path, formats: Formats, images: list[Path], options: SourceOptions, all_kinds: Sequence[Sequence[LabelFormat]]
) -> tuple[Manifest | None, list[Path]]:
    """Read the files among `formats` of the first usable element of `all_kinds`. Return their manifest and paths.

    The manifest is None if there is no label file. If there are some and none is usable, raise `InputError`.
    """
    unsupported = [p for p, kind in formats.items() if kind not in (*READABLE_FORMATS, *BOX_FORMATS, LabelFormat.PATHS)]
    errors = []
    for kinds in all_kinds:
        paths = [path for path in formats if formats[path] in kinds and "submission" not in make_match_key(path.stem)]
        try:
            if paths and kinds[0] in BOX_FORMATS:
                paths += find_malformed_yolo_files(paths, images) if LabelFormat.YOLO in kinds else []
                return read_box_files(root, sorted(paths), kinds[0], options), paths
            if paths and LabelFormat.LABELME in kinds:
                rows = read_table(paths[0], options, image_directory=root, sheets={"": read_labelme(paths)}).manifest
                message = f"{root} is read by the flags in {format_count(len(paths), 'LabelMe file')}."
                return Manifest(rows.samples, [message, *rows.messages]), paths
            if paths:
                return _read_tables(root, _choose_tables(root, paths), images, options)
        except InputError as error:
            errors.append(error)
    if unsupported:
        path = min(unsupported, key=lambda path: len(path.parts))
        errors.append(create_format_error(path, formats[path]))
    if len(errors) == 1 and options.has_table_options:
        raise errors[0]
    if errors:
        advice = [] if options.has_table_options else ["If the directory names are the labels, add --label-depth 1."]
        raise InputError(" ".join([*map(str, errors), *advice]))
    return None, []


def _choose_tables(root: Path, tables: list[Path]) -> dict[Path, str]:
    """Return the `tables` to read, with their splits: one per split, the only one, or Kaggle's train.csv."""
    relative = [table.relative_to(root) for table in tables]
    for name in _PER_DIRECTORY_TABLES:
        chosen = [path for path in relative if path.name == name]
        if len(chosen) > 1 or (chosen and name == _PER_DIRECTORY_TABLES[0]):
            splits = infer_splits([path.parent for path in chosen])
            return {root / path: split for path, split in zip(chosen, splits, strict=True)}
    splits = infer_splits(relative)
    if "train" not in splits:
        splits = ["train" if parse_split_name(path.stem) == "train" else "" for path in relative]
    # A file named exactly for its split takes precedence over others, such as train_extra.csv.
    exact = {split for path, split in zip(relative, splits, strict=True) if parse_split_name(path.stem)}
    named = {p: s for p, s in zip(relative, splits, strict=True) if s and (s not in exact or parse_split_name(p.stem))}
    if "train" not in exact:
        require_single_fold(list(named))
    if (counts := Counter(named.values()))["train"] == 1:
        return {root / path: split for path, split in named.items() if counts[split] == 1 or split in exact}
    if len(tables) > 1:
        raise InputError(f"{root} has several tables: {quote_names(relative)}. Give those with the labels.")
    return {tables[0]: ""}


def _read_tables(
    root: Path, splits: dict[Path, str], images: list[Path], options: SourceOptions
) -> tuple[Manifest, list[Path]]:
    """Read the tables in `splits`, skipping a held-out one without usable labels, such as Kaggle's test.csv."""
    manifests, messages, known_classes = dict[Path, Manifest](), [], set[str]()
    parents = {image.parent for image in images}
    for table in sorted(splits, key=lambda table: splits[table] != "train"):
        is_beside_images = any(parent.is_relative_to(table.parent) for parent in parents)
        is_optional = splits[table] in ("val", "test") and "train" in splits.values()
        try:
            manifest = read_table(table, options, image_directory=table.parent if is_beside_images else root).manifest
        except InputError as error:
            if not is_optional:
                raise
            messages.append(f"No {splits[table]} images are taken from {table.relative_to(root)}: {error}")
            continue
        classes = {make_match_key(label) for sample in manifest.included_samples for label in sample.class_names}
        if not is_optional or classes & known_classes or table.name in _PER_DIRECTORY_TABLES:
            manifests[table] = manifest
            known_classes |= classes
    samples = []
    for table, manifest in manifests.items():
        split = splits[table] if len(manifests) > 1 else ""
        samples += [replace(sample, split=sample.split or split) for sample in manifest.samples]
        role = f", as the {split} split" if split else ""
        messages += [f"{root} is read by its table, {table.relative_to(root)}{role}.", *manifest.messages]
    return Manifest(samples, messages), list(manifests)


def _apply_split_files(root: Path, manifest: Manifest, unread: Formats) -> tuple[Manifest, list[Path]]:
    """Assign splits from `unread` files such as train.txt. Return the manifest and the files that were used."""
    paths = [path for path, kind in unread.items() if kind in (LabelFormat.TABLE, LabelFormat.LIST, LabelFormat.PATHS)]
    paths = [path for path in paths if parse_split_token(path.stem)[1]]
    splits = infer_splits([Path(path.name) for path in paths])
    files = {path: split for path, split in zip(paths, splits, strict=True) if split}
    is_one_per_split = "train" in splits and len(set(files.values())) == len(files)
    if not is_one_per_split or any(sample.split for sample in manifest.samples):
        return manifest, []
    resolver, image_splits = ImagePathResolver(root), dict[Path, str]()
    for path in sorted(files, key=lambda path: SPLITS.index(files[path])):
        with suppress(InputError):  # The file is then reported as not read.
            for row in (row for rows in read_sheets(path).values() for row in rows):
                cells = (" ".join(row.cells), ",".join(row.cells), *sorted(row.cells, key=len, reverse=True))
                if len(found := next(filter(None, (resolver.resolve(cell, row.cells) for cell in cells)), [])) == 1:
                    image_splits.setdefault(found[0], files[path])
    samples = [replace(sample, split=image_splits.get(sample.path, "")) for sample in manifest.samples]
    if not set(files.values()) <= {sample.split for sample in samples}:
        return manifest, []
    names = quote_names(path.relative_to(root) for path in files)
    message = f"The splits are from {names}. Their other columns are not read."
    return Manifest(samples, [*manifest.messages, message]), list(files)


def _describe_unread(root: Path, unread: Formats) -> list[str]:
    messages = []
    for label_format in dict.fromkeys(unread.values()):
        paths = [path.relative_to(root) for path in unread if unread[path] is label_format]
        is_source = label_format in READABLE_FORMATS and label_format is not LabelFormat.LABELME
        advice = " To use its labels or groups, give such a file as a source." if is_source else ""
        advice = " To train on its boxes, give --boxes crop." if label_format in BOX_FORMATS else advice
        count = format_count(len(paths), "file")
        messages.append(f"Not read in {root}: {quote_names(paths)} ({label_format}, {count}).{advice}")
    return messages
