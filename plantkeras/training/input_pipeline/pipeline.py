"""The tf.data input pipeline, from TFRecords to a model's inputs."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from plantkeras.datasets.manifest import Sample
from plantkeras.datasets.prepared_records import RecordLocation, get_mask_key
from plantkeras.images.codec import RGBImage
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.training.input_pipeline.augmentation import Augmenter, select_reference_samples, uses_source_mask
from plantkeras.training.input_pipeline.records import read_records

AUGMENTATION_VERSION = 2
"""Increment it when an augmentation would give other pixels for the same seed."""


class SampleRequest(NamedTuple):
    """A sample, and the seed of its augmentation: None for the image as `predict` sees it."""

    sample: Sample
    augmentation_seed: int | None = None


class InputPipeline:
    """Reads, preprocesses and augments samples. The same request always gives the same pixels.

    Args:
        records: The location of each image and mask, by key.
        preprocessor: Builds the model's inputs.
        augment: The names of the augmentations.
        train_samples: The source of reference images, for augmentations that need them.

    Attributes:
        segmentation_failures: The id of each sample so far in which the segmenter found no leaf.
    """

    def __init__(
        self,
        records: Mapping[str, RecordLocation],
        preprocessor: Preprocessor,
        augment: Sequence[str] = (),
        train_samples: Sequence[Sample] = (),
    ) -> None:
        self._records, self._preprocessor = records, preprocessor
        self.segmentation_failures: set[str] = set()
        self._augmentation_hash = hashlib.sha256(" ".join([str(AUGMENTATION_VERSION), *augment]).encode())

        def load_reference_images() -> list[RGBImage]:
            samples = select_reference_samples(train_samples)
            self._augmentation_hash.update("".join(sample.sample_id for sample in samples).encode())
            dataset = self.build_dataset(list(map(SampleRequest, samples)))
            return [inputs[preprocessor.input_names[0]] for inputs in dataset.as_numpy_iterator()]

        self._augmenter = Augmenter(augment, load_reference_images)

    def get_cache_key(self, request: SampleRequest) -> str:
        """Return a key that differs whenever the pixels of `request` would, for a given preprocessor."""
        sample_id, seed = request.sample.sample_id, request.augmentation_seed
        return sample_id if seed is None else f"{sample_id} {self._augmentation_hash.hexdigest()[:12]} {seed}"

    def build_dataset(self, requests: Sequence[SampleRequest]) -> tf.data.Dataset:
        """Return a dict of uint8 (height, width, 3) inputs for each request, in order."""
        names, shape = self._preprocessor.input_names, (*self._preprocessor.shape, 3)
        images = [self._records[request.sample.sample_id] for request in requests]
        masks = list(map(self._find_mask, requests))
        streams = [tf.data.Dataset.range(len(requests)), read_records(images)]
        if any(masks):
            streams.append(read_records(mask or image for mask, image in zip(masks, images, strict=True)))

        def preprocess_record(index: int, image: bytes, mask: bytes = b"") -> list[RGBImage]:
            sample, seed = requests[index]
            inputs, segmentation_failed = self._preprocessor(image, mask if masks[index] else None)
            if segmentation_failed:
                self.segmentation_failures.add(sample.sample_id)
            views = list(inputs.values())
            return views if seed is None else self._augmenter(views, np.random.default_rng(seed))

        def build_inputs(*record: tf.Tensor) -> dict[str, tf.Tensor]:
            views = tf.numpy_function(preprocess_record, record, [tf.uint8] * len(names))
            return {name: tf.ensure_shape(view, shape) for name, view in zip(names, views, strict=True)}

        return tf.data.Dataset.zip(*streams).map(build_inputs, num_parallel_calls=tf.data.AUTOTUNE)

    def _find_mask(self, request: SampleRequest) -> RecordLocation | None:
        if not uses_source_mask(self._preprocessor.input_names, request.augmentation_seed):
            return None
        return self._records.get(get_mask_key(request.sample))
