"""Scores of a model on samples with masks, by the same route as `predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.masks.metrics import MaskScore, compute_iou
from plantkeras.images.codec import decode_image
from plantkeras.reports.html_pages import downscale_image, encode_thumbnail_uri
from plantkeras.segmentation.mask_files import draw_outlines
from plantkeras.sources.label_masks import read_image_and_mask
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.parallel import map_in_threads

if TYPE_CHECKING:
    from plantkeras.inference.scoring import Scorer

MAX_OVERLAY_COUNT, OVERLAY_SIDE = 6, 480
COLUMNS = ("path", "true_percent", "percent_diseased", "lesion_iou", "leaf_iou", "status", "group", "sha256")


class OverlayPair(NamedTuple):
    """A scored image with the outlines of its `expected` mask and of the `actual` one, as data URIs."""

    score: MaskScore
    expected: str
    actual: str


class MaskScores(NamedTuple):
    """The `scores` of the test samples, and overlays of the `worst`."""

    scores: list[MaskScore]
    worst: list[OverlayPair]

    @property
    def samples(self) -> list[Sample]:
        return [score.sample for score in self.scores]

    def write_scores(self, path: Path) -> None:
        """Write a row with the `COLUMNS` for each score to the CSV file `path`."""

        def list_cells(score: MaskScore) -> list[object]:
            ious = (compute_iou([overlap]) for overlap in (score.lesion, score.leaf))
            cells = [number and round(number, 4) for number in (score.true_percent, score.predicted_percent, *ious)]
            return [score.sample.path, *cells, score.status, score.sample.group, score.sample.sha256]

        write_csv(path, COLUMNS, map(list_cells, self.scores))


def score_masks(scorer: Scorer) -> MaskScores:
    """Compare the masks that the predictor of `scorer` gives with those of its samples, at the size of each image."""
    predictor = scorer.predictor

    def score_sample(sample: Sample) -> MaskScore:
        image, expected = read_image_and_mask(sample)
        prediction, actual = predictor.segment_image(image, expected.shape)
        return MaskScore.from_masks(sample, prediction, expected, actual)

    def draw_overlays(score: MaskScore) -> OverlayPair:
        image, expected = read_image_and_mask(score.sample)
        pixels = downscale_image(decode_image(image, min_side=OVERLAY_SIDE), OVERLAY_SIDE)
        overlays = (draw_outlines(pixels, labels) for labels in (expected, predictor.segment_image(image)[1]))
        return OverlayPair(score, *(encode_thumbnail_uri(overlay, OVERLAY_SIDE) for overlay in overlays))

    scores = [score for _, score in scorer.map_samples(score_sample, scorer.annotations.masked.samples, "masks")]
    worst = sorted(scores, key=lambda score: -abs(score.error))[:MAX_OVERLAY_COUNT]
    return MaskScores(scores, list(map_in_threads(draw_overlays, worst)))
