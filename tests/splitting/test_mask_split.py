from dataclasses import replace
from pathlib import Path

import pytest

from plantkeras.datasets.manifest import Sample
from plantkeras.errors import InputError
from plantkeras.splitting.mask_split import assign_mask_splits


def create_samples(groups, split=""):
    return [Sample(path=Path(f"{i}.jpg"), label="", group=str(group), split=split) for i, group in enumerate(groups)]


def list_test_groups(masked, labeled=(), trained_groups=(), seed=0):
    samples = assign_mask_splits(masked, labeled, trained_groups, seed, 0.2)
    assert {sample.split for sample in samples} == {"train", "test"}
    return sorted(sample.group for sample in samples if sample.split == "test")


def test_test_share_is_held_out_by_group_and_seed():
    samples = create_samples([index // 2 for index in range(20)])
    groups = list_test_groups(samples)
    assert (len(groups), len(set(groups))) == (4, 2)
    assert groups == list_test_groups(samples[::-1]) != list_test_groups(samples, seed=1)


def test_given_test_split_is_kept():
    assert list_test_groups(create_samples(range(20), "train") + create_samples("x", "test")) == ["x"]


def test_group_keeps_split_of_its_labeled_samples():
    masked = create_samples("abcde")
    labeled = [replace(sample, split="test" if sample.group in "bc" else "train") for sample in masked]
    assert list_test_groups(masked, labeled) == ["b", "c"]


def test_validation_masks_are_tested_if_no_test_image_has_one():
    masked = create_samples("abcd", "train") + create_samples("e", "val")
    assert list_test_groups(masked, masked) == ["e"]


def test_groups_of_earlier_run_are_never_tested():
    assert list_test_groups(create_samples("abcdefghij"), trained_groups=set("abcdefghi")) == ["j"]


@pytest.mark.parametrize(
    ("samples", "message"),
    [(create_samples("aab"), "3 usable masks in 2 groups"), (create_samples("abc", "test"), "3 of the 3 groups")],
)
def test_too_few_groups_are_rejected(samples, message):
    with pytest.raises(InputError, match=message):
        list_test_groups(samples)
