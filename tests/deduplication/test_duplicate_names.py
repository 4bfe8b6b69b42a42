from pathlib import Path

import pytest

from plantkeras.datasets.manifest import Sample
from plantkeras.deduplication.duplicate_names import find_named_duplicates

IMAGE_ID = "0a1b2c3d-0000-4000-8000-123456789abc"


def find_sets(*names):
    return find_named_duplicates([Sample(path=Path(name), label=Path(name).parent.name) for name in names])


@pytest.mark.parametrize(
    "names",
    [
        (f"train/a/IMG_7_jpg.rf.{'a' * 32}.jpg", f"valid/a/IMG_7_jpg.rf.{'b' * 32}.jpg"),
        ("IMG_7.JPG", f"IMG_7_JPG.rf.{'b' * 32}.jpg"),
        (f"{IMAGE_ID}___FREC_Scab 3335.JPG", f"{IMAGE_ID}___FREC_Scab 3335_new30degFlipLR.JPG"),
        ("RS_Rust 1563_flipLR.JPG", "RS_Rust 1563_90deg.JPG", "RS_Rust 1563_newPixel25.JPG"),
        ("7.jpg", f"rust_original_7.jpg_{IMAGE_ID}.jpg"),
        ("leaf 3.jpg", "leaf 3 - Copy (2).jpg", "leaf 3 copy.png", "Copy of leaf 3.jpg"),
        ("IMG_7.jpg", "IMG_7_aug_0.jpg", "IMG_7_rot15_flipped.jpg", "aug_12_IMG_7.jpg"),
        ("a1.jpg", "a1_brightness_1.2.jpg", "a1_0_123.jpg"),
    ],
)
def test_augmented_names_form_one_set(names):
    assert find_sets(*names) == [list(range(len(names)))]


@pytest.mark.parametrize(
    "names",
    [
        ("image.JPG", "image (1).JPG", "image (2).JPG"),
        ("IMG.jpg", "IMG_001.jpg", "IMG_002.jpg"),
        ("black_rot_90.jpg", "black_rot_180.jpg"),
        ("a1_0_123.jpg", "a1_0_456.jpg"),
        ("rust/a1.jpg", "scab/a1_0_123.jpg"),
        ("plot_aug_12.jpg", "plot_aug_13.jpg"),
        ("train/a/1.jpg", "test/a/1.jpg"),
        (f"rust/1_jpg.rf.{'a' * 32}.jpg", f"scab/1_jpg.rf.{'b' * 32}.jpg"),
    ],
)
def test_numbered_names_stay_apart(names):
    assert find_sets(*names) == []


def test_repeated_names_are_linked_within_each_directory():
    names = ["train/a/1.jpg", "train/a/1_flipLR.jpg", "test/a/1.jpg", "test/a/1_flipLR.jpg"]
    assert find_sets(*names) == [[0, 1], [2, 3]]


def test_original_is_found_in_another_source():
    names = ["orig/a1.jpg", "aug/a1_rot15.jpg", "orig/b.jpg", "aug/b.jpg", "aug/more/b_rot15.jpg"]
    samples = [Sample(path=Path(name), label="rust", source=Path(name).parts[0]) for name in names]
    assert find_named_duplicates(samples) == [[0, 1], [3, 4]]
