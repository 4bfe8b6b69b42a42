import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from plantkeras.images.codec import decode_image
from plantkeras.segmentation.leaf_cutout import compute_leaf_mask, cut_out

GREEN, YELLOW, BROWN = (60, 120, 40), (200, 190, 60), (90, 50, 30)
PAPER, SLATE, WOOD, BLACK = (245, 245, 245), (120, 115, 140), (170, 120, 80), (0, 0, 0)


def make_scene(background=PAPER, leaf=GREEN, centers=((128, 96),), axes=(50, 70)):
    mask = np.zeros((192, 256), np.uint8)
    for center in centers:
        cv2.ellipse(mask, center, axes, 20, 0, 360, 1, cv2.FILLED)
    return np.where(mask[..., None], leaf, background).astype(np.uint8), mask.astype(bool)


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("background", [PAPER, SLATE, WOOD, BLACK])
@pytest.mark.parametrize("leaf", [GREEN, YELLOW])
def test_leaf_mask_matches_leaf_on_plain_background(background, leaf):
    image, expected = make_scene(background, leaf)
    assert compute_iou(compute_leaf_mask(image), expected) > 0.94


def test_cut_out_keeps_lesions_and_removes_background():
    image, expected = make_scene()
    cv2.circle(image, (128, 96), 15, BROWN, cv2.FILLED)
    cv2.circle(image, (20, 20), 4, GREEN, cv2.FILLED)
    leaf = cut_out(image)
    np.testing.assert_array_equal(leaf[expected], image[expected])
    assert not leaf[:, :60].any()


def test_leaf_mask_includes_two_leaves():
    image, expected = make_scene(centers=[(60, 96), (190, 96)], axes=(40, 60))
    assert compute_iou(compute_leaf_mask(image), expected) > 0.9


@pytest.mark.parametrize("second_color", [GREEN, (110, 170, 40)])
def test_cut_out_keeps_leaf_that_fills_image(second_color):
    image, _ = make_scene(GREEN, second_color)
    np.testing.assert_array_equal(cut_out(image), image)


@pytest.mark.parametrize(
    "image",
    [
        *(make_scene(color, color)[0] for color in (PAPER, SLATE, WOOD, BLACK)),
        make_scene(PAPER, (40, 60, 200))[0],
        make_scene(PAPER, BLACK)[0],
        make_scene(axes=(2, 2))[0],
    ],
)
def test_leaf_mask_is_none_without_leaf(image):
    assert compute_leaf_mask(image) is None
    assert cut_out(image) is None


@given(arrays(np.uint8, st.tuples(st.integers(1, 24), st.integers(1, 24), st.just(3))))
def test_leaf_mask_has_image_shape_or_is_none(image):
    mask = compute_leaf_mask(image)
    assert mask is None or (mask.shape == image.shape[:2] and mask.any())


def test_cut_out_needs_only_opencv_and_numpy():
    code = "import sys; sys.modules.update(PIL=None, filetype=None); from plantkeras.segmentation import cut_out"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_leaf_mask_agrees_with_plantvillage_masks(real_data):
    raw = real_data / "plantvillage" / "raw"
    ious = []
    for path in [path for path in sorted(raw.glob("color/Apple*/*")) if path.stat().st_size][::10]:
        reference = decode_image((raw / "segmented" / path.parent.name / f"{path.stem}_final_masked.jpg").read_bytes())
        ious.append(compute_iou(compute_leaf_mask(decode_image(path.read_bytes())), reference.max(axis=2) > 10))
    assert np.mean(ious) > 0.94
