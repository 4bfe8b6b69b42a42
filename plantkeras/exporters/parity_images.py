"""The images that a model file's parity is checked on."""

from collections.abc import Sequence

from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.errors import ImageDecodeError
from plantkeras.exporters.runtimes import ModelInputs
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.utils.parallel import map_in_threads

MIN_IMAGES, MAX_IMAGES = 300, 1000
"""Fewer than 300 images cannot establish 99% agreement."""


def select_parity_samples(manifest: Manifest) -> list[Sample]:
    """Return the validation samples, with test samples added to reach `MIN_IMAGES`."""
    samples = subsample_evenly(manifest.get_split("val"), MAX_IMAGES)
    samples += subsample_evenly(manifest.get_split("test"), MIN_IMAGES - len(samples))
    if not manifest.get_split("val"):  # As in a run on masks alone, which has few images.
        samples += subsample_evenly(manifest.get_split("train"), MIN_IMAGES - len(samples))
    return samples


def load_model_inputs(samples: Sequence[Sample], preprocessor: Preprocessor) -> list[ModelInputs]:
    """Return the model inputs of those of `samples` that have not moved or changed."""

    def load_inputs(sample: Sample) -> ModelInputs | None:
        try:
            return preprocessor(read_verified_bytes(sample)).inputs
        except ImageDecodeError:
            return None

    return [inputs for inputs in map_in_threads(load_inputs, samples) if inputs]


def subsample_evenly(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Return at most `count` of `samples` at a regular stride, which covers every class."""
    count = min(count, len(samples))
    return [samples[index * len(samples) // count] for index in range(count)]
