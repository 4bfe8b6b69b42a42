"""A prediction for each leaf of a scan or a sheet of paper."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from plantkeras.errors import ImageDecodeError
from plantkeras.images.inputs import ImageInput, get_image_path, get_page_index, iterate_pages, read_pixels
from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import Prediction
from plantkeras.segmentation.masks import SegmentationError
from plantkeras.segmentation.sheet import Sheet
from plantkeras.utils.parallel import map_in_threads


def stream_leaf_predictions(predictor: Predictor, images: ImageInput | Iterable[ImageInput]) -> Iterator[Prediction]:
    """Yield a prediction for each leaf of each of `images`, in reading order, and one for an image without a leaf."""
    return chain.from_iterable(map_in_threads(partial(_predict_leaves, predictor), iterate_pages(images)))


def _predict_leaves(predictor: Predictor, image: ImageInput) -> list[Prediction]:
    origin: dict[str, Any] = {"path": get_image_path(image), "page_index": get_page_index(image), "is_per_leaf": True}
    try:
        sheet = Sheet(pixels := read_pixels(image))
    except ImageDecodeError as error:
        return [Prediction(**origin, status="error", reason=str(error))]
    except SegmentationError as error:
        return [replace(predictor.predict_image(pixels), **origin, status="unfamiliar", reason=str(error))]
    height, width = predictor.preprocessor.shape
    predictions = (predictor.predict_image(sheet.frame_leaf(leaf, width / height)) for leaf in sheet.leaves)
    return [
        replace(prediction, **origin, leaf_index=leaf_index, box=leaf.box)
        for leaf_index, (leaf, prediction) in enumerate(zip(sheet.leaves, predictions, strict=True))
    ]
