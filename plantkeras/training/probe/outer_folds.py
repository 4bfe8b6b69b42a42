"""Nested cross-validation of a frozen recipe, on embeddings that are computed once."""

from collections.abc import Iterator, Mapping

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.training.context import TrainedModel, TrainingContext
from plantkeras.training.probe.frozen_features import load_frozen_features


def predict_probe_folds(
    context: TrainingContext, model: TrainedModel, fold_indices: Mapping[Sample, int]
) -> Iterator[LabeledPredictions]:
    """Yield the predictions for each fold, by heads that are selected, fitted and calibrated on the other folds.

    Args:
        context: That of the run.
        model: Supplies the frozen backbone.
        fold_indices: The fold of each sample, from 0. A sample that it lacks is only trained on.
    """
    features = load_frozen_features(context, model.network, model.converted_backbone, context.manifest.included_samples)
    data = features.data
    indices = np.array([fold_indices.get(request.sample, -1) for request in data.requests])
    for index in range(indices.max() + 1):
        probe = features.fit_heads(np.flatnonzero(indices != index))
        test_rows = np.flatnonzero((indices == index) & data.is_original)
        logits = probe.linear.head.compute_logits(data.kernel.embeddings[test_rows])
        patch_logits = features.compute_patch_logits(probe.patch, test_rows) if probe.patch else None
        yield probe.predict_rows(data, test_rows, logits, patch_logits)
