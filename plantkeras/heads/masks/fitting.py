"""Training with masks: a decoder on the feature maps of a trained model."""

from collections.abc import Sequence
from itertools import batched
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.masks.augmentation import MaskedImage
from plantkeras.heads.masks.decoder import STRIDES, FittedDecoder
from plantkeras.heads.masks.decoder_training import fit_mask_decoder
from plantkeras.images.codec import resize_image
from plantkeras.images.preprocessing import IMAGE_INPUT, Preprocessor
from plantkeras.recipes import Recipe
from plantkeras.segmentation.masks import LEAF, LESION
from plantkeras.sources.label_masks import read_image_and_mask
from plantkeras.utils.parallel import map_in_threads

if TYPE_CHECKING:
    from plantkeras.training.context import TrainedModel

MAX_IMAGE_COUNT = 1200
"""Of more training masks, a random subset is used. The default number of steps would not reach the rest."""
MIN_STEP_COUNT, MAX_STEP_COUNT, STEPS_PER_MASK = 800, 2400, 12
STEPS_PER_HISTORY_ROW = 50


def fit_decoder(recipe: Recipe, samples: Sequence[Sample], model: TrainedModel) -> FittedDecoder:
    """Return a decoder that is trained on the masks of `samples` and the backbone of `model`, which does not change."""
    samples = sorted(samples, key=lambda sample: sample.sample_id)[:MAX_IMAGE_COUNT]
    preprocessor = Preprocessor.from_tensors(model.network.inputs)
    images = list(map_in_threads(lambda sample: _load_masked_image(sample, preprocessor), samples))
    run_backbone = model.load_backbone(STRIDES)
    step_count = recipe.mask_steps or min(max(STEPS_PER_MASK * len(images), MIN_STEP_COUNT), MAX_STEP_COUNT)
    decoder, losses = fit_mask_decoder(
        images, lambda pixels: run_backbone({IMAGE_INPUT: pixels}), step_count, recipe.seed
    )
    batches = batched(enumerate(losses, 1), STEPS_PER_HISTORY_ROW, strict=False)
    history = [{"step": rows[-1][0], "loss": fmean(loss for _, loss in rows)} for rows in batches]
    return FittedDecoder(decoder, history)


def _load_masked_image(sample: Sample, preprocessor: Preprocessor) -> MaskedImage:
    image, labels = read_image_and_mask(sample)
    labels = np.rot90(labels, preprocessor.should_rotate(image))
    planes = [resize_image((labels >= value) * np.uint8(255), *preprocessor.shape) for value in (LEAF, LESION)]
    return MaskedImage(preprocessor(image).inputs[IMAGE_INPUT], np.dstack(planes))
