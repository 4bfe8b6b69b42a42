"""The inputs and the result of training."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import keras
import numpy as np

from plantkeras.conversion.converter import ConvertedBackbone
from plantkeras.datasets.manifest import Manifest
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.heads.calibration.confidence_threshold import RiskCoverageCurve
from plantkeras.layers import Verdict
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.tasks.base import Task
from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.training.input_pipeline.pipeline import InputPipeline


@dataclass(frozen=True)
class TrainingContext:
    recipe: Recipe
    task: Task
    manifest: Manifest
    pipeline: InputPipeline
    distributed: DistributedContext
    run: Run
    has_masks: bool


@dataclass(frozen=True)
class TrainedModel:
    """The parts of the graph that ships.

    Attributes:
        network: From images to logits.
        verdict: The calibrated output layer.
        converted_backbone: The converted backbone, whose embeddings were calibrated.
        decoder: With masks, the model from that backbone's feature maps to the logits of leaf and lesion.
        decoder_history: Its loss by step, which is history.csv in a run without labels.
        head: A linear probe's hyperparameters, as config.json stores them.
        earlier_seconds: The training time before a resumed run was interrupted.
    """

    network: keras.Model
    verdict: Verdict
    converted_backbone: ConvertedBackbone
    _: KW_ONLY
    decoder: keras.Model | None = None
    decoder_history: Sequence[dict[str, float]] = ()
    head: dict[str, Any] | None = None
    earlier_seconds: float = 0.0

    @property
    def metadata(self) -> dict[str, Any]:
        """What an exported model states about its outputs."""
        return self.verdict.metadata | ({"has_decoder": True} if self.decoder else {})

    def count_parameters(self) -> int:
        return sum(int(model.count_params()) for model in (self.network, self.decoder) if model)


@dataclass(frozen=True)
class TrainingResult(TrainedModel):
    """A trained and calibrated classifier.

    Attributes:
        held_out: Predictions for samples that the head was not fitted on.
        risk: Their error rate at each confidence threshold.
        history: The rows of history.csv.
        filters: The first convolution's kernel at each epoch, shape (epochs + 1, height, width, channels, filters).
        training: A linear probe's prediction for every training and validation sample, out of fold where possible.
        target_sources: The shifted small sources that the head is calibrated on, and that `risk` then describes.
    """

    held_out: LabeledPredictions
    risk: RiskCoverageCurve
    history: list[dict[str, float]]
    filters: np.ndarray | None = None
    training: LabeledPredictions | None = None
    target_sources: frozenset[str] = frozenset()

    @property
    def validation(self) -> LabeledPredictions:
        """The held-out predictions of the validation split, or all of them if no fold held out any of it."""
        validation = self.held_out.select([sample.split == "val" for sample in self.held_out.samples])
        return validation if validation.samples else self.held_out
