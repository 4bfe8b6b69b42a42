"""The interface between a head and training, prediction, evaluation, export and the reports."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.evaluation.intervals import Metrics
from plantkeras.images.codec import RGBImage
from plantkeras.predictions import Prediction
from plantkeras.runs import Run
from plantkeras.utils.arrays import Floats, Indices

if TYPE_CHECKING:
    import keras

    from plantkeras.heads.labeled_predictions import LabeledPredictions
    from plantkeras.inference.predictor import Predictor
    from plantkeras.inference.scoring import Scorer
    from plantkeras.recipes import Recipe
    from plantkeras.reports.comparison import ComparisonTable
    from plantkeras.sources import SourceOptions
    from plantkeras.training.context import TrainedModel

type ModelOutputs = Mapping[str, NDArray[Any]]
"""One image's outputs by name, without a batch axis."""
type Tensors = dict[str, Any]
"""Batches by name, as Keras or TensorFlow tensors."""


class Annotations(NamedTuple):
    """The samples that heads learn from and are scored on. Those with masks have a split of their own."""

    manifest: Manifest
    masked: Manifest

    def get_split(self, split: str) -> Annotations:
        return Annotations(*(Manifest(each.get_split(split)) for each in self))


class FittedLayers(Protocol):
    """The layers that a head has fitted itself, and their `history` of losses."""

    @property
    def history(self) -> list[dict[str, float]]: ...

    def count_parameters(self) -> int: ...

    def add_outputs(self, features: Tensors, outputs: Tensors) -> Tensors:
        """Return a model's `outputs` with those of new copies of the layers, which read `features`."""


class HeadResults(NamedTuple):
    """A head's `metrics` on a test split, and the `details` that it writes and reports, which have `samples`."""

    head: Head
    metrics: Metrics
    details: Any


@dataclass(frozen=True)
class Head(ABC):
    """One output of a model. The first head of a model also gives it its `classes` and its status.

    Prediction imports every head, so a method imports Keras, SciPy and Matplotlib itself if it needs them.
    """

    name: ClassVar[str]
    """The key of its object in metrics.json."""
    noun: ClassVar[str]
    """What it predicts, in the plural. Heads with the same noun are compared with each other."""
    min_agreement: ClassVar[float] = 0.99
    """The fraction of images on which an export must satisfy `match_predictions`."""
    templates: ClassVar[tuple[str, ...]] = ("head.html",)
    """The files of its Jinja macros for the report and the model card. `reports/templates/head.html` lists them."""

    @classmethod
    @abstractmethod
    def from_annotations(cls, annotations: Annotations) -> Self | None:
        """Return the head that `annotations` can train, or None."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self | None:
        """Return the head that wrote its part of `metadata`, or None if the model has no such head."""
        return cls() if metadata.get(f"has_{cls.name}") else None

    @property
    def metadata(self) -> dict[str, Any]:
        """What the model files and config.json store, from which `from_metadata` restores the head."""
        return {f"has_{self.name}": True}

    @property
    def classes(self) -> list[str]:
        """The names of the output `probabilities`."""
        return []

    @property
    def logit_count(self) -> int:
        """The number of its columns in the network's layer `logits`."""
        return 0

    @property
    def stratum_count(self) -> int:
        return 1

    def encode_strata(self, targets: Floats) -> Indices:
        """Return an index below `stratum_count` for each row, which stratifies folds and selects its OOD subspace."""
        return np.zeros(len(targets), int)

    def extract_features(self, network: keras.Model) -> Tensors:
        """Return the tensors of `network` that the result of `fit_layers` reads."""
        return {}

    def fit_layers(self, recipe: Recipe, annotations: Annotations, model: TrainedModel) -> FittedLayers | None:
        """Return any layers of its own, trained on `annotations` and on the finished backbone of `model`."""
        return None

    def name_outputs(self, outputs: Tensors) -> Tensors:
        """Return the outputs that a SavedModel adds as text, in TensorFlow operators."""
        return {}

    @abstractmethod
    def decode_outputs(self, outputs: ModelOutputs) -> dict[str, Any]:
        """Return its fields of the `Prediction`. Those that the class lacks go to `extra`."""

    @abstractmethod
    def match_predictions(self, expected: Prediction, actual: Prediction) -> bool:
        """Return whether an export's prediction agrees with the run's."""

    def draw_overlays(self, predictor: Predictor, content: bytes, image: RGBImage) -> list[tuple[str, str, RGBImage]]:
        """Return the subject, kind and pixels of what `explain` draws on `image`, besides saliency maps."""
        return []

    def adapt_options(self, options: SourceOptions) -> SourceOptions:
        """Return the options that read another source as the training data was read."""
        return options

    def match_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        """Return another source's `samples`, with their annotations spelled as this head's."""
        return list(samples)

    def describe_unscored(self, manifest: Manifest, options: SourceOptions) -> str:
        """Return why the head cannot be scored on some or all of `manifest`, or ""."""
        return ""

    @abstractmethod
    def score_split(self, scorer: Scorer) -> HeadResults | None:
        """Return its results on the samples of `scorer`, or None if none is annotated for it."""

    def write_results(self, details: Any, files: Run, held_out: LabeledPredictions | None) -> None:  # noqa: B027
        """Write its tables to `files`. `held_out` has the out-of-fold prediction of every training sample."""

    def build_section(self, results: HeadResults, held_out: LabeledPredictions | None) -> dict[str, Any]:
        """Return the `section` that its macros read. The report saves its `charts`, and loads its `shown` samples."""
        return {}

    def is_scored(self, metrics: Metrics) -> bool:
        """Return whether a split's `metrics` include its own."""
        return self.name in metrics

    @abstractmethod
    def format_metrics(self, metrics: Metrics) -> list[str]:
        """Return its lines on a split's `metrics`, for the terminal."""

    def format_subset_metrics(self, metrics: Metrics) -> list[str]:
        """Return its lines on a small source or on the folds, which follow the accuracy of the labels."""
        return self.format_metrics(metrics)

    def format_notes(self, metrics: Metrics) -> list[str]:
        """Return its lines that follow the fractions of each status."""
        return []

    def describe_status_limit(self, metrics: Metrics) -> str:
        """Return what the status `ok` does not promise of its output, or "". `metrics` may be empty."""
        return ""

    @classmethod
    def compare_runs(cls, runs: Mapping[str, Run], split: str) -> ComparisonTable | None:
        """Return the table of `compare` on `split` of those `runs` that have such a head, or None."""
        return None
