"""The embeddings and predictions of unlabeled images, through the cache that training uses."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import keras
import numpy as np
from msgspec.structs import replace

from plantkeras.conversion.converter import convert_backbone
from plantkeras.conversion.quantization import round_kernels
from plantkeras.datasets.manifest import Sample
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.layers import Verdict
from plantkeras.models.factory import build_network, extract_backbone, extract_head, list_scale_groups
from plantkeras.models.loading import load_keras_model
from plantkeras.models.registry import get_max_aspect_ratio
from plantkeras.predictions import Prediction
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.training.active_learning.pool import Pool
from plantkeras.training.active_learning.selection import compute_uncertainty, select_images
from plantkeras.training.aspect_ratio import choose_aspect_ratio
from plantkeras.training.distributed.error_translation import translate_tensorflow_errors
from plantkeras.training.distributed.strategy import get_distributed_context
from plantkeras.training.embeddings.cache import EmbeddingCache
from plantkeras.training.embeddings.extractor import Embeddings, create_extractor
from plantkeras.training.input_pipeline.pipeline import InputPipeline, SampleRequest
from plantkeras.training.input_pipeline.records import ensure_records
from plantkeras.utils.files import get_cache_directory

HEAD_BATCH_SIZE = 256


def select_from_pool(pool: Pool, count: int, recipe: Recipe, run: Run | None) -> tuple[list[Path], list[Prediction]]:
    """Return the best `count` images of `pool`, and their predictions if there is a `run`, whose recipe is `recipe`."""
    with translate_tensorflow_errors(recipe):
        model = load_keras_model(run) if run else _build_untrained_network(recipe, pool)
        embeddings, predictions = compute_pool_outputs(model, recipe, samples := pool.labeled + pool.candidates)
    rows = select_images(
        embeddings,
        count,
        uncertainties=list(map(compute_uncertainty, predictions)),
        groups=[sample.group for sample in samples],
        labeled=range(len(pool.labeled)),
        scale_groups=list_scale_groups(model, recipe),
    )
    return [samples[row].path for row in rows], [predictions[row] for row in rows if predictions]


def compute_pool_outputs(
    model: keras.Model, recipe: Recipe, samples: Sequence[Sample]
) -> tuple[Embeddings, list[Prediction]]:
    """Return the embeddings of `samples`, shape (n, dimension), and their predictions unless `model` is untrained.

    The samples need their `sha256`. Only the head runs on those that are in the cache.
    """
    backbone, requests = extract_backbone(model), list(map(SampleRequest, samples))
    records = ensure_records(samples, get_cache_directory("records"))
    pipeline = InputPipeline(records, Preprocessor.from_tensors(model.inputs))
    # The next round's model may have a patch head, even if this one does not.
    cache = EmbeddingCache(backbone, recipe, pipeline, requests if "patches" in backbone.output else ())
    convert = partial(convert_backbone, backbone, recipe.litert)
    extractor = create_extractor(backbone, convert, recipe.litert, get_distributed_context())
    embeddings = cache.get_outputs(extractor, "vector", requests)

    if not (verdict := next((layer for layer in model.layers if isinstance(layer, Verdict)), None)):
        return embeddings, []
    head = extract_head(keras.Model(model.input, model.get_layer("logits").output), verdict)
    outputs = []
    for rows in batched(range(len(samples)), HEAD_BATCH_SIZE, strict=False):
        inputs = {"vector": embeddings[list(rows)]}
        if "patches" in backbone.output:
            inputs["patches"] = cache.get_outputs(extractor, "patches", [requests[row] for row in rows])
        batch = {name: np.asarray(value) for name, value in head(inputs, training=False).items()}
        outputs += [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    return embeddings, list(map(verdict.heads.decode_outputs, outputs))


def _build_untrained_network(recipe: Recipe, pool: Pool) -> keras.Model:
    """Return the network that `train` would begin with on the images of `pool`, so that they share embeddings."""
    ratio = recipe.aspect_ratio or choose_aspect_ratio(
        pool.sizes, get_max_aspect_ratio(recipe.model, recipe.image_size)
    )
    network = build_network(replace(recipe, aspect_ratio=ratio), 2)
    round_kernels(network)
    return network
