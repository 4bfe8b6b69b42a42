"""End-to-end training of every weight of a network."""

from dataclasses import replace
from itertools import batched, compress

import keras
import numpy as np
import tensorflow as tf

from plantkeras.conversion.converter import convert_backbone, select_outputs
from plantkeras.conversion.quantization import round_kernels
from plantkeras.heads.calibration.held_out import HeldOutOutputs, calibrate_verdict
from plantkeras.heads.calibration.ood import compute_ood_scores, fit_ood_detector
from plantkeras.models.factory import build_network, extract_backbone, extract_head, get_ood_dimension
from plantkeras.training.context import TrainedModel, TrainingContext
from plantkeras.training.embeddings.cache import ROWS_PER_FILE, compute_outputs
from plantkeras.training.embeddings.extractor import create_extractor
from plantkeras.training.end_to_end.loop import fit_model
from plantkeras.training.input_pipeline.batching import LabeledDataset
from plantkeras.training.input_pipeline.pipeline import SampleRequest
from plantkeras.utils.arrays import Indices

OOD_SAMPLES_PER_CLASS = 200
"""The number of training samples that a class's OOD subspace is fitted on."""


def train_end_to_end(context: TrainingContext, network: keras.Model) -> TrainedModel:
    """Train `network` under the distribution strategy, and calibrate it on the validation samples."""
    recipe, heads, distributed = context.recipe, context.heads, context.distributed
    convert_backbone(extract_backbone(network), "float32")  # Reports an unsupported layer before the first epoch.
    # A mirrored, mixed-precision clone is trained, so that `network` stays float32.
    with distributed.strategy.scope():
        clone = build_network(recipe, heads.logit_count, distributed.resolve_precision(recipe.precision))
    clone.set_weights(network.get_weights())
    datasets = _build_dataset(context, "train", balance=recipe.balance), _build_dataset(context, "val", balance=False)
    state = fit_model(clone, heads, datasets, recipe, distributed, context.run)
    network.set_weights(clone.get_weights())
    if recipe.litert == "int8-weights":
        round_kernels(network)  # Every model file then holds the same weights.

    training, validation = context.manifest.get_split("train"), context.manifest.get_split("val")
    strata, references = heads.encode_strata(heads.encode_targets(training)), []
    for stratum in np.unique(strata):
        members = list(compress(training, strata == stratum))
        references += members[:: -(-len(members) // OOD_SAMPLES_PER_CLASS)]
    backbone = extract_backbone(network)
    converted = context.convert_backbone(network)
    extractor = create_extractor(
        backbone, lambda: select_outputs(converted, backbone.output), recipe.litert, distributed
    )
    requests = list(map(SampleRequest, [*references, *validation]))
    head, ood_dimension, results = extract_head(network), get_ood_dimension(network), []
    for batch in batched(compute_outputs(extractor, context.pipeline, requests), ROWS_PER_FILE, strict=False):
        features, logits = head({name: np.array([each[name] for each in batch]) for name in batch[0]}, training=False)
        results.append((features[:, :ood_dimension], logits))
    embeddings, logits = map(np.concatenate, zip(*results, strict=True))

    count = len(references)
    verdict = fit_ood_detector(heads, embeddings[:count], heads.encode_targets(references))
    outputs = HeldOutOutputs(validation, logits[count:], compute_ood_scores(verdict, embeddings[count:]))
    calibration = calibrate_verdict(verdict, outputs, recipe)
    model = TrainedModel(network, verdict, converted, calibration, state.history)
    return replace(model, filters=np.array(state.filters), earlier_seconds=state.earlier_seconds)


def _build_dataset(context: TrainingContext, split: str, *, balance: bool) -> LabeledDataset:
    samples = context.manifest.get_split(split)

    def load_inputs(rows: Indices, seeds: Indices | None) -> tf.data.Dataset:
        row_seeds = [None] * len(rows) if seeds is None else seeds.tolist()
        return context.pipeline.build_dataset(
            [SampleRequest(samples[row], seed) for row, seed in zip(rows, row_seeds, strict=True)]
        )

    targets = context.heads.encode_targets(samples)
    return LabeledDataset(load_inputs, targets, context.heads.compute_sample_weights(targets, balance=balance))
