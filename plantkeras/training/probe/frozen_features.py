"""The cached outputs of a frozen backbone for some samples and their augmented variants."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from plantkeras.conversion.converter import ConvertedBackbone, select_outputs
from plantkeras.datasets.manifest import Sample
from plantkeras.models.factory import extract_backbone, get_ood_dimension, list_embedding_parts, list_scale_groups
from plantkeras.splitting.folds import Fold
from plantkeras.training.context import TrainingContext
from plantkeras.training.embeddings.cache import ROWS_PER_FILE, EmbeddingCache
from plantkeras.training.embeddings.extractor import create_extractor
from plantkeras.training.embeddings.patch_file import Patches, compute_max_row_count, write_patch_file
from plantkeras.training.input_pipeline.pipeline import SampleRequest
from plantkeras.training.probe.fit import ProbeData, ProbeFit, fit_probe
from plantkeras.training.probe.head_weights import restore_features
from plantkeras.training.probe.inputs import fit_probe_transform
from plantkeras.training.probe.patch_head import PatchFit, fit_patch_head
from plantkeras.training.probe.ridge import LinearKernel
from plantkeras.training.probe.source_shift import SourceMasks
from plantkeras.utils.arrays import Floats, Indices, Mask


def load_frozen_features(
    context: TrainingContext, network: keras.Model, converted: ConvertedBackbone, samples: Sequence[Sample]
) -> FrozenFeatures:
    """Return the features of `samples` and of the recipe's variants.

    `foliage` simulates field images, and adds nothing to real ones. A run with a shifted small source skips it.
    """
    recipe = context.recipe
    variant_count = recipe.copies if recipe.augment else 0
    if variant_count and "foliage" in recipe.augment and context.small_sources:
        features = FrozenFeatures(context, network, converted, samples, 0)
        if features.data.sources.is_shifted.any():
            return features
    return FrozenFeatures(context, network, converted, samples, variant_count)


class FrozenFeatures:
    """Loads the embeddings of `samples` and of `variant_count` variants of each. Computes those that are not cached.

    Attributes:
        transform: From an embedding to a solver's coordinates.
        data: A row for each sample, followed by one for each of its variants.
    """

    def __init__(
        self,
        context: TrainingContext,
        network: keras.Model,
        converted: ConvertedBackbone,
        samples: Sequence[Sample],
        variant_count: int,
    ) -> None:
        recipe, backbone = context.recipe, extract_backbone(network)
        self._context, self._network = context, network
        self._requests = requests = _list_requests(samples, variant_count)
        small_sources = context.small_sources
        is_small = np.array([request.sample.source in small_sources for request in requests])
        self._patch_shape = backbone.output["patches"].shape[1:] if "patches" in backbone.output else ()
        max_count = compute_max_row_count(self._patch_shape) if self._patch_shape else 0
        self._patch_rows = _select_patch_rows([request.sample for request in requests], max_count, is_small)
        self._cache = EmbeddingCache(backbone, recipe, context.pipeline, [requests[row] for row in self._patch_rows])
        get_converted = partial(select_outputs, converted, backbone.output)
        self._extractor = create_extractor(backbone, get_converted, recipe.litert, context.distributed)

        parts, load_embeddings = list_embedding_parts(network), partial(self._load_outputs, "vector")
        if scale_groups := list_scale_groups(network, recipe):  # The scales then weight the parts.
            parts = [slice(0, parts[-1].stop)]
        self.transform, inputs = fit_probe_transform(
            load_embeddings,
            len(requests),
            parts,
            get_ood_dimension(network),
            recipe.seed,
            scale_groups=scale_groups,
            basis_rows=np.flatnonzero(is_small).tolist(),
        )
        ood_features = restore_features(network, self.transform, inputs.ood_features)
        targets = context.heads.encode_targets([request.sample for request in requests])
        if self.transform.projection is not None:  # It has weighted the parts.
            parts = [slice(0, len(self.transform.projection))]
        kernel, sources = LinearKernel(inputs.coordinates, parts), SourceMasks.create_unshifted(is_small)
        data = ProbeData(requests, targets, kernel, ood_features, sources)
        self.data = data.detect_shift(context.heads, recipe.seed)

    def fit_heads(self, rows: Indices | None = None) -> ProbeFit:
        """Select, fit and calibrate the heads on `rows` of `data` alone. The default is every row."""
        heads, seed = self._context.heads, self._context.recipe.seed
        data = self.data if rows is None else self.data.select_rows(rows).detect_shift(heads, seed)
        rows = np.arange(len(data.targets)) if rows is None else rows
        has_patches = np.isin(rows, self._patch_rows).any()
        return fit_probe(self._context, data, partial(self._fit_patch_head, rows) if has_patches else None)

    def compute_patch_logits(self, fit: PatchFit, rows: Indices) -> Floats:
        """Return the logits of `fit` for `rows`, with NaN for a row whose patches do not fit on disk."""
        logits = np.full_like(self.data.targets[rows], np.nan)
        if (positions := np.flatnonzero(np.isin(rows, self._patch_rows))).size:
            logits[positions] = np.concatenate(list(map(fit.compute_logits, self._load_patches(rows[positions]))))
        return logits

    def _fit_patch_head(self, rows: Indices, folds: Sequence[Fold]) -> tuple[PatchFit, Floats]:
        """Fit on `rows`, which `folds` index. Return too the logits of the member that held each out, or else NaN."""
        recipe, heads, targets = self._context.recipe, self._context.heads, self.data.targets[rows]
        positions = np.flatnonzero(np.isin(rows, self._patch_rows))
        patch_folds = [Fold(*(np.flatnonzero(np.isin(positions, each)) for each in fold)) for fold in folds]
        weights = heads.compute_sample_weights(targets[positions], balance=recipe.balance)
        with write_patch_file(self._load_patches(rows[positions]), self._patch_shape) as patches:
            fit = fit_patch_head(patches, heads, targets[positions], weights, patch_folds, recipe.seed)
        logits = np.full_like(targets, np.nan)
        for index, fold in enumerate(patch_folds):
            logits[positions[fold.held_out]] = fit.member_logits[fold.held_out, index]
        return fit, logits

    def _load_patches(self, rows: Indices) -> Iterator[Patches]:
        return map(partial(self._load_outputs, "patches"), np.array_split(rows, math.ceil(len(rows) / ROWS_PER_FILE)))

    def _load_outputs(self, name: str, rows: Indices) -> NDArray[Any]:
        get_outputs = partial(self._cache.get_outputs, self._extractor, name)
        return self._context.distributed.map_over_workers(get_outputs, [self._requests[row] for row in rows])


def _select_patch_rows(samples: Sequence[Sample], max_count: int, is_small: Mask) -> Indices:
    """Return `max_count` sorted rows: those `is_small`, then the lowest ids, which runs on the same images share."""
    return np.sort(np.lexsort((np.array([sample.sample_id for sample in samples]), ~is_small))[:max_count])


def _list_requests(samples: Sequence[Sample], variant_count: int) -> list[SampleRequest]:
    """Return each sample and its augmented variants. Their seeds depend on the sample alone, so runs share them."""

    def derive_seed(sample: Sample, variant: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{sample.sample_id} {variant}".encode()).digest()[:7])

    return [
        SampleRequest(sample, seed)
        for sample in samples
        for seed in (None, *(derive_seed(sample, variant) for variant in range(variant_count)))
    ]
