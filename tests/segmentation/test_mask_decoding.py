import io

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from plantkeras.errors import ImageDecodeError
from plantkeras.segmentation.mask_decoding import decode_mask
from plantkeras.segmentation.mask_files import encode_mask

LABELS = np.zeros((60, 90), np.uint8)
cv2.ellipse(LABELS, ((40, 30), (70, 44), 10), 1, cv2.FILLED)
cv2.circle(LABELS, (25, 26), 9, 2, cv2.FILLED)
COLORS = np.uint8([(0, 0, 0), (0, 176, 0), (255, 0, 0)])


def encode_image(image, file_format="PNG", orientation=1, **options):
    image, content = image if isinstance(image, Image.Image) else Image.fromarray(image), io.BytesIO()
    if orientation != 1:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    image.save(content, file_format, **options)
    return content.getvalue()


def create_palette_image(indices, palette):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(np.ravel(palette).tolist())
    return image


IMAGE = encode_image(np.zeros((*LABELS.shape, 3), np.uint8))
LOSSLESS_MASKS = {
    "grayscale": LABELS,
    "16-bit": LABELS.astype(np.uint16),
    "indices-in-rgb": np.dstack([LABELS] * 3),
    "colors": COLORS[LABELS],
    "dark-colors": np.uint8([(0, 0, 0), (0, 128, 0), (128, 0, 0)])[LABELS],
    "very-dark-green": np.uint8([(0, 0, 0), (0, 64, 0), (255, 0, 0)])[LABELS],
    "paint-colors": np.uint8([(0, 0, 0), (34, 177, 76), (237, 28, 36)])[LABELS],
    "transparent-background": np.uint8([(255, 255, 255, 0), (0, 255, 0, 255), (255, 0, 0, 255)])[LABELS],
    "permuted-palette": create_palette_image(2 - LABELS, COLORS[::-1]),
    "voc-palette": create_palette_image(LABELS, [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)]),
    "arbitrary-palette": create_palette_image(LABELS, [(68, 1, 84), (33, 145, 140), (253, 231, 37)]),
}


@pytest.mark.parametrize("name", LOSSLESS_MASKS)
def test_lossless_mask_decodes_exactly(name):
    np.testing.assert_array_equal(decode_mask(encode_image(LOSSLESS_MASKS[name]), IMAGE), LABELS)


def test_output_of_measure_is_a_valid_mask():
    np.testing.assert_array_equal(decode_mask(encode_mask(LABELS), IMAGE), LABELS)


@pytest.mark.parametrize("name", ["jpeg", "antialiased"])
def test_lossy_mask_differs_only_at_edges(name):
    if name == "jpeg":
        content = encode_image(COLORS[LABELS], "JPEG", quality=60)
    else:
        content = encode_image(cv2.GaussianBlur(COLORS[LABELS], (0, 0), 0.8))
    actual = decode_mask(content, IMAGE)
    assert (actual == LABELS).mean() > 0.99
    assert (actual[cv2.erode(np.uint8(LABELS > 0), np.ones((5, 5))) > 0] > 0).all()


@pytest.mark.parametrize("mask_state", ["upright", "tagged", "stored"])
def test_mask_follows_exif_rotation_of_image(mask_state):
    image = encode_image(np.zeros((90, 60, 3), np.uint8), "JPEG", orientation=6)
    pixels = LABELS if mask_state == "upright" else np.rot90(LABELS)
    content = encode_image(pixels, orientation=6 if mask_state == "tagged" else 1)
    np.testing.assert_array_equal(decode_mask(content, image), LABELS)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (LABELS[:30, :45], "45 × 30 pixels, but its image is 90 × 60"),
        (np.uint8([0, 1, 255])[LABELS], "unknown value 255 at x=25, y=17"),
        (np.dstack([np.uint8([0, 1, 3])[LABELS]] * 3), r"unknown color \(3, 3, 3\) at x=25, y=17"),
        (np.uint8([(0, 0, 0), (0, 255, 0), (0, 0, 255)])[LABELS], r"unknown color \(0, 0, 255\)"),
        (np.uint8([(0, 0, 0), (0, 255, 0), (255, 255, 0)])[LABELS], r"unknown color \(255, 255, 0\)"),
        (np.uint8([(255, 255, 255), (0, 255, 0), (255, 0, 0)])[LABELS], r"unknown color \(255, 255, 255\)"),
    ],
)
def test_invalid_mask_error_names_value(pixels, message):
    with pytest.raises(ImageDecodeError, match=message):
        decode_mask(encode_image(pixels), IMAGE)
