import cv2
import numpy as np
import pytest

from plantkeras.segmentation.masks import find_box
from plantkeras.segmentation.sheet import MAX_STRETCH, VIGNETTING, Sheet
from tests.drawn_leaves import BLUE, BROWN, GREEN, WHITE, YELLOW, create_paper, draw_ellipse, draw_two_leaves


def assert_boxes_match(image, masks, tolerance=4):
    boxes = [leaf.box for leaf in Sheet(image).leaves]
    assert len(boxes) == len(masks)
    np.testing.assert_allclose(boxes, [find_box(mask) for mask in masks], atol=tolerance)


def test_leaves_are_in_reading_order_despite_uneven_rows():
    image = create_paper()
    centers = [(60, 70), (160, 55), (260, 65), (70, 180), (200, 165)]
    assert_boxes_match(image, [draw_ellipse(image, center, (40, 28)) for center in centers])


@pytest.mark.parametrize(
    "poses",
    [
        [((90, 120), 0), ((226, 120), 0)],
        [((160, 62), 0), ((160, 120), 0), ((160, 178), 0)],
        [((100, 120), 0), ((197, 120), 90)],
    ],
    ids=["tip to tip", "side by side", "tip to side"],
)
def test_touching_leaves_are_separated(poses):
    image = create_paper()
    assert_boxes_match(image, [draw_ellipse(image, center, (70, 30), angle=angle) for center, angle in poses], 6)


def test_palmate_leaf_is_not_split():
    image = create_paper()
    angles = np.radians([-190, -140, -90, -40, 10])
    centers = np.column_stack([160 + 55 * np.cos(angles), 150 + 55 * np.sin(angles)]).astype(int).tolist()
    lobes = [draw_ellipse(image, x, (60, 20), angle=np.degrees(a)) for x, a in zip(centers, angles, strict=True)]
    assert_boxes_match(image, [np.any(lobes, axis=0)])


def test_leaf_with_stalked_basal_lobes_and_holes_is_not_split():
    image = create_paper()
    parts = [draw_ellipse(image, (160, 100), (50, 80)), draw_ellipse(image, (160, 180), (70, 4))]
    parts += [draw_ellipse(image, (x, 180), (28, 16)) for x in (85, 235)]
    for x in 140, 178:
        draw_ellipse(image, (x, 100), (9, 9), WHITE)
    assert_boxes_match(image, [np.any(parts, axis=0)])


@pytest.mark.parametrize("paper_color", [WHITE, BLUE])
def test_rulers_labels_coins_and_specks_are_ignored(paper_color):
    image = create_paper(paper_color, 360, 480)
    for index, color in enumerate([(200, 160, 100), YELLOW, (250, 250, 250), (60, 170, 70)]):
        cv2.rectangle(image, (20 + 115 * index, 15), (120 + 115 * index, 50), color, cv2.FILLED)
    cv2.putText(image, "Plot 12", (30, 335), cv2.FONT_HERSHEY_SIMPLEX, 1, (200, 30, 30), 2)
    draw_ellipse(image, (420, 310), (22, 22), (170, 100, 60))
    draw_ellipse(image, (300, 320), (4, 4))
    assert_boxes_match(
        image, [draw_ellipse(image, (130, 180), (90, 45)), draw_ellipse(image, (350, 180), (80, 40), BROWN)]
    )


def test_box_is_in_pixels_of_a_large_image():
    leaf = Sheet(cv2.resize(draw_two_leaves(), None, fx=5, fy=5)).leaves[0]
    np.testing.assert_allclose(leaf.box, (100, 350, 605, 305), atol=15)


def test_framed_leaf_has_its_full_resolution_a_margin_and_no_neighbor():
    image = create_paper()
    leaf_mask = draw_ellipse(image, (130, 120), (80, 30), angle=60)
    draw_ellipse(image, (200, 110), (80, 30), YELLOW, angle=60)
    sheet = Sheet(image)
    framed = sheet.create_frame(sheet.leaves[0], aspect_ratio=2).pixels.astype(int)
    is_green, is_yellow = (abs(framed - color).max(2) < 60 for color in (GREEN, YELLOW))
    assert framed.shape[1] == pytest.approx(2 * framed.shape[0], abs=1)
    assert is_green.sum() == pytest.approx(leaf_mask.sum(), rel=0.05)
    assert 0.8 < find_box(is_green).width / framed.shape[1] < 0.9
    assert not is_yellow.any()


@pytest.mark.parametrize(("half_height", "expected_ratio"), [(32, 2.5), (16, 2 * MAX_STRETCH)])
def test_classifier_image_is_cropped_to_the_leaf_up_to_max_stretch(half_height, expected_ratio):
    draw_ellipse(image := create_paper(), (160, 120), (80, half_height), angle=30)
    sheet = Sheet(image)
    height, width, _ = sheet.frame_leaf(sheet.leaves[0], aspect_ratio=2).shape
    assert width == pytest.approx(161, abs=4)
    assert width / height == pytest.approx(expected_ratio, rel=0.05)


def test_classifier_image_has_neutral_vignetted_paper_and_an_unshaded_leaf():
    draw_ellipse(image := np.full((240, 320, 3), (230, 220, 205), np.uint8), (160, 120), (80, 40), angle=30)
    sheet = Sheet(image)
    framed = sheet.frame_leaf(sheet.leaves[0], aspect_ratio=2)
    np.testing.assert_allclose(framed[0, 0], 220 * (1 - VIGNETTING), atol=3)
    center_row = framed[len(framed) // 2].astype(int)
    np.testing.assert_allclose(center_row[8], center_row[80], atol=3)
