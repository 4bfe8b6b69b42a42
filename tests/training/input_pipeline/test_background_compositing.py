import numpy as np

from plantkeras.segmentation.leaf_cutout import compute_leaf_mask
from plantkeras.sources import synthetic
from plantkeras.training.input_pipeline.augmentation import Augmenter
from plantkeras.training.input_pipeline.background_compositing import Leaf

rng = np.random.default_rng(0)
LEAVES = [synthetic.draw_leaf(label, rng, 96) for label in synthetic.LABELS]


def test_foliage_replaces_background_according_to_seed():
    augment, leaf = Augmenter(["foliage"], lambda: LEAVES), LEAVES[0]
    first, repeated, other = (augment([leaf], np.random.default_rng(seed))[0] for seed in (1, 1, 2))
    background = ~compute_leaf_mask(leaf)
    assert np.array_equal(first, repeated)
    assert first[background].std(axis=0).mean() > 2 * leaf[background].std(axis=0).mean()
    assert np.abs(first.astype(int) - other).mean() > 15


def test_restored_lesion_stays_dark_on_pale_leaf():
    image = np.full((96, 96, 3), (150, 140, 160), np.uint8)
    image[16:80, 16:80], image[44:52, 44:52] = (40, 90, 30), (70, 45, 25)
    leaf = Leaf.from_image(image)
    recolored = leaf.recolor(np.float32([150, 190, 130]), rng)
    restored = leaf.restore_lesion_colors(recolored, rng)
    np.testing.assert_allclose(restored[30, 30], (150, 190, 130), atol=1)
    assert restored[48, 48, 1] < 65 < 120 < recolored[48, 48, 1]


def test_foliage_keeps_image_without_plain_background():
    green = np.full((96, 96, 3), (60, 130, 40), np.uint8)
    assert np.array_equal(Augmenter(["foliage"], lambda: LEAVES)([green], rng)[0], green)
