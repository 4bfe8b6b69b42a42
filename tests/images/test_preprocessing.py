import cv2
import numpy as np
import pytest

from plantkeras.errors import ImageDecodeError
from plantkeras.images.codec import decode_image, encode_for_storage, resize_image
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.segmentation.leaf_cutout import cut_out

PREPROCESSOR = Preprocessor((48, 48), ["photo", "segmented"])
BLANK_IMAGE = np.full((96, 144, 3), 240, np.uint8)
LEAF_IMAGE = cv2.circle(BLANK_IMAGE.copy(), (72, 48), 30, (60, 120, 40), cv2.FILLED)


def encode_png(pixels):
    return cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()


def test_inputs_are_resized_and_segmented_image():
    inputs, segmentation_failed = PREPROCESSOR(LEAF_IMAGE)
    resized = resize_image(LEAF_IMAGE, 48, 48)
    np.testing.assert_equal(inputs, {"photo": resized, "segmented": cut_out(resized)})
    assert {(view.shape, view.dtype.name) for view in inputs.values()} == {((48, 48, 3), "uint8")}
    assert not segmentation_failed


def test_bytes_and_array_give_same_inputs():
    np.testing.assert_equal(PREPROCESSOR(encode_png(LEAF_IMAGE)).inputs, PREPROCESSOR(LEAF_IMAGE).inputs)


@pytest.mark.parametrize("image", [LEAF_IMAGE, BLANK_IMAGE], ids=["leaf", "blank"])
def test_mask_image_supplies_outline_but_not_colors(image):
    mask_image = np.zeros_like(image)
    mask_image[:, :72] = (200, 0, 0)
    inputs, segmentation_failed = PREPROCESSOR(image, encode_png(mask_image))
    np.testing.assert_array_equal(inputs["segmented"][:, :24], inputs["photo"][:, :24])
    assert not inputs["segmented"][:, 24:].any()
    assert not segmentation_failed


def test_image_without_leaf_falls_back_to_unsegmented_pixels():
    inputs, segmentation_failed = PREPROCESSOR(BLANK_IMAGE)
    np.testing.assert_array_equal(inputs["segmented"], inputs["photo"])
    assert segmentation_failed


def test_segmentation_cannot_fail_without_segmented_input():
    inputs, segmentation_failed = Preprocessor((48, 48), ["photo"])(BLANK_IMAGE)
    assert (list(inputs), segmentation_failed) == (["photo"], False)


def test_portrait_image_and_mask_are_rotated_for_landscape_input_only():
    portrait = np.random.default_rng(0).integers(20, 256, (96, 48, 3), np.uint8)
    mask_image = portrait * (np.arange(96) < 48)[:, None, None]
    inputs, _ = Preprocessor((24, 48), ["photo", "segmented"])(portrait, encode_png(mask_image))
    np.testing.assert_array_equal(inputs["photo"], resize_image(np.rot90(portrait), 24, 48))
    np.testing.assert_array_equal(inputs["segmented"].any(axis=(0, 2)), np.arange(48) < 24)
    np.testing.assert_array_equal(PREPROCESSOR(portrait).inputs["photo"], resize_image(portrait, 48, 48))


@pytest.mark.parametrize(
    ("size", "expected"), [((128, 512), (32, 128)), ((512, 128), (128, 32)), ((256, 256), (128, 128))]
)
def test_reduced_decoding_keeps_both_minimum_sides(size, expected):
    data = cv2.imencode(".jpg", np.zeros((*size, 3), np.uint8))[1].tobytes()
    assert decode_image(data, min_side=32, min_long_side=96).shape[:2] == expected


def test_record_has_enough_pixels_for_largest_landscape_input():
    height, width, _ = decode_image(encode_for_storage(encode_png(np.zeros((800, 2400, 3), np.uint8)))).shape
    assert height >= 512 / 3**0.5
    assert width >= 512 * 3**0.5


def test_truncated_bytes_raise_decode_error():
    with pytest.raises(ImageDecodeError):
        PREPROCESSOR(encode_png(LEAF_IMAGE)[:100])
