"""Training with a frozen backbone: a linear head on cached embeddings, blended with a head on cached patches."""

from typing import Any

import keras
import numpy as np

from plantkeras.heads import HeadList
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.training.context import TrainedModel, TrainingContext
from plantkeras.training.probe.fit import ProbeData, ProbeFit
from plantkeras.training.probe.frozen_features import load_frozen_features
from plantkeras.training.probe.head_weights import assign_head_weights
from plantkeras.training.tensorboard_log import open_history_logger
from plantkeras.utils.console import log_info


def train_linear_probe(context: TrainingContext, network: keras.Model) -> TrainedModel:
    """Fit the logits of `network` on the training and validation samples, and calibrate on out-of-fold predictions."""
    converted = context.convert_backbone(network)
    features = load_frozen_features(context, network, converted, context.manifest.get_split("train", "val"))
    data, probe = features.data, features.fit_heads()
    history = [{"epoch": 1, **row} for row in probe.linear.losses[:1]]
    with open_history_logger(context.run, context.recipe, context.distributed) as log_history:
        log_history(history)
    if probe.blend.summary:
        log_info(probe.blend.summary)
    assign_head_weights(network, features.transform, probe.linear.head, probe.patch, probe.blend.patch_scale)
    shifted_sources = {sample.source for sample in data.get_samples(np.flatnonzero(data.sources.is_shifted))}
    return TrainedModel(
        network,
        probe.verdict,
        converted,
        probe.calibration,
        history,
        probe_settings=_collect_settings(context.heads, probe) or None,
        cross_fitted=_predict_training_samples(data, probe),
        small_sources={name: name in shifted_sources for name in context.small_sources},
    )


def _collect_settings(heads: HeadList, probe: ProbeFit) -> dict[str, Any]:
    """Return `head` of config.json: the settings of the first head, and those of any other under its name."""
    result: dict[str, Any] = {}
    for (head, _), settings, fraction in zip(
        heads.logit_heads, probe.linear.settings, probe.blend.fractions, strict=True
    ):
        if result:
            result |= {head.name: settings, f"{head.name}_patch_fraction": fraction}
        else:
            result = settings | {"patch_fraction": fraction}
    return result


def _predict_training_samples(data: ProbeData, probe: ProbeFit) -> LabeledPredictions:
    """Return a prediction for every sample: out of fold, or from the final head if no fold holds the sample out."""
    logits, rows = probe.linear.head.compute_logits(data.kernel.embeddings), np.flatnonzero(data.is_original)
    logits[np.concatenate([fold.held_out for fold in probe.folds])] = probe.linear.held_out_logits
    patch_logits = None if probe.patch_logits is None else probe.patch_logits[rows]
    return probe.predict_rows(data, rows, logits[rows], patch_logits)
