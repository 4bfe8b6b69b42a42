"""The OOD detector of a run without labels: one subspace for all the images that have masks."""

from collections.abc import Sequence

import keras
import numpy as np
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from plantkeras.conversion.converter import load_converted_backbone
from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.manifest import Sample
from plantkeras.heads.calibration.ood import compute_ood_scores, fit_class_subspaces, select_ood_threshold
from plantkeras.images.preprocessing import IMAGE_INPUT, Preprocessor
from plantkeras.layers import Verdict
from plantkeras.models.factory import get_embedding_norm_layer, get_ood_dimension
from plantkeras.recipes import Recipe
from plantkeras.tasks.segmentation import SegmentationTask
from plantkeras.training.context import TrainedModel
from plantkeras.training.shared_backbone import convert_shared_backbone, select_outputs
from plantkeras.utils.arrays import Floats
from plantkeras.utils.console import track_progress
from plantkeras.utils.parallel import map_in_threads

EMBEDDING_COUNT, FOLD_COUNT = 200, 10
_FLIP_AXES = ((), (0, 1), (0,), (1,))


def train_ood_detector(recipe: Recipe, samples: Sequence[Sample], network: keras.Model) -> TrainedModel:
    """Fit one subspace to `samples`, with flipped copies if they are few, and cross-validate its threshold by group."""
    samples = sorted(samples, key=lambda sample: sample.sample_id)[:EMBEDDING_COUNT]
    flips, groups = _FLIP_AXES[: EMBEDDING_COUNT // len(samples)], [sample.group for sample in samples]
    preprocessor = Preprocessor.from_tensors(network.inputs)
    converted = convert_shared_backbone(network, recipe.litert, has_masks=True)
    run_backbone = load_converted_backbone(select_outputs(converted, ["vector"]))

    def embed_sample(sample: Sample) -> list[Floats]:
        pixels = preprocessor(read_verified_bytes(sample)).inputs[IMAGE_INPUT]
        return [run_backbone({IMAGE_INPUT: np.flip(pixels, axes).copy()})["vector"] for axes in flips]

    vectors = list(track_progress(map_in_threads(embed_sample, samples), "Computing embeddings", total=len(samples)))
    normalized = np.asarray((get_embedding_norm_layer(network) or keras.layers.Identity())(np.concatenate(vectors)))
    embeddings = normalized[:, : get_ood_dimension(network)].reshape(len(samples), len(flips), -1)

    def fit_subspace(selected: Floats) -> Verdict:
        rows = np.concatenate(selected)
        return fit_class_subspaces(rows, np.zeros(len(rows), int), SegmentationTask([]).metadata)

    folds = GroupKFold(min(FOLD_COUNT, len(set(groups)))).split(embeddings, groups=groups)
    with threadpool_limits(1, "blas"):
        scores = [compute_ood_scores(fit_subspace(embeddings[train]), embeddings[rows, 0]) for train, rows in folds]
        verdict = fit_subspace(embeddings)
    verdict.max_distance.assign(select_ood_threshold(np.concatenate(scores), recipe.familiar_share))
    return TrainedModel(network, verdict, converted)
