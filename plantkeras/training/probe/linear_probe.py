"""Training with a frozen backbone: a linear head on cached embeddings, blended with a head on cached patches."""

from dataclasses import replace

import keras
import numpy as np

from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.tasks import Task
from plantkeras.training.context import TrainingContext, TrainingResult
from plantkeras.training.probe.fit import ProbeData, ProbeFit
from plantkeras.training.probe.frozen_features import load_frozen_features
from plantkeras.training.probe.head_weights import assign_head_weights
from plantkeras.training.shared_backbone import convert_shared_backbone
from plantkeras.training.tensorboard_log import open_history_logger
from plantkeras.utils.console import log_info


def train_linear_probe(context: TrainingContext, network: keras.Model) -> TrainingResult:
    """Fit the head of `network` on the training and validation samples, and calibrate it on out-of-fold predictions."""
    recipe, task, distributed = context.recipe, context.task, context.distributed
    converted = convert_shared_backbone(network, recipe.litert, has_masks=context.has_masks)
    features = load_frozen_features(context, network, converted, context.manifest.get_split("train", "val"))
    data, probe = features.data, features.fit_heads()
    linear, blend = probe.linear, probe.blend
    with open_history_logger(context.run, recipe, distributed) as log_history:
        log_history(linear.history)
    if blend.summary:
        log_info(blend.summary)
    assign_head_weights(network, features.transform, linear.head, probe.patch, blend.patch_scale)

    head = linear.settings | dict(zip(("patch_fraction", "severity_patch_fraction"), blend.fractions, strict=False))
    cross_fitted = _predict_training_samples(task, data, probe)
    target_sources = frozenset(sample.source for sample in data.get_samples(np.flatnonzero(data.sources.is_target)))
    result = TrainingResult(network, probe.verdict, converted, probe.held_out, probe.risk, linear.history)
    return replace(result, head=head, training=cross_fitted, target_sources=target_sources)


def _predict_training_samples(task: Task, data: ProbeData, probe: ProbeFit) -> LabeledPredictions:
    """Return a prediction for every sample: out of fold, or from the final head if no fold holds the sample out."""
    logits, rows = probe.linear.head.compute_logits(data.kernel.embeddings), np.flatnonzero(data.is_original)
    logits[np.concatenate([fold.held_out for fold in probe.folds])] = probe.linear.held_out_logits
    patch_logits = None if probe.patch_logits is None else probe.patch_logits[rows]
    return probe.predict_rows(task, data, rows, logits[rows], patch_logits)
