from itertools import product

import cv2
import numpy as np
import pytest

from plantkeras.deduplication import near_duplicates
from plantkeras.deduplication.sketches import compute_sketch
from plantkeras.images import codec
from plantkeras.sources.synthetic import LABELS, draw_leaf


def find_pairs(images):
    return near_duplicates.find_near_duplicates([compute_sketch(np.ascontiguousarray(pixels)) for pixels in images])


def recompress(pixels, quality=50):
    return codec.decode_image(cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes())


def pad_with_white(leaf):
    return np.pad(leaf, ((100, 284), (200, 312), (0, 0)), constant_values=255)


def draw_texture(rng):
    return cv2.resize(rng.integers(0, 256, (12, 12, 3), np.uint8), (64, 64), interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def leaves():
    rng = np.random.default_rng(0)
    return [draw_leaf(label, rng, 128) for label in LABELS * 4]


@pytest.mark.parametrize("add_background", [np.asarray, pad_with_white])
@pytest.mark.parametrize(
    "transform",
    [
        recompress,
        np.fliplr,
        np.flipud,
        np.rot90,
        lambda pixels: pixels.swapaxes(0, 1),
        lambda pixels: codec.resize_image(pixels, 224, 224),
        lambda pixels: (pixels * 0.85).astype(np.uint8),
        lambda pixels: recompress(np.rot90(cv2.resize(pixels, None, fx=0.7, fy=0.7), 3), 75),
    ],
    ids=["jpeg", "mirrored", "flipped", "rotated", "transposed", "resized", "darker", "combined"],
)
def test_duplicates_match_only_their_originals(leaves, add_background, transform):
    originals = [add_background(leaf) for leaf in leaves]
    pairs = find_pairs(originals + [transform(pixels) for pixels in originals])
    assert pairs == [(index, index + len(leaves)) for index in range(len(leaves))]


@pytest.mark.parametrize("add_background", [np.asarray, pad_with_white])
def test_images_differing_by_one_lesion_do_not_match(leaves, add_background):
    spotted = cv2.circle(leaves[0].copy(), (60, 70), 5, (130, 60, 20), -1)
    assert find_pairs([add_background(leaves[0]), add_background(spotted)]) == []


def test_equal_outlines_with_different_spots_do_not_match():
    rng = np.random.default_rng(0)
    blank = cv2.ellipse(np.full((224, 224, 3), 245, np.uint8), (112, 112), (80, 50), 0, 0, 360, (60, 130, 50), -1)
    spotted = [blank.copy() for _ in range(40)]
    for leaf in spotted:
        for center in rng.integers((60, 80), (164, 144), (4, 2)).tolist():
            cv2.circle(leaf, center, 3, (120, 70, 30), -1)
    assert find_pairs(recompress(leaf, 90) for leaf in spotted) == []


def test_swapped_channels_do_not_match(leaves):
    assert find_pairs([leaves[0], leaves[0][..., [1, 0, 2]]]) == []


def test_blank_and_noisy_images_do_not_match():
    rng = np.random.default_rng(0)
    blank = [np.full((side, side, 3), level, np.uint8) for side, level in product([1, 50], [0, 200, 201])]
    noisy = [rng.integers(100, 140, (200, 200, 3), np.uint8) for _ in range(20)]
    assert find_pairs(blank + noisy) == []


def test_duplicates_are_found_across_buckets(monkeypatch):
    monkeypatch.setattr(near_duplicates, "_BUCKET_SIZE", 32)
    rng = np.random.default_rng(0)
    originals = [draw_texture(rng) for _ in range(200)]
    pairs = find_pairs(originals + [recompress(np.rot90(pixels), 80) for pixels in originals])
    assert pairs == [(index, index + 200) for index in range(200)]


def test_clusters_of_exact_duplicates_are_linked(leaves):
    clusters = [leaves[0]] * 10 + [recompress(leaves[0])] * 10
    assert any(first < 10 <= second for first, second in find_pairs(clusters))
