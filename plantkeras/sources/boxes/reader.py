"""Box file reader: converts each box of COCO, Pascal VOC or YOLO files to a sample."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.datasets.split_names import parse_split_token
from plantkeras.errors import InputError
from plantkeras.images.discovery import is_ignored_file
from plantkeras.sources.boxes import annotations
from plantkeras.sources.boxes.geometry import attach_boxes
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.split_inference import infer_splits, require_single_fold
from plantkeras.sources.tables.formats.detection import YAML_SUFFIXES, LabelFormat
from plantkeras.sources.tables.formats.rows import MAX_ROWS, require_table_size
from plantkeras.sources.tables.path_resolver import ImagePathResolver, contains_images
from plantkeras.sources.tables.reader import create_resolver, describe_exclusions
from plantkeras.sources.tables.row_images import find_path_problem
from plantkeras.utils.text import format_count, make_match_key, normalize_text

_ANNOTATION_DIRECTORIES = ("labels", "annotations")


def read_box_files(root: Path, paths: Sequence[Path], label_format: LabelFormat, options: SourceOptions) -> Manifest:
    """Return one sample per box of the export in `root`. One with an unusable box or image is excluded with a reason.

    `paths` are all of its files in `label_format`, one of `BOX_FORMATS`, with any YAML file of a YOLO dataset.
    With `options.boxes="ignore"`, the samples are the whole images.
    """
    configs = {path: annotations.read_yolo_config(path) for path in paths if path.suffix.lower() in YAML_SUFFIXES}
    files = [path for path in paths if path not in configs]
    splits = dict(item for each in configs.items() for item in annotations.find_split_directories(*each).items())
    if label_format is LabelFormat.COCO and len(files) > 1:
        splits = dict(zip(files, infer_splits([path.relative_to(root) for path in files]), strict=True))
        require_single_fold([path for path in files if splits[path]])
    has_keypoints = any("kpt_shape" in config for config in configs.values())
    boxes = list[annotations.BoxAnnotation]()
    for path in files:
        require_table_size(path)
        if label_format is LabelFormat.YOLO:
            boxes += annotations.parse_yolo(path, has_keypoints=has_keypoints)
        else:
            boxes += (annotations.parse_coco if label_format is LabelFormat.COCO else annotations.parse_voc)(path)
        if len(boxes) > MAX_ROWS:
            raise InputError(f"with {path}, the source is over the limit of {MAX_ROWS:,} boxes. Use part of it.")
    if not boxes:
        raise InputError(f"{paths[0]} ({label_format}) has no boxes, and neither has any other file beside it.")
    resolver = create_resolver(options, root)

    @cache
    def find_image(file: Path, image_name: str) -> list[Path]:
        return _find_image(file, image_name, resolver, is_per_image=label_format is LabelFormat.VOC or not image_name)

    def create_sample(annotation: annotations.BoxAnnotation) -> Sample:
        file, label = annotation.file, normalize_text(annotation.label)
        found, image_name = find_image(file, annotation.image_name), annotation.image_name or file.stem
        path = found[0] if len(found) == 1 else resolver.join_path(image_name)
        origin = f"{file.relative_to(root).as_posix()}, {annotation.position}"
        problem = find_path_problem(image_name, found, resolver.directory) or ("" if label else "it has no label")
        if annotation.is_crowd and options.boxes != "ignore":
            problem = problem or "it has iscrowd=1, so it encloses many objects. Set iscrowd to 0 to use it"
        split = next((splits[key] for key in (file, *path.parents) if key in splits), "")
        return Sample(path=path, label=label, split=split, excluded=problem and f"{origin}: {problem}", origin=origin)

    samples = list(map(create_sample, boxes))
    name = files[0].name if len(files) == 1 else root.name
    messages = [f"{name} is read as {label_format}, from {format_count(len(files), 'file')}."]
    if options.boxes != "ignore":
        samples, box_messages = attach_boxes(samples, [annotation.box for annotation in boxes])
        messages += box_messages
    return Manifest(samples, messages + describe_exclusions(samples, name, ("box", "boxes")))


def find_malformed_yolo_files(label_files: Iterable[Path], images: Iterable[Path]) -> list[Path]:
    """Return the other text files beside `label_files` with the stem of one of `images`, so that they are reported."""
    known, stems = set(label_files), {image.stem for image in images}
    siblings = (path for parent in {path.parent for path in known} for path in parent.glob("*.txt"))
    return [path for path in siblings if path.stem in stems and path not in known and not is_ignored_file(path.name)]


def get_export_directory(path: Path) -> Path:
    """Return the directory of the export that the file at `path` belongs to, in which its images are."""
    return path.parents[make_match_key(path.parent.name) in _ANNOTATION_DIRECTORIES]


def _find_image(file: Path, image_name: str, resolver: ImagePathResolver, *, is_per_image: bool) -> list[Path]:
    """Return the best matches for an image that `file` annotates: the nearest with its stem, or with `image_name`."""
    parents = file.parent.relative_to(resolver.directory).parts if file.is_relative_to(resolver.directory) else ()
    mirrored = ["images" if make_match_key(name) in _ANNOTATION_DIRECTORIES else name for name in parents]
    hints = [*parents, parse_split_token(file.stem)[1], file.stem.rpartition("_")[2]]
    for name in filter(None, (file.stem * is_per_image, image_name)):
        for directories in mirrored, parents:
            if found := resolver.resolve("/".join([*directories, name]), hints):
                return found
        # If the images are beside `file`, one with this name in another split or site is a different image.
        is_missing = "/" not in name and contains_images(resolver.directory.joinpath(*mirrored))
        if not is_missing and (found := resolver.resolve(name, hints)):
            return found
    return []
