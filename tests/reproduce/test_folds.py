from collections import Counter
from dataclasses import fields
from pathlib import Path

import pytest

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.recipes import Recipe
from plantkeras.training.dataset import Dataset
from reproduce.folds import split_into_folds

SAMPLES = [
    Sample(path=Path(name := f"{label}{leaf}-{shot}"), label=label, group=f"{label}{leaf}", split="train", sha256=name)
    for label in "ab"
    for leaf in range(20)
    for shot in range(6)
]
DATASET = Dataset(
    **{field.name: () for field in fields(Dataset)} | {"manifest": Manifest(SAMPLES), "masked": Manifest([])}
)
RECIPE = Recipe(model="alexnet")
LEAVES = {sample.path: sample.group for sample in SAMPLES}


@pytest.mark.parametrize("per_image", [False, True])
def test_folds_test_every_image_once(per_image):
    folds = split_into_folds(DATASET, RECIPE, 3, per_image=per_image)
    assert Counter(sample.path for fold in folds for sample in fold.get_split("test")) == Counter(LEAVES.keys())


def test_folds_keep_each_leaf_in_one_split():
    for fold in split_into_folds(DATASET, RECIPE, 3):
        assert {sample.split for sample in fold.samples} == set(SPLITS)
        assert len({(LEAVES[sample.path], sample.split) for sample in fold.samples}) == 40


def test_per_image_folds_leak_training_leaves_into_test():
    fold = split_into_folds(DATASET, RECIPE, 3, per_image=True)[0]
    train_leaves = {LEAVES[sample.path] for sample in fold.get_split("train")}
    assert sum(LEAVES[sample.path] in train_leaves for sample in fold.get_split("test")) > 0.9 * 80
