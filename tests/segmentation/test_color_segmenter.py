import cv2
import numpy as np
import pytest

from plantkeras.segmentation.color_segmenter import ColorSegmenter
from plantkeras.segmentation.masks import BACKGROUND, LEAF, LESION, SegmentationError
from tests.drawn_leaves import BLACK, BLUE, BROWN, GREEN, WHITE, YELLOW, create_paper, draw_ellipse, draw_spotted_leaf

segment_image = ColorSegmenter().segment_image


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("paper_color", [WHITE, BLUE, BLACK, (128, 128, 128), (170, 200, 235), (0, 0, 255)])
@pytest.mark.parametrize("cast", [(1, 1, 1), (1.05, 0.97, 0.82), (0.88, 0.97, 1.05)])
def test_masks_match_on_any_paper_under_a_cast_and_uneven_light(paper_color, cast):
    image, leaf_mask, lesion_mask = draw_spotted_leaf(paper_color)
    light = np.linspace(0.7, 1, image.shape[1])[:, None]
    labels = segment_image((image * light * cast).clip(0, 255).astype(np.uint8))
    assert compute_iou(labels > 0, leaf_mask) > 0.97
    assert compute_iou(labels == LESION, lesion_mask) > 0.88


@pytest.mark.parametrize("paper_color", [WHITE, BLUE])
@pytest.mark.parametrize("lesion_color", [YELLOW, (200, 200, 70), BROWN, (196, 160, 100)])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.9, 1])
def test_diseased_fraction_may_be_most_of_the_leaf(paper_color, lesion_color, fraction):
    image = create_paper(paper_color)
    rows, columns = np.nonzero(draw_ellipse(image, (160, 120), (130, 70)))
    lesion_pixel_count = round(fraction * len(rows))
    image[rows[:lesion_pixel_count], columns[:lesion_pixel_count]] = lesion_color
    labels = segment_image(image)
    assert (labels > 0).sum() == pytest.approx(len(rows), rel=0.03)
    assert (labels == LESION).sum() / (labels > 0).sum() == pytest.approx(fraction, abs=0.02)


def test_shadow_and_hole_are_background_and_marginal_necrosis_is_lesion():
    image = create_paper()
    draw_ellipse(image, (172, 135), (130, 70), np.multiply(WHITE, 0.6))
    leaf_mask = draw_ellipse(image, (160, 120), (130, 70))
    draw_ellipse(image, (160, 120), (15, 15), WHITE)
    image[:, :70][leaf_mask[:, :70]] = 45, 30, 24
    labels = segment_image(image)
    assert [labels[197, 172], labels[120, 160], labels[120, 45], labels[120, 220]] == [
        BACKGROUND,
        BACKGROUND,
        LESION,
        LEAF,
    ]


def test_yellow_midrib_and_petiole_are_not_lesions():
    image = create_paper()
    draw_ellipse(image, (140, 120), (120, 70))
    cv2.line(image, (30, 120), (310, 120), (190, 180, 80), 4)
    assert (segment_image(image) == LESION).sum() < 20


def test_table_around_the_sheet_is_background():
    image, leaf_mask, _ = draw_spotted_leaf()
    labels = segment_image(cv2.copyMakeBorder(image, 30, 30, 30, 30, cv2.BORDER_CONSTANT, value=(140, 90, 50)))
    assert (labels > 0).sum() == pytest.approx(leaf_mask.sum(), rel=0.03)


def test_large_image_gets_a_mask_of_its_own_size():
    image, leaf_mask, _ = draw_spotted_leaf()
    labels = segment_image(cv2.resize(image, None, fx=5, fy=5))
    assert labels.shape == (1200, 1600)
    assert (labels > 0).sum() == pytest.approx(25 * leaf_mask.sum(), rel=0.02)


@pytest.mark.parametrize(
    "image", [create_paper(), create_paper(BLACK), create_paper(GREEN, 1, 1), create_paper(WHITE, 2, 5000)]
)
def test_image_without_a_leaf_abstains(image):
    with pytest.raises(SegmentationError, match="no leaf"):
        segment_image(image)


@pytest.mark.parametrize("colors", [((30, 70, 20), (110, 160, 70)), ((20, 20, 20), (230, 220, 220))])
def test_foliage_or_gravel_background_abstains(colors):
    weights = cv2.resize(np.random.default_rng(0).random((15, 20)), (320, 240), interpolation=cv2.INTER_NEAREST)
    image = (colors[0] + weights[..., None] * np.subtract(colors[1], colors[0])).astype(np.uint8)
    draw_ellipse(image, (160, 120), (100, 50))
    with pytest.raises(SegmentationError, match="not plain"):
        segment_image(image)
