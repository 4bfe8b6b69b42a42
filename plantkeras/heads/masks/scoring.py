"""Scores of a model on samples with masks, by the same route as `predict`."""

from collections.abc import Sequence
from dataclasses import replace

from plantkeras.datasets.manifest import Sample
from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.heads.masks.metrics import MaskScore
from plantkeras.heads.masks.results import OverlayPair, SegmentationResults
from plantkeras.images.codec import decode_image
from plantkeras.inference.predictor import Predictor
from plantkeras.reports.html_pages import downscale_image, encode_thumbnail_uri
from plantkeras.segmentation.mask_files import draw_outlines
from plantkeras.sources.label_masks import read_image_and_mask
from plantkeras.utils.console import track_progress
from plantkeras.utils.parallel import map_in_threads

MAX_OVERLAY_COUNT, OVERLAY_SIDE = 6, 480


def score_masks(predictor: Predictor, samples: Sequence[Sample]) -> SegmentationResults:
    """Compare the masks that `predictor` gives with those of `samples`, at the size of each image.

    Raises:
        InputError: If no sample can be read.
    """

    def score_sample(sample: Sample) -> MaskScore | Sample:
        try:
            image, expected = read_image_and_mask(sample)
            prediction, actual = predictor.segment_image(image, expected.shape)
        except ImageDecodeError as error:
            return replace(sample, excluded=str(error))
        return MaskScore.from_masks(sample, prediction, expected, actual)

    def draw_overlays(score: MaskScore) -> OverlayPair:
        image, expected = read_image_and_mask(score.sample)
        pixels = downscale_image(decode_image(image, min_side=OVERLAY_SIDE), OVERLAY_SIDE)
        overlays = (draw_outlines(pixels, labels) for labels in (expected, predictor.segment_image(image)[1]))
        return OverlayPair(score, *(encode_thumbnail_uri(overlay, OVERLAY_SIDE) for overlay in overlays))

    results = list(track_progress(map_in_threads(score_sample, samples), "Scoring masks", total=len(samples)))
    scores = [result for result in results if isinstance(result, MaskScore)]
    unreadable = [result for result in results if isinstance(result, Sample)]
    if not scores:
        raise InputError(
            f"none of the masks can be scored ({unreadable[0].path}: {unreadable[0].excluded}). "
            "If the files have moved, give their new locations as SOURCE and --masks."
        )
    worst = sorted(scores, key=lambda score: -abs(score.error))[:MAX_OVERLAY_COUNT]
    return SegmentationResults(scores, list(map_in_threads(draw_overlays, worst)), unreadable)
