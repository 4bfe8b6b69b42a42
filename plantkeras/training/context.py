"""The inputs and the result of training."""

from collections.abc import Callable, Container, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import keras

from plantkeras.conversion.converter import ConvertedBackbone, convert_backbone, load_converted_backbone, select_outputs
from plantkeras.datasets.manifest import Manifest
from plantkeras.heads import HeadList
from plantkeras.heads.base import FittedLayers, ModelOutputs, Tensors
from plantkeras.heads.calibration.held_out import Calibration
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.layers import Verdict
from plantkeras.models.factory import extract_backbone, extract_head
from plantkeras.models.leaf_check import apply_leaf_check, extract_segmented_maximum
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.training.input_pipeline.pipeline import InputPipeline
from plantkeras.utils.arrays import Floats


@dataclass(frozen=True)
class TrainingContext:
    recipe: Recipe
    heads: HeadList
    manifest: Manifest
    pipeline: InputPipeline
    distributed: DistributedContext
    run: Run
    small_sources: Set[str]
    """Those of a frozen recipe's labels, which are cross-validated whole."""

    def convert_backbone(self, network: keras.Model) -> ConvertedBackbone:
        """Return the backbone of `network` as it ships, whose one pass computes what every head reads."""
        outputs = extract_backbone(network).output | _extract_features(network, self.heads)
        return convert_backbone(keras.Model(network.input, outputs), self.recipe.litert)


@dataclass(frozen=True)
class TrainedModel:
    """The parts of the graph that ships, and the record of their training.

    Attributes:
        network: From images to logits.
        verdict: The calibrated output layer.
        converted_backbone: The converted backbone, whose embeddings were calibrated.
        calibration: The predictions for samples that the heads were not fitted on, and their risk.
        history: The loss and accuracy of the logits, at each epoch.
        fitted_layers: What heads have fitted on that backbone themselves.
        filters: The first convolution's kernel at each epoch, shape (epochs + 1, height, width, channels, filters).
        probe_settings: A linear probe's hyperparameters, as config.json stores them.
        cross_fitted: A linear probe's prediction for every training and validation sample, out of fold where possible.
        small_sources: Whether the heads are calibrated on each small source, which the risk then describes.
        earlier_seconds: The training time before a resumed run was interrupted.
    """

    network: keras.Model
    verdict: Verdict
    converted_backbone: ConvertedBackbone
    calibration: Calibration
    history: list[dict[str, float]]
    _: KW_ONLY
    fitted_layers: Sequence[FittedLayers] = ()
    filters: Floats | None = None
    probe_settings: dict[str, Any] | None = None
    cross_fitted: LabeledPredictions | None = None
    small_sources: Mapping[str, bool] = field(default_factory=dict)
    earlier_seconds: float = 0.0

    @property
    def validation(self) -> LabeledPredictions:
        """The held-out predictions of the validation split, or all of them if no fold held out any of it."""
        held_out = self.calibration.predictions
        validation = held_out.select([sample.split == "val" for sample in held_out.samples])
        return validation if validation.samples else held_out

    def count_parameters(self) -> int:
        return int(self.network.count_params()) + sum(each.count_parameters() for each in self.fitted_layers)

    def load_backbone(self, names: Container[str]) -> Callable[[Mapping[str, Any]], ModelOutputs]:
        """Return the function from one image's inputs to the outputs `names` of the converted backbone."""
        return load_converted_backbone(select_outputs(self.converted_backbone, names))

    def build_keras_model(self) -> keras.Model:
        """Return the flat model from images to every output, which model.keras and the SavedModel hold."""
        network = self.network
        outputs = self.verdict([network.get_layer("features").output, network.output])
        features = _extract_features(network, self.verdict.heads)
        return keras.Model(network.input, self._add_outputs(features, outputs), name=network.name)

    def build_head_model(self) -> keras.Model:
        """Return the part of that model which follows the converted backbone, and takes its outputs by name."""
        head = extract_head(self.network, self.verdict)
        features = _extract_features(self.network, self.verdict.heads)
        inputs = {name: keras.Input(tensor.shape[1:], name=name) for name, tensor in features.items()}
        return keras.Model(head.input | inputs, self._add_outputs(inputs, head.output))

    def _add_outputs(self, features: Tensors, outputs: Tensors) -> Tensors:
        outputs = apply_leaf_check(features, outputs)
        for layers in self.fitted_layers:
            outputs = layers.add_outputs(features, outputs)
        return outputs


def _extract_features(network: keras.Model, heads: HeadList) -> Tensors:
    """Return the tensors of `network` that the layers after `Verdict` read."""
    features = {name: tensor for head in heads for name, tensor in head.extract_features(network).items()}
    return extract_segmented_maximum(network) | features
