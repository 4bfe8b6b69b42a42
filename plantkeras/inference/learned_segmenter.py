"""The segmenter of `measure --model`: a model that was trained with masks."""

from plantkeras.heads.masks.head import NO_LEAF_IN_MASK
from plantkeras.images.codec import RGBImage
from plantkeras.inference.predictor import Predictor
from plantkeras.segmentation.masks import LabelMask, SegmentationError

OUT_OF_DISTRIBUTION = "the image is unlike the training images; check its overlay"


class LearnedSegmenter:
    """A `Segmenter` that runs `predictor`. Raises `InputError` if its model has no decoder."""

    method = "model"

    def __init__(self, predictor: Predictor) -> None:
        predictor.require_decoder()
        height, width = predictor.preprocessor.shape
        self.aspect_ratio: float | None = width / height
        self._predictor = predictor

    def segment_image(self, pixels: RGBImage) -> LabelMask:
        """Return the label mask of `pixels`, or raise `SegmentationError` for no leaf or an unfamiliar image."""
        prediction, labels = self._predictor.segment_image(pixels, pixels.shape)
        if prediction.status != "unfamiliar" and labels.any():
            return labels
        if prediction.reason or not labels.any():
            raise SegmentationError(NO_LEAF_IN_MASK)
        # The most diseased leaves are the most often unfamiliar, so omitting their numbers would bias a trial.
        raise SegmentationError(OUT_OF_DISTRIBUTION, labels)
