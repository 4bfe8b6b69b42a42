"""`plantkeras measure`: the diseased percentage of each leaf's area, without TensorFlow."""

import errno
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from plantkeras.errors import ImageDecodeError
from plantkeras.images.discovery import MASK_DIRECTORY, OVERLAY_DIRECTORY
from plantkeras.images.inputs import (
    ImageInput,
    detect_tables,
    get_image_path,
    get_page_index,
    is_table,
    iterate_pages,
    read_pixels,
)
from plantkeras.inference.result_lists import MeasurementList, create_measurement_columns
from plantkeras.segmentation.color_segmenter import ColorSegmenter
from plantkeras.segmentation.mask_files import write_mask, write_overlay
from plantkeras.segmentation.masks import Segmenter
from plantkeras.segmentation.record import Measurement
from plantkeras.segmentation.severity import measure_image, measure_leaves
from plantkeras.utils.console import suppress_native_logs
from plantkeras.utils.files import PathLike, lock_directory, remove_path
from plantkeras.utils.parallel import map_in_threads
from plantkeras.utils.text import make_match_key, truncate_stem

TABLE_FILE_NAME = "measurements.csv"


def measure(
    source: ImageInput | Iterable[ImageInput],
    *,
    model: PathLike | None = None,
    per_leaf: bool = False,
    group_by: str | Sequence[str] | None = None,
    cluster_by: str | Sequence[str] | None = None,
    out: PathLike | None = None,
    photos: PathLike | None = None,
    path_column: str | None = None,
    sheet: str | None = None,
    boxes: str | None = None,
) -> MeasurementList:
    """Measure the diseased area of leaves: with `model`, or by color on a plain background.

    Args:
        source: Image files, directories, tables of images, encoded bytes, or uint8 RGB arrays of shape
            (height, width, 3).
        model: A run that was trained with masks, or its .onnx or .tflite file.
        per_leaf: Whether to measure each leaf of an image separately.
        group_by: A table's columns that define the groups to estimate incidence and mean percent diseased for.
        cluster_by: The columns that define a group's sampling units, such as plots. The default unit is the image.
        out: A new .csv or .xlsx file, for the table's columns with the measurements, and for the groups. Or a new
            directory, for a label mask and an overlay of each image, and for a table's `TABLE_FILE_NAME`.
        photos: The directory of a table's images. The default is the table's directory.
        path_column: The table's column of paths, or several with commas. The default is inferred.
        sheet: The workbook's sheet.
        boxes: With "ignore", a row with box columns stands for its whole image.

    Returns:
        A measurement for each image, page or leaf, in order. For a table, the list also has `rows`, and with
        `group_by` it has `groups`.
    """
    inputs, has_table = detect_tables(source)
    table_file, directory = (out, None) if out is None or is_table(out) else (None, out)
    if has_table and directory is not None:
        table_file = Path(directory, TABLE_FILE_NAME)
    options: dict[str, Any] = {"group_by": group_by, "cluster_by": cluster_by, "out": table_file}
    open_stream = partial(open_measurement_stream, model=model, per_leaf=per_leaf, out=directory)
    if not has_table and all(value is None for value in options.values()):
        with open_stream(inputs) as measurements:
            return MeasurementList(measurements)

    # The table readers take a second to import.
    from plantkeras.surveys.statistics import MEASUREMENT_STATISTICS
    from plantkeras.surveys.survey import Survey

    survey = Survey(inputs, photos=photos, path_column=path_column, sheet=sheet, boxes=boxes, **options)
    with open_stream(survey.images) as measurements:
        results = MeasurementList(survey.collect_results(measurements))
        columns = create_measurement_columns(has_files=directory is not None, per_leaf=per_leaf)
        results.survey = survey.create_output(columns, MEASUREMENT_STATISTICS, "measured_")
    return results


@contextmanager
def open_measurement_stream(
    source: ImageInput | Iterable[ImageInput], *, model: PathLike | None, per_leaf: bool, out: PathLike | None
) -> Iterator[Iterator[Measurement]]:
    """Yield an iterator over the measurements of the images in `source`, which gives each when it is ready.

    Any directory `out` is locked against other processes. If the disk fills up, it is emptied for the retry.
    """
    segmenter, directory = _create_segmenter(model), None if out is None else Path(out).expanduser()
    with lock_directory(directory, can_resume=lambda: False) if directory else nullcontext():
        try:
            with closing(_measure_images(source, segmenter, directory, per_leaf=per_leaf)) as measurements:
                yield measurements
        except OSError as error:
            if directory and error.errno in (errno.ENOSPC, errno.EDQUOT):
                remove_path(directory / MASK_DIRECTORY)
                remove_path(directory / OVERLAY_DIRECTORY)
            raise


def _measure_images(
    source: ImageInput | Iterable[ImageInput], segmenter: Segmenter, output_directory: Path | None, *, per_leaf: bool
) -> Generator[Measurement]:
    def measure_input(item: tuple[ImageInput, str]) -> list[Measurement]:
        image, stem = item
        shared_fields: dict[str, Any] = {"path": get_image_path(image), "per_leaf": per_leaf}
        shared_fields["page_index"] = get_page_index(image)
        try:
            pixels = read_pixels(image)
        except ImageDecodeError as error:
            return [Measurement(status="error", method=segmenter.method, reason=str(error), **shared_fields)]
        measurements, labels = (measure_leaves if per_leaf else measure_image)(pixels, segmenter)
        if output_directory:
            write_mask(mask_path := output_directory / MASK_DIRECTORY / f"{stem}.png", labels)
            overlay_path = output_directory / OVERLAY_DIRECTORY / f"{stem}.jpg"
            write_overlay(overlay_path, pixels, labels, measurements)
            shared_fields |= {"mask": os.fspath(mask_path), "overlay": os.fspath(overlay_path)}
        return [replace(measurement, **shared_fields) for measurement in measurements]

    for measurements in map_in_threads(measure_input, _assign_output_stems(iterate_pages(source))):
        yield from measurements


def _create_segmenter(model: PathLike | None) -> Segmenter:
    if model is None:
        return ColorSegmenter()
    from plantkeras.inference.learned_segmenter import LearnedSegmenter
    from plantkeras.inference.predictor import Predictor

    with suppress_native_logs():
        return LearnedSegmenter(Predictor(model))


def _assign_output_stems(images: Iterable[ImageInput]) -> Iterator[tuple[ImageInput, str]]:
    """Pair each of `images` with its file stem, numbered where it repeats on a case-insensitive file system."""
    used_keys, counters = set[str](), dict[str, Iterator[int]]()
    for image in images:
        page_suffix = "" if (page_index := get_page_index(image)) is None else f"-page{page_index}"
        stem = original = truncate_stem(Path(get_image_path(image) or "image").stem) + page_suffix
        while make_match_key(stem) in used_keys:
            stem = f"{original}-{next(counters.setdefault(original, count(2)))}"
        used_keys.add(make_match_key(stem))
        yield image, stem
