import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantkeras.errors import InputError
from plantkeras.training.input_pipeline.augmentation import AUGMENTATIONS, Augmenter

IMAGE = np.random.default_rng(0).integers(60, 190, (32, 32, 3), np.uint8)
SEGMENTED = np.zeros_like(IMAGE)
SEGMENTED[4:20, 10:28] = IMAGE[4:20, 10:28]
for pixels in IMAGE, SEGMENTED:
    pixels.setflags(write=False)

LIN_AUGMENTATIONS = ["noise", "colour-jitter", "pca-jitter", "rotation-blur", "scaling-blur"]
seeds = st.integers(0, 2**32)


def apply_augmentation(name, views, seed, references=(IMAGE,)):
    return Augmenter([name], lambda: references)(views, np.random.default_rng(seed))


@pytest.mark.parametrize("name", [*LIN_AUGMENTATIONS, "lin", "yan", "flips", "geometric"])
@given(seed=seeds)
def test_same_seed_transforms_every_view_identically(name, seed):
    first, second = apply_augmentation(name, [IMAGE, IMAGE], seed)
    assert (first.shape, first.dtype) == (IMAGE.shape, np.uint8)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, apply_augmentation(name, [IMAGE], seed)[0])


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_output_depends_on_seed(name):
    assert len({apply_augmentation(name, [IMAGE], seed)[0].tobytes() for seed in range(20)}) >= 4


@pytest.mark.parametrize("name", [*LIN_AUGMENTATIONS, "lin"])
@given(seed=seeds)
def test_segmented_background_stays_black(name, seed):
    _, leaf = apply_augmentation(name, [IMAGE, SEGMENTED], seed)
    assert not leaf[~SEGMENTED.any(axis=2)].any()


@pytest.mark.parametrize("name", ["flips", "geometric", "yan"])
@given(seed=seeds)
def test_segmented_view_stays_aligned_with_image(name, seed):
    image, leaf = apply_augmentation(name, [IMAGE, SEGMENTED], seed)
    foreground = leaf.any(axis=2)
    assert 0.1 < foreground.mean() < 0.6
    assert (leaf[foreground] == image[foreground]).mean() > 0.65  # Interpolation darkens the mask's edge.


def test_yan_produces_ten_variants():
    outputs = [apply_augmentation("yan", [IMAGE], seed)[0].tobytes() for seed in range(400)]
    repeated = {output for output in outputs if outputs.count(output) > 1}
    geometric = [*(np.rot90(IMAGE, quarters) for quarters in range(4)), IMAGE[:, ::-1]]
    assert len(repeated) == 9
    assert {variant.tobytes() for variant in geometric} < repeated
    assert 20 < sum(output not in repeated for output in outputs) < 60  # The noise differs for each seed.


def test_lin_chooses_each_of_five_transforms():
    chosen = set()
    for seed in range(40):
        result = apply_augmentation("lin", [IMAGE], seed)[0]
        for name in LIN_AUGMENTATIONS:
            rng = np.random.default_rng(seed)
            rng.integers(5)
            if np.array_equal(result, Augmenter([name], lambda: [IMAGE])([IMAGE], rng)[0]):
                chosen.add(name)
    assert chosen == set(LIN_AUGMENTATIONS)


def test_pca_jitter_follows_reference_color_covariance():
    only_red_varies = np.full_like(IMAGE, 100)
    only_red_varies[..., 0] = IMAGE[..., 0]
    results = np.stack([apply_augmentation("pca-jitter", [IMAGE], seed, [only_red_varies])[0] for seed in range(10)])
    assert (results != IMAGE).any(axis=(0, 1, 2)).tolist() == [True, False, False]


def test_reference_images_are_loaded_only_when_needed():
    Augmenter(["yan", "geometric", "noise"], lambda: pytest.fail("loaded the reference images"))


def test_unknown_augmentation_error_suggests_closest_name():
    with pytest.raises(InputError, match='Did you mean "colour-jitter"'):
        Augmenter(["color_jitter"], list)
