from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample, replace_labels
from plantkeras.errors import InputError
from plantkeras.splitting.stratified import assign_splits, split_training_fold


def make_samples(counts, *, size=1, split="", source="s"):
    """Return `counts[label]` groups of each label, with `size` samples in each group."""
    return [
        Sample(path=Path(f"{name}-{view}"), label=label, group=name, split=split, source=source)
        for label, count in counts.items()
        for name in [f"{source}-{split}-{label}-{number}" for number in range(count)]
        for view in range(size)
    ]


def count_by_split(manifest, **where):
    selected = [
        sample for sample in manifest.included_samples if all(getattr(sample, k) == v for k, v in where.items())
    ]
    return [Counter(sample.split for sample in selected)[split] for split in SPLITS]


@st.composite
def draw_samples(draw):
    """Draw samples with three single-class groups for each class, and further groups that mix classes and sources."""
    labels = "abcd"[: draw(st.integers(2, 4))]
    rows = [(label, f"{label}{n}", "s") for label in labels for n in range(3) for _ in range(draw(st.integers(1, 9)))]
    rows += draw(st.lists(st.tuples(*map(st.sampled_from, (labels, "0123456789", "st"))), max_size=80))
    return [
        Sample(path=Path(str(number)), label=label, group=group, source=source)
        for number, (label, group, source) in enumerate(rows)
    ]


@given(draw_samples(), st.integers(0, 2**32))
def test_split_keeps_groups_together_with_every_class_in_each_split(unsplit, seed):
    result = assign_splits(Manifest(unsplit), seed=seed)
    assert [replace(sample, split="") for sample in result.samples] == unsplit
    assert len({(sample.group, sample.split) for sample in result.samples}) == len({sample.group for sample in unsplit})
    for label in result.classes:
        assert all(count_by_split(result, label=label))


@given(draw_samples(), st.data())
def test_split_is_independent_of_sample_order(unsplit, data):
    shuffled = data.draw(st.permutations(unsplit))
    assert set(assign_splits(Manifest(shuffled)).samples) == set(assign_splits(Manifest(unsplit)).samples)


@given(draw_samples())
def test_complete_split_is_kept_under_any_seed(unsplit):
    first = assign_splits(Manifest(unsplit))
    assert assign_splits(first, seed=1) == first


@given(st.lists(st.integers(10, 60), min_size=2, max_size=4), st.integers(1, 5), st.integers(0, 99))
def test_class_counts_are_within_half_a_group_of_target(counts, size, seed):
    result = assign_splits(Manifest(make_samples(dict(zip("abcd", counts, strict=False)), size=size)), seed=seed)
    for label, count in zip("abcd", counts, strict=False):
        assert count_by_split(result, label=label)[1:] == pytest.approx(
            [0.1 * count * size, 0.2 * count * size], abs=0.51 * size
        )


def test_split_depends_on_seed():
    manifest = Manifest(make_samples({"a": 50, "b": 50}))
    assert assign_splits(manifest, seed=1) != assign_splits(manifest, seed=2)


def test_added_samples_move_few_existing_samples():
    before = assign_splits(Manifest(make_samples({"a": 200, "b": 200})))
    after = assign_splits(Manifest(make_samples({"a": 205, "b": 205})))
    assert len(set(before.samples) - set(after.samples)) <= 12


def test_every_source_has_test_samples():
    result = assign_splits(
        Manifest(make_samples({"a": 100, "b": 100}) + make_samples({"a": 2, "b": 2}, source="field"))
    )
    assert (
        count_by_split(result, source="field", label="a")[2]
        == count_by_split(result, source="field", label="b")[2]
        == 1
    )


def test_missing_val_split_is_taken_from_provided_train():
    test = make_samples({"a": 5, "b": 5}, split="test")
    result = assign_splits(Manifest(make_samples({"a": 45, "b": 45}, split="train") + test))
    assert (result.get_split("test"), count_by_split(result)) == (test, [80, 10, 10])
    assert "no val split" in result.messages[0]


def test_provided_val_split_replaces_missing_test():
    held_out = make_samples({"a": 5, "b": 5}, split="val")
    result = assign_splits(Manifest(make_samples({"a": 45, "b": 45}, split="train") + held_out))
    assert result.get_split("test") == [replace(sample, split="test") for sample in held_out]
    assert count_by_split(result) == [80, 10, 10]
    assert "no test split" in result.messages[0]


def test_train_only_source_is_split_unless_another_source_has_test():
    extra = make_samples({"a": 10, "b": 10}, split="train", source="extra")
    assert count_by_split(assign_splits(Manifest(extra))) == [14, 2, 4]
    presplit = [sample for split in SPLITS for sample in make_samples({"a": 2, "b": 2}, split=split)]
    assert assign_splits(Manifest(presplit + extra)).samples == presplit + extra


def test_unsplit_sample_follows_its_group():
    presplit = [sample for split in SPLITS for sample in make_samples({"a": 2, "b": 2}, split=split)]
    unsplit_sample = replace(presplit[-1], path=Path("unsplit_sample"), split="", source="other")
    assert assign_splits(Manifest([*presplit, unsplit_sample])).samples[-1].split == "test"


def test_excluded_sample_gets_no_split():
    excluded_sample = Sample(path=Path("excluded_sample"), label="c", excluded="empty")
    assert assign_splits(Manifest([excluded_sample, *make_samples({"a": 3, "b": 3})])).samples[0] == excluded_sample


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([Sample(path=Path("a"), label="a", excluded="the file is empty")], "no image can be used.*empty"),
        (make_samples({"a": 9}), 'only one class, "a"'),
        (make_samples({"a": 9, "b": 2}, size=20), r'"b" \(2\).*--drop "b"'),
        (
            make_samples({"a": 9}, split="train") + make_samples({"a": 2, "b": 2}, split="test"),
            '"b" has no training images',
        ),
        (make_samples({"a": 1, "b": 1}, split="train") + make_samples({"a": 1}, split="test"), "a val split"),
    ],
)
def test_assign_splits_rejects_unsplittable_manifest(samples, message):
    with pytest.raises(InputError, match=message):
        assign_splits(Manifest(samples))


def make_label_sets(counts, **fields):
    """Return `make_samples` whose labels are the letters of each key of `counts`, and whose grade is its digit."""
    return [
        replace_labels(replace(sample, severity=sample.label.lstrip("abc")), sample.label.rstrip("0123"))
        for sample in make_samples(counts, **fields)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_split_is_stratified_by_individual_label_and_grade(seed):
    samples = make_label_sets({"0": 40, "a1": 100, "b1": 50, "ab2": 30, "ac2": 9, "bc3": 10, "abc": 1})
    result = assign_splits(Manifest(samples), seed=seed)
    assert len(result.included_samples) == len(samples)
    for name in [*"abc0123", "none"]:
        splits = Counter(each.split for each in result.samples if name in (*each.labels, each.label, each.severity))
        assert [splits["val"], splits["test"]] == pytest.approx(
            [0.1 * splits.total(), 0.2 * splits.total()], rel=0.25, abs=2.5
        )


def test_rare_label_and_grade_are_named():
    result = assign_splits(Manifest(make_label_sets({"a1": 30, "b2": 30, "ac1": 3, "a3": 1})))
    assert '"c" has 1 train, 1 val and 1 test groups' in result.messages[0]
    assert '"3" has 1 train, 0 val and 0 test groups' in result.messages[1]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (make_label_sets({"a": 9, "b": 9, "ac": 1, "bc": 1}), r'"c" \(2\).*--drop "c"'),
        (make_label_sets({"a": 9, "ab": 9}), 'every image has the label "a"'),
        (make_label_sets({"a1": 9, "b1": 9}), 'only one grade, "1"'),
        (
            make_label_sets({"a1": 9, "b2": 9}, split="train") + make_label_sets({"a3": 2}, split="test"),
            'grade "3" has no training images',
        ),
    ],
)
def test_assign_splits_names_unusable_label_or_grade(samples, message):
    with pytest.raises(InputError, match=message):
        assign_splits(Manifest(samples))


def test_fold_takes_validation_groups_from_tested_source_apart_from_train_groups():
    samples = make_samples({"a": 20, "b": 20}, size=2) + make_samples({"a": 5, "b": 5}, source="other")
    samples[0] = replace(samples[0], severity="rare")
    train_groups = {sample.group for sample in samples[4:30]}
    manifest = split_training_fold(samples, set(samples[:4]), train_groups, seed=0, val_share=0.1)
    assert [replace(sample, split="") for sample in manifest.samples] == samples
    assert count_by_split(manifest, source="s") == [68, 8, 4]
    assert count_by_split(manifest, source="other") == [10, 0, 0]
    assert not train_groups & {sample.group for sample in manifest.get_split("val")}
