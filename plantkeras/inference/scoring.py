"""A model's results on annotated samples, by the same route as `predict`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.manifest import Sample
from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.base import Annotations, HeadResults
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.images.codec import RGBImage
from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import Prediction
from plantkeras.utils.console import track_progress
from plantkeras.utils.files import PathLike
from plantkeras.utils.parallel import CPU_COUNT, map_in_threads


class TimedPredictor(Predictor):
    """A predictor that records the CPU time of each image, which concurrent work does not inflate."""

    def __init__(self, model: PathLike) -> None:
        super().__init__(model)
        self._durations: list[float] = []

    def _predict_content(self, content: bytes | RGBImage) -> Prediction:
        start_time = time.thread_time()
        prediction = super()._predict_content(content)
        self._durations.append(time.thread_time() - start_time)
        return prediction

    def compute_throughput(self) -> float:
        """Return the images per second on every core, from the images predicted so far."""
        return (
            CPU_COUNT * len(self._durations) / max(sum(self._durations), time.get_clock_info("thread_time").resolution)
        )


@dataclass(frozen=True)
class Scorer:
    """What a head needs to score `predictor` on `annotations`.

    Attributes:
        results: From `score_heads`, those of each head that the samples are annotated for.
        unreadable: The samples that could not be scored, each with its reason in `excluded`.
    """

    predictor: Predictor
    annotations: Annotations
    results: list[HeadResults] = field(default_factory=list, init=False)
    unreadable: dict[tuple[object, ...], Sample] = field(default_factory=dict, init=False)

    @classmethod
    def score_heads(cls, predictor: Predictor, annotations: Annotations) -> Scorer:
        scorer = cls(predictor, annotations)
        scorer.results.extend(filter(None, (head.score_split(scorer) for head in predictor.heads)))
        return scorer

    @cached_property
    def metrics(self) -> Metrics:
        """The split's object in metrics.json. Its `count` and `statuses` are those of the first of `results`."""
        metrics: Metrics = {}
        for each in self.results:
            metrics |= {key: value for key, value in each.metrics.items() if key not in metrics}
        return metrics

    @cached_property
    def predictions(self) -> LabeledPredictions | None:
        """The predictions for the samples that have a label, which the heads with logits share."""

        def predict_sample(sample: Sample) -> Prediction:
            if (prediction := self.predictor.predict_image(read_verified_bytes(sample))).status == "error":
                raise ImageDecodeError(str(prediction.reason))
            return prediction

        if not (labeled := [sample for sample in self.annotations.manifest.included_samples if sample.label]):
            return None
        samples, predictions = zip(*self.map_samples(predict_sample, labeled, "images"), strict=True)
        return LabeledPredictions(samples, self.predictor.classes, predictions)

    def map_samples[T](
        self, score: Callable[[Sample], T], samples: Sequence[Sample], noun: str
    ) -> list[tuple[Sample, T]]:
        """Return each readable one of `samples` with the result of `score`. Raise `InputError` if there is none."""

        def try_sample(sample: Sample) -> T | ImageDecodeError:
            try:
                return score(sample)
            except ImageDecodeError as error:
                return error

        pairs, results = [], track_progress(map_in_threads(try_sample, samples), f"Scoring {noun}", total=len(samples))
        for sample, result in zip(samples, results, strict=True):
            if isinstance(result, ImageDecodeError):
                self.unreadable.setdefault((sample.path, sample.box), replace(sample, excluded=str(result)))
            else:
                pairs.append((sample, result))
        if not pairs:
            raise InputError(
                f"none of the {noun} to score can be read ({sample.path}: {result}). "
                "If they have moved, give their new location as SOURCE, and that of any masks with --masks."
            )
        return pairs
