from dataclasses import replace

import cv2
import numpy as np
import pytest

from plantkeras import sources
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.deduplication.scan import scan_images
from plantkeras.sources.synthetic import draw_leaf


@pytest.fixture
def write_leaf(tmp_path):
    def write(name, seed, *, rotations=0, label="rust", **fields):
        path = tmp_path / f"{name}.jpg"
        path.parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), np.rot90(draw_leaf("rust", np.random.default_rng(seed), 96), rotations))
        return Sample(path=path, label=label, **fields)

    return write


def group_samples(*samples):
    return group_related_samples(*scan_images(Manifest(list(samples))))


def test_grouping_combines_all_link_kinds(write_leaf):
    *connected, isolated = group_samples(
        write_leaf("a", 1),
        write_leaf("identical", 1),
        write_leaf("rotated", 1, rotations=1, group="leaf 9"),
        write_leaf("other view", 2, group="leaf 9"),
        write_leaf("other view_flipLR", 3),
        write_leaf("isolated", 4),
    ).included_samples
    assert [sample.group for sample in connected] == ["leaf 9"] * 5
    assert isolated.group.startswith("isolated-")


def test_group_names_are_independent_of_directory_and_order(write_leaf):
    first, second = ([write_leaf(f"{directory}/{n}", n // 2, rotations=n) for n in range(6)] for directory in "ab")
    assert [sample.group for sample in group_samples(*first).included_samples] == [
        sample.group for sample in group_samples(*second[::-1]).included_samples
    ][::-1]


def test_different_images_with_equal_names_stay_apart(write_leaf):
    first, second = group_samples(write_leaf("a/1", 1), write_leaf("b/1", 2)).included_samples
    assert first.group != second.group


def test_duplicates_with_different_labels_are_excluded(write_leaf):
    manifest = group_samples(
        write_leaf("a", 1, group="g"), write_leaf("b", 1, rotations=2, label="scab"), write_leaf("c", 2, group="g")
    )
    assert [sample.path.stem for sample in manifest.included_samples] == ["c"]
    assert 'b.jpg is "scab"' in manifest.samples[0].excluded
    assert "2 images" in manifest.messages[0]


def test_given_group_allows_different_labels(write_leaf):
    assert not group_samples(write_leaf("a", 1, group="plot"), write_leaf("b", 2, label="scab", group="plot")).skipped


@pytest.mark.parametrize(("kept", "dropped"), [("train", "test"), ("train", "val"), ("val", "test")])
def test_leak_excludes_samples_in_later_split(write_leaf, kept, dropped):
    manifest = group_samples(
        write_leaf("duplicate", 1, rotations=1, split=dropped),
        write_leaf("original", 1, split=kept, group="leaf"),
        write_leaf("other view", 2, split=dropped, group="leaf"),
        write_leaf("clean", 3, split=dropped),
        write_leaf("unsplit", 1, rotations=2),
    )
    assert [sample.path.stem for sample in manifest.included_samples] == ["original", "clean", "unsplit"]
    assert f"in {kept}: original.jpg" in manifest.samples[0].excluded
    assert f"2 {dropped} images" in manifest.messages[0]


def test_excluded_sample_causes_no_conflict(write_leaf):
    manifest, fingerprints = scan_images(Manifest([write_leaf("a", 1), write_leaf("b", 1, rotations=1, label="scab")]))
    kept, dropped = manifest.samples
    assert (
        len(
            group_related_samples(Manifest([kept, replace(dropped, excluded="dropped")]), fingerprints).included_samples
        )
        == 1
    )


@pytest.mark.parametrize(
    ("table", "excluded_count", "test_count"),
    [
        pytest.param("apple", 12, 613, marks=pytest.mark.slow),
        ("crops28", 2, 333),
        ("wheat", 13, 182),
        ("beans", 0, 153),
    ],
)
def test_real_splits_exclude_only_repeated_views(real_data, table, excluded_count, test_count):
    manifest, _ = sources.load_dataset(real_data / f"{table}.csv")
    assert len(manifest.skipped) == excluded_count
    assert len(manifest.get_split("test")) == test_count
