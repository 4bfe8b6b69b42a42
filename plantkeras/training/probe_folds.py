"""Nested cross-validation of a frozen recipe, on embeddings that are computed once."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np

from plantkeras.data.batching import Indices
from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.models.probe_heads import PATCH_HEAD_COUNT
from plantkeras.training.context import TrainedModel, TrainingContext
from plantkeras.training.cross_validation import Fold
from plantkeras.training.frozen_features import load_frozen_features
from plantkeras.training.probe_fit import fit_probe
from plantkeras.utils.linalg import Floats


def predict_probe_folds(
    context: TrainingContext, model: TrainedModel, fold_indices: Mapping[Sample, int]
) -> Iterator[LabeledPredictions]:
    """Yield the predictions for each fold, by heads that are selected, fitted and calibrated on the other folds.

    The patch head is trained once for all folds. Each of its members omits whole folds, and predicts only those.

    Args:
        context: That of the run.
        model: Supplies the frozen backbone.
        fold_indices: The fold of each sample, from 0. A sample that it lacks is only trained on.
    """
    task, seed, samples = context.task, context.recipe.seed, context.manifest.included_samples
    features = load_frozen_features(context, model.network, model.converted_backbone, samples)
    data = features.data
    indices = np.array([fold_indices.get(request.sample, -1) for request in data.requests])
    members = np.where(indices < 0, -1, indices % PATCH_HEAD_COUNT)
    member_folds = [Fold(np.flatnonzero(members != i), np.flatnonzero(members == i)) for i in range(members.max() + 1)]
    fit_patch_head = cache(partial(features.fit_patch_head, member_folds))

    def get_patch_logits(rows: Indices) -> Floats:
        return fit_patch_head()[1][rows]

    for index in range(indices.max() + 1):
        train_rows, test_rows = np.flatnonzero(indices != index), np.flatnonzero((indices == index) & data.is_original)
        training = data.select_rows(train_rows).detect_shift(task, seed)
        get_training_logits = partial(get_patch_logits, train_rows) if features.patch_rows.size else None
        probe = fit_probe(context, training, training.make_folds(task, seed), get_training_logits)
        logits = probe.linear.head.compute_logits(data.kernel.embeddings[test_rows])
        patch_logits = get_patch_logits(test_rows) if probe.blend.uses_patches else None
        yield probe.predict_rows(task, data, test_rows, logits, patch_logits)
