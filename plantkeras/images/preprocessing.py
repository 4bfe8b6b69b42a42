"""The only route from an encoded image to a model's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from plantkeras.images.codec import RGBImage, decode_image, read_image_size, resize_image
from plantkeras.segmentation.leaf_cutout import compute_foreground_mask, cut_out

IMAGE_INPUT, SEGMENTED_INPUT = "photo", "segmented"
LUMA = (0.299, 0.587, 0.114)
"""The weights of red, green and blue in gray."""
DECODE_MARGIN = 2
"""A JPEG decoded at this multiple of the model's size downscales to almost the same pixels as at full size."""


class Preprocessed(NamedTuple):
    """One image's model inputs.

    Attributes:
        inputs: uint8 RGB arrays of shape (height, width, 3), by input name.
        segmentation_failed: Whether no leaf was found for the segmented input, which then holds the whole image.
    """

    inputs: dict[str, RGBImage]
    segmentation_failed: bool


@dataclass(frozen=True)
class Preprocessor:
    """Decodes, rotates, resizes and segments images for a model. Scaling is inside the model.

    Attributes:
        shape: The (height, width) of each input: square or landscape.
        input_names: The names of the model's inputs.
    """

    shape: tuple[int, int]
    input_names: Sequence[str]

    @classmethod
    def from_tensors(cls, inputs: Sequence[Any]) -> Preprocessor:
        """Return the preprocessor for a model's `inputs`: named tensors of shape (batch, height, width, 3)."""
        return cls((inputs[0].shape[1], inputs[0].shape[2]), [tensor.name for tensor in inputs])

    def should_rotate(self, image: bytes | RGBImage) -> bool:
        """Return whether `image` is rotated 90 degrees counterclockwise: it is portrait, and the input is landscape."""
        if self.shape[0] == self.shape[1]:
            return False
        # Reduced JPEG decoding can round unequal sides to equal ones, so the header decides.
        height, width = read_image_size(image) if isinstance(image, bytes) else image.shape[:2]
        return height > width

    def __call__(self, image: bytes | RGBImage, mask_image: bytes | None = None) -> Preprocessed:
        """Build the inputs for one image.

        Args:
            image: An encoded image, or uint8 RGB of shape (height, width, 3).
            mask_image: An encoded image of the leaf on black, to use in place of the segmenter. Only its outline is
                used: PlantVillage also corrected the colors, which `predict` cannot repeat.

        Raises:
            ImageDecodeError: If an image cannot be decoded.
        """
        rotate = self.should_rotate(image)
        if isinstance(image, bytes):
            min_side, min_long_side = (DECODE_MARGIN * side for side in self.shape)
            image = decode_image(image, min_side=min_side, min_long_side=min_long_side)
        resized = self._rotate_and_resize(image, rotate)
        leaf: RGBImage | None
        if mask_image:
            mask = compute_foreground_mask(self._rotate_and_resize(decode_image(mask_image), rotate))
            leaf = resized * mask[..., np.newaxis]
        else:
            leaf = cut_out(resized) if SEGMENTED_INPUT in self.input_names else resized
        inputs = {name: resized if name == IMAGE_INPUT or leaf is None else leaf for name in self.input_names}
        return Preprocessed(inputs, leaf is None)

    def _rotate_and_resize(self, pixels: RGBImage, rotate: bool) -> RGBImage:
        if rotate:
            pixels = np.asarray(cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE), np.uint8)
        return resize_image(pixels, *self.shape)
