"""The `EmbeddingExtractor` interface, and its implementations for a CPU and for GPUs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from plantkeras.conversion.converter import ConvertedBackbone, load_converted_backbone
from plantkeras.conversion.tracing import freeze_weights
from plantkeras.recipes.recipe import LiteRTPrecision
from plantkeras.training.distributed.error_translation import is_out_of_memory
from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.utils.console import log_info
from plantkeras.utils.parallel import map_in_threads

type Embeddings = NDArray[np.float32]
type BackboneOutputs = dict[str, Embeddings]
"""One image's outputs by name, without a batch axis. `vector` is its embedding."""

BATCH_SIZE = 32
"""For each replica."""


class EmbeddingExtractor(Protocol):
    """Runs a backbone over images."""

    runtime: ClassVar[str]
    """Distinguishes the cached embeddings of extractors that share a backbone."""

    def __call__(self, images: tf.data.Dataset) -> Iterator[BackboneOutputs]:
        """Yield the outputs for each element, a dict of uint8 (size, size, 3) inputs."""


@dataclass(frozen=True)
class CPUExtractor:
    """Runs the converted backbone that ships, on every core. On a CPU that is several times faster than Keras.

    `get_backbone` is called on first use, because a conversion takes seconds and a full cache needs none.
    """

    get_backbone: Callable[[], ConvertedBackbone]
    runtime: ClassVar[str] = "cpu"

    def __call__(self, images: tf.data.Dataset) -> Iterator[BackboneOutputs]:
        inputs = _split_batches(images.batch(BATCH_SIZE).prefetch(1).as_numpy_iterator())
        return map_in_threads(self._model, inputs)

    @cached_property
    def _model(self) -> Callable[[Mapping[str, NDArray[Any]]], BackboneOutputs]:
        return load_converted_backbone(self.get_backbone())


@dataclass
class KerasExtractor:
    """Runs the float32 backbone under the distribution strategy, on every replica of this worker.

    It halves its batch when memory runs out.
    """

    backbone: keras.Model
    distributed: DistributedContext
    runtime: ClassVar[str] = "keras"
    _replica_batch_size: int = field(default=BATCH_SIZE, init=False)

    def __call__(self, images: tf.data.Dataset) -> Iterator[BackboneOutputs]:
        replica_count = self.distributed.local_replica_count
        for batch in images.batch(BATCH_SIZE * replica_count).prefetch(1).as_numpy_iterator():
            while row_count := len(tf.nest.flatten(batch)[0]):
                size = min(row_count, self._replica_batch_size * replica_count)
                try:
                    outputs = self._embed_batch({name: value[:size] for name, value in batch.items()})
                    arrays = {name: value.numpy() for name, value in outputs.items()}
                except tf.errors.OpError as error:
                    if not is_out_of_memory(error) or self._replica_batch_size == 1:
                        raise
                    self._replica_batch_size //= 2
                    log_info(f"Out of memory: embedding {self._replica_batch_size} at a time on each device.")
                else:
                    yield from _split_batches([arrays])
                    batch = {name: value[size:] for name, value in batch.items()}

    @cached_property
    def _embed_batch(self) -> Callable[[Any], Any]:
        return self.distributed.map_local_replicas(freeze_weights(self.backbone))


def create_extractor(
    backbone: keras.Model,
    get_converted: Callable[[], ConvertedBackbone],
    precision: LiteRTPrecision,
    distributed: DistributedContext,
) -> EmbeddingExtractor:
    """Return the fastest extractor whose embeddings are those of `backbone` as it ships, converted at `precision`.

    Keras cannot compute 8-bit activations, so an `int8` backbone runs on the CPU even if there are GPUs.
    """
    if distributed.gpus and precision != "int8":
        return KerasExtractor(backbone, distributed)
    return CPUExtractor(get_converted)


def _split_batches(batches: Iterable[Mapping[str, NDArray[Any]]]) -> Iterator[dict[str, NDArray[Any]]]:
    return (dict(zip(batch, row, strict=True)) for batch in batches for row in zip(*batch.values(), strict=True))
