"""Model inputs. ImageNet normalization and grayscale conversion are part of the graph."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, layers

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.images.preprocessing import IMAGE_INPUT, SEGMENTED_INPUT
from plantkeras.layers import Grey
from plantkeras.recipes.recipe import VIEWS

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def compute_input_shape(image_size: int, aspect_ratio: float, multiple: int = 1) -> tuple[int, int]:
    """Return a (height, width) with an area near `image_size` squared, and a width near `aspect_ratio` × height.

    Unless `aspect_ratio` is 1, each side is rounded to a multiple of `multiple`.
    """
    if aspect_ratio == 1:
        return image_size, image_size
    scale = math.sqrt(aspect_ratio)
    return round(image_size / scale / multiple) * multiple, round(image_size * scale / multiple) * multiple


def create_view_inputs(
    image_size: int, views: Sequence[str], aspect_ratio: float = 1.0, multiple: int = 1
) -> tuple[Any, list[KerasTensor]]:
    """Create the inputs of a model with a stream for each of `views`. `compute_input_shape` gives their shape.

    Returns:
        The inputs for `keras.Model`, which take RGB from 0 to 255, and an ImageNet-normalized tensor for each view.
        Every tensor has shape (batch, height, width, 3). A single input is not wrapped in a list, because
        Keras would then warn whenever the model is called on an array.
    """
    for view in views:
        if view not in VIEWS:
            raise make_unknown_name_error("view", view, VIEWS)
    if len(views) not in (1, 2):
        raise InputError(f"views has {len(views)} entries. Give one or two of: {', '.join(VIEWS)}.")

    shape = (*compute_input_shape(image_size, aspect_ratio, multiple), 3)
    image = keras.Input(shape, dtype="float32", name=IMAGE_INPUT)
    segmented = keras.Input(shape, dtype="float32", name=SEGMENTED_INPUT)
    pixels = {"colour": image, "grey": Grey(dtype="float32", name="grey")(image), "segmented": segmented}
    scaled = {view: _create_imagenet_scaling(f"{view}_scaled")(pixels[view]) for view in dict.fromkeys(views)}

    segmented_inputs = [image, segmented] if len(scaled) > 1 else segmented
    return segmented_inputs if "segmented" in views else image, [scaled[view] for view in views]


def single_view_input(
    image_size: int, views: Sequence[str], aspect_ratio: float = 1.0, multiple: int = 1
) -> tuple[KerasTensor, KerasTensor]:
    """Return a one-stream model's input and its normalized tensor, both (batch, height, width, 3)."""
    inputs, scaled = create_view_inputs(image_size, views, aspect_ratio, multiple)
    if len(scaled) > 1:
        advice = "Give one view, or use an m-alexnet or m-googlenet recipe."
        raise InputError(f"this model has one stream, but views has two entries ({', '.join(views)}). {advice}")
    return inputs, scaled[0]


def _create_imagenet_scaling(name: str) -> layers.Layer:
    return layers.Rescaling(
        scale=[1 / (255 * std) for std in IMAGENET_STD],
        offset=[-mean / std for mean, std in zip(IMAGENET_MEAN, IMAGENET_STD, strict=True)],
        dtype="float32",
        name=name,
    )
