"""The embeddings and predictions of unlabeled images, through the cache that training uses."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from plantkeras.conversion.converter import convert_backbone
from plantkeras.datasets.manifest import Sample
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.layers import Verdict
from plantkeras.models.factory import extract_backbone, extract_head
from plantkeras.recipes import Recipe
from plantkeras.training.distributed.strategy import get_distributed_context
from plantkeras.training.embeddings.cache import EmbeddingCache
from plantkeras.training.embeddings.extractor import Embeddings, create_extractor
from plantkeras.training.input_pipeline.pipeline import InputPipeline, SampleRequest
from plantkeras.training.input_pipeline.records import ensure_records
from plantkeras.utils.files import get_cache_directory

HEAD_BATCH_SIZE = 256


def compute_pool_outputs(
    model: keras.Model, recipe: Recipe, samples: Sequence[Sample]
) -> tuple[Embeddings, list[dict[str, NDArray[Any]]]]:
    """Run `model` on `samples`. Only its head runs on those that are in the cache.

    Args:
        model: A run's model, or an untrained network.
        recipe: Its recipe.
        samples: Samples with their `sha256`.

    Returns:
        The embeddings, shape (n, dimension), and each sample's outputs by name, or none from an untrained network.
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
    return embeddings, outputs
