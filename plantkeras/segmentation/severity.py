"""Percent diseased and the lesion count, from the label masks of any `Segmenter`."""

from dataclasses import replace

import numpy as np

from plantkeras.segmentation.masks import BACKGROUND, LESION, LabelMask, SegmentationError, Segmenter, label_components
from plantkeras.segmentation.record import Measurement
from plantkeras.segmentation.sheet import Sheet
from plantkeras.utils.arrays import RGBImage

type MeasuredImage = tuple[list[Measurement], LabelMask]


def measure_image(pixels: RGBImage, segmenter: Segmenter) -> MeasuredImage:
    """Return one measurement of all the leaves in `pixels`, and its label mask, which is empty without a leaf."""
    try:
        labels, reason = segmenter.segment_image(pixels), None
    except SegmentationError as error:
        if error.labels is None:
            return _create_abstention(pixels, segmenter, error)
        labels, reason = error.labels, str(error)
    is_lesion = np.equal(labels, LESION)
    leaf_pixels = int(np.count_nonzero(labels))
    measurement = Measurement(
        percent_diseased=round(100 * int(np.count_nonzero(is_lesion)) / leaf_pixels, 3),
        leaf_pixels=leaf_pixels,
        lesion_count=int(label_components(is_lesion).max()),
        status="unfamiliar" if reason else "ok",
        method=segmenter.method,
        reason=reason,
    )
    return [measurement], labels


def measure_leaves(pixels: RGBImage, segmenter: Segmenter) -> MeasuredImage:
    """Return a measurement of each leaf in `pixels`, or one abstention if there is none, and their joint label mask."""
    try:
        sheet = Sheet(pixels)
    except SegmentationError as error:
        return _create_abstention(pixels, segmenter, error)
    measurements, labels = [], np.full(pixels.shape[:2], BACKGROUND, np.uint8)
    for leaf_index, leaf in enumerate(sheet.leaves):
        frame = sheet.create_frame(leaf, segmenter.aspect_ratio)
        (measurement,), frame_labels = measure_image(frame.pixels, segmenter)
        crop_labels = frame.map_to_box(frame_labels)
        np.copyto(labels[frame.box.slices], crop_labels, where=crop_labels != BACKGROUND)
        measurements.append(replace(measurement, leaf_index=leaf_index, box=leaf.box))
    return measurements, labels


def _create_abstention(pixels: RGBImage, segmenter: Segmenter, error: SegmentationError) -> MeasuredImage:
    measurement = Measurement(status="unfamiliar", method=segmenter.method, reason=str(error))
    return [measurement], np.full(pixels.shape[:2], BACKGROUND, np.uint8)
