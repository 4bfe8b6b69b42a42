"""Thread-safe prediction from a run, or a .onnx or .tflite file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.heads import restore_heads
from plantkeras.images.codec import RGBImage
from plantkeras.images.inputs import ImageInput, get_image_path, get_page_index, iterate_pages, read_image
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.inference.model_file import ModelFile, load_model_file
from plantkeras.inference.result_lists import PredictionList
from plantkeras.predictions import Prediction
from plantkeras.segmentation.masks import LabelMask, resize_labels
from plantkeras.utils.files import PathLike
from plantkeras.utils.parallel import map_in_threads

NO_LEAF = "no leaf was found to segment; this model needs a plain background"


class Predictor:
    """A loaded model.

    Args:
        model: A run directory, a .onnx or .tflite file, or the result of `load_model_file`.

    Attributes:
        classes: The names of the `probabilities`. Empty if the model was trained on masks alone.
        has_decoder: Whether the model was trained with masks.
        grades: The severity grades from the lowest, if the model has any.
        thresholds: In a multi-label model, the probability from which each label is predicted.

    Raises:
        InputError: If `model` is missing, corrupt, or of a later format.
    """

    def __init__(self, model: PathLike | ModelFile) -> None:
        self._path, self._model, metadata, self.run = model if isinstance(model, ModelFile) else load_model_file(model)
        self.has_decoder = bool(metadata.get("has_decoder"))
        self.grades: list[str] = metadata.get("grades", [])
        self.metadata, self.heads = metadata, restore_heads(metadata)
        self.classes = self.heads.first.classes
        self.thresholds = dict(zip(self.classes, metadata.get("thresholds", ()), strict=False))
        shapes = self._model.input_shapes
        height, width, _ = next(iter(shapes.values()))
        self.preprocessor = Preprocessor((height, width), tuple(shapes))

    def predict(self, photos: ImageInput | Iterable[ImageInput]) -> PredictionList:
        """Return a prediction for each image, or for each page of a TIFF file, in order.

        Args:
            photos: Files, directories, encoded bytes, or uint8 RGB arrays of shape (height, width, 3).
        """
        return PredictionList(self.stream(photos))

    def stream(self, photos: ImageInput | Iterable[ImageInput]) -> Iterator[Prediction]:
        """Yield the predictions of `predict` as they become ready, in constant memory."""
        return map_in_threads(self.predict_image, iterate_pages(photos))

    def predict_image(self, image: ImageInput) -> Prediction:
        """Return the prediction for one image, with the status `error` if it cannot be read."""
        path, page_index = get_image_path(image), get_page_index(image)
        try:
            return replace(self._predict_content(read_image(image)), path=path, page_index=page_index, mask=None)
        except ImageDecodeError as error:
            return Prediction(path=path, page_index=page_index, status="error", reason=str(error))

    def segment_image(self, image: ImageInput, shape: tuple[int, ...] | None = None) -> tuple[Prediction, LabelMask]:
        """Return the prediction for one image, and its upright label mask: 0 background, 1 leaf, 2 lesion.

        Args:
            image: A file, encoded bytes, or uint8 RGB of shape (height, width, 3).
            shape: Starts with the mask's height and width. The default is the model's resolution.

        Raises:
            ImageDecodeError: If the image cannot be read.
            InputError: If the model was trained without masks.
        """
        self.require_decoder()
        prediction = self._predict_content(content := read_image(image))
        assert prediction.mask is not None
        labels = np.rot90(prediction.mask, -self.preprocessor.should_rotate(content)).copy()
        return replace(prediction, path=get_image_path(image), mask=None), resize_labels(labels, shape or labels.shape)

    def require_decoder(self) -> None:
        """Raise `InputError` if the model was trained without masks."""
        if not self.has_decoder:
            raise InputError(f"{os.fspath(self._path)} was trained without masks. Train a run with --masks DIRECTORY.")

    def _predict_content(self, content: bytes | RGBImage) -> Prediction:
        inputs, segmentation_failed = self.preprocessor(content)
        prediction = self.predict_inputs(inputs)
        return replace(prediction, status="unfamiliar", reason=NO_LEAF) if segmentation_failed else prediction

    def predict_inputs(self, inputs: Mapping[str, RGBImage]) -> Prediction:
        """Return the prediction for `inputs`, one image's arrays from `preprocessor`."""
        return self.heads.decode_outputs(self._model(inputs))
