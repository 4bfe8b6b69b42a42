"""Resolves `aspect_ratio = 0`, which takes the shape of the model's input from the data."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.recipes import Recipe, parse_recipe
from plantkeras.runs import Run
from plantkeras.training.dataset import Dataset

ASPECT_RATIOS = (1.0, 4 / 3, 3 / 2, 2.0, 3.0)
"""The list is short, so that a few new images rarely change the shape, which would invalidate the embedding cache."""
MAX_QUARTILE_RATIO = 1.5
"""If the upper quartile of the aspect ratios exceeds the lower by more than this factor, no shape is typical."""


def resolve_aspect_ratio(recipe: Recipe, dataset: Dataset, run: Run) -> Recipe:
    """Return `recipe` with a nonzero `aspect_ratio`.

    A value of 0 is replaced by the first available of: the value that `run` began with, that of the run in
    `recipe.init_from`, and the one that suits the training and validation images of `dataset`.
    """
    if recipe.aspect_ratio:
        return recipe
    if earlier := run.read_plan() or (recipe.init_from and Run.open(recipe.init_from).config):
        return replace(recipe, aspect_ratio=parse_recipe(earlier["recipe"]).aspect_ratio)
    from plantkeras.models.registry import get_max_aspect_ratio

    fingerprints = FingerprintIndex(dataset.training_data.fingerprints)
    sizes = list(map(fingerprints.get_size, dataset.manifest.get_split("train", "val")))
    max_ratio = get_max_aspect_ratio(recipe.model, recipe.image_size)
    return replace(recipe, aspect_ratio=choose_aspect_ratio(sizes, max_ratio))


def choose_aspect_ratio(sizes: Sequence[tuple[int, int]], max_ratio: float) -> float:
    """Return the member of `ASPECT_RATIOS`, up to `max_ratio`, that is nearest to the median of long over short side.

    `sizes` holds the (height, width) of each image. Return 1 if their aspect ratios vary widely.
    """
    lower, median, upper = np.quantile(np.max(sizes, axis=1) / np.min(sizes, axis=1), (0.25, 0.5, 0.75))
    if upper > MAX_QUARTILE_RATIO * lower:
        return 1.0
    return min((ratio for ratio in ASPECT_RATIOS if ratio <= max_ratio), key=lambda ratio: abs(np.log(ratio / median)))
