from pathlib import Path

import pytest

from plantkeras.datasets.manifest import Sample
from plantkeras.deduplication.views.view_names import find_named_views


def find_sets(stems):
    return find_named_views([Sample(path=Path(f"{stem}.jpg"), label=Path(stem).parent.name) for stem in stems])


@pytest.mark.parametrize(
    "stems",
    [
        ("train/a/IMG_1_BURST001_COVER", "test/a/IMG_1_BURST002"),
        ("00000IMG_00000_BURST20260601101500123_COVER", "00001IMG_00001_BURST20260601101500123"),
        ("PXL_20260601_101500123.PORTRAIT-01.COVER", "PXL_20260601_101500123.PORTRAIT-02.ORIGINAL"),
        ("20260601_101500", "20260601_101500_002", "20260601_101500(0)"),
        ("IMG_1234", "IMG_E1234"),
        ("DSC7", "DSC7~2", "DSC7-Edit-2", "DSC7-EFFECTS-edited"),
        ("1000_aug1", "1000_aug2", "1000_aug3"),
        ("leaf7_aug_0", "leaf7_aug_4"),
        ("leaf7_augmented_3", "leaf7_augmented_9"),
    ],
)
def test_names_of_views_form_one_set(stems):
    assert find_sets(stems) == [list(range(len(stems)))]


@pytest.mark.parametrize(
    "stems",
    [
        ("plot_aug_12", "plot_aug_13"),
        ("plot3_aug12", "plot3_aug13"),
        ("rust_aug0", "rust_aug1"),
        [f"set1_aug{index}" for index in range(40)],
        ("IMG_1_BURST001", "IMG_2_BURST001"),
        ("IMG_1234", "IMG_E1235"),
        ("rust/IMG_1234", "scab/IMG_E1234"),
        ("train/a/1", "test/a/1"),
        ("20260601_101500", "20260601_101501"),
    ],
)
def test_names_of_different_images_stay_apart(stems):
    assert find_sets(stems) == []


def test_repeated_names_are_linked_within_each_directory():
    assert find_sets(["x/a/IMG_0001", "x/a/IMG_E0001", "y/a/IMG_0001", "y/a/IMG_E0001"]) == [[0, 1], [2, 3]]


@pytest.mark.parametrize(("start", "other_count", "set_count"), [(0, 20, 0), (1, 0, 0), (1, 20, 1)])
def test_batch_rename_is_not_a_burst(start, other_count, set_count):
    stems = [f"20240601_100500_{index:03}" for index in range(start, 12)]
    assert len(find_sets([*stems, *map(str, range(other_count))])) == set_count
