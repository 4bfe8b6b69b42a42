"""The split of the samples that have label masks, and masks.csv, which stores it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from plantkeras.datasets.manifest import Sample
from plantkeras.errors import InputError
from plantkeras.splitting.stratified import shuffle_groups
from plantkeras.utils.csv_io import read_csv, write_csv
from plantkeras.utils.text import format_count

MIN_GROUP_COUNT = 3
"""Two to train on, between which the OOD threshold is cross-validated, and one to test on."""
COLUMNS = ("path", "mask", "group", "split", "source", "sha256")


def assign_mask_splits(
    masked: Sequence[Sample], labeled: Iterable[Sample], trained_groups: Collection[str], seed: int, test_share: float
) -> list[Sample]:
    """Return `masked` with the decoder's split, train or test. The decoder needs no validation split.

    Args:
        masked: Grouped samples with masks. A split that their source gives is kept.
        labeled: The classifier's samples, with their splits. A group keeps that split, unless no mask would be
            tested: some are then held out from the decoder alone.
        trained_groups: The groups that an earlier run trained on, which are never tested.
        seed: Determines the order in which groups are held out.
        test_share: The target fraction of `masked` in test.

    Raises:
        InputError: If there are too few groups to train and to test.
    """
    sizes = Counter(sample.group for sample in masked)
    if len(sizes) < MIN_GROUP_COUNT:
        raise InputError(
            f"--masks gives {format_count(len(masked), 'usable mask')} in {format_count(len(sizes), 'group')}, and "
            f"the minimum is {MIN_GROUP_COUNT} groups. Duplicates or images of one group count as one. Add masks."
        )
    splits = {sample.group: sample.split for sample in (*masked, *labeled) if sample.split}
    candidates = shuffle_groups(sizes.keys() - trained_groups, seed)
    test_groups = {group for group in candidates if splits.get(group) == "test"}
    target_size = test_share * len(masked)

    def hold_out_groups(split: str) -> None:
        test_size = sum(sizes[group] for group in test_groups)
        movable = [group for group in candidates if splits.get(group, "") == split]
        for group in movable:
            if test_size + sizes[group] / 2 <= target_size and len(sizes) - len(test_groups) >= MIN_GROUP_COUNT:
                test_groups.add(group)
                test_size += sizes[group]
        if movable and not test_groups:
            test_groups.add(min(movable, key=sizes.__getitem__))

    hold_out_groups("")
    for split in "val", "train":
        if not test_groups:
            hold_out_groups(split)
    if not test_groups:
        raise InputError("the run in init_from was trained on every image that has a mask. Add masks to test on.")
    if len(sizes) - len(test_groups) < MIN_GROUP_COUNT - 1:
        raise InputError(
            f"{len(test_groups):,} of the {len(sizes):,} groups with masks are in the test split, which leaves under "
            f"{MIN_GROUP_COUNT - 1} to train on. Add masks of training images."
        )
    return [replace(sample, split="test" if sample.group in test_groups else "train") for sample in masked]


def write_masked_samples(path: Path, samples: Iterable[Sample]) -> None:
    """Write `samples` to the CSV file `path`, with the `COLUMNS` of masks.csv."""
    rows = ((row.path, row.label_mask_path, row.group, row.split, row.source, row.sha256) for row in samples)
    write_csv(path, COLUMNS, rows)


def read_masked_samples(path: Path, split: str) -> list[Sample]:
    """Return the samples of `split` that `write_masked_samples` wrote to `path`, or none if it does not exist."""
    samples = []
    for row in read_csv(path) if path.is_file() else []:
        if row["split"] == split:
            fields: dict[str, Any] = {name: row[name] for name in COLUMNS[2:]}
            samples.append(Sample(path=Path(row["path"]), label="", label_mask_path=Path(row["mask"]), **fields))
    return samples
