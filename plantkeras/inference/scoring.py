"""Predictions for labeled samples, by the same route as `predict`."""

import time
from collections.abc import Sequence
from dataclasses import replace

from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.manifest import Sample
from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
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


def predict_samples(predictor: Predictor, samples: Sequence[Sample]) -> tuple[LabeledPredictions, list[Sample]]:
    """Return the predictions for `samples`, and the unreadable samples with their reasons in `excluded`."""

    def predict_sample(sample: Sample) -> tuple[Sample, Prediction]:
        try:
            return sample, predictor.predict_image(read_verified_bytes(sample))
        except ImageDecodeError as error:
            return sample, Prediction(status="error", reason=str(error))

    pairs = list(track_progress(map_in_threads(predict_sample, samples), "Scoring", total=len(samples)))
    unreadable = [replace(sample, excluded=each.reason) for sample, each in pairs if each.status == "error"]
    if len(unreadable) == len(samples):
        raise InputError(
            f"none of the images to score can be read ({unreadable[0].path}: {unreadable[0].excluded}). "
            "If they have moved, give their new location as SOURCE."
        )
    readable, predictions = zip(*(pair for pair in pairs if pair[1].status != "error"), strict=True)
    return LabeledPredictions(readable, predictor.classes, predictions), unreadable
