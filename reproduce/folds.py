"""The folds of a study: those of `train --folds`, kept the same for every seed."""

from dataclasses import replace

from plantkeras.datasets.manifest import Manifest
from plantkeras.recipes import Recipe
from plantkeras.training.dataset import Dataset
from plantkeras.training.outer_folds import assign_folds, split_fold


def split_into_folds(dataset: Dataset, recipe: Recipe, fold_count: int, *, per_image: bool = False) -> list[Manifest]:
    """Return the split of each fold. With `per_image`, each image is its own group, as in the papers."""
    if per_image:
        samples = [replace(sample, group=sample.sha256) for sample in dataset.manifest.included_samples]
        dataset = replace(dataset, manifest=Manifest(samples))
    folds = assign_folds(dataset, fold_count, recipe)
    return [
        split_fold(dataset, {each for each in folds if folds[each] == index}, recipe) for index in range(fold_count)
    ]
