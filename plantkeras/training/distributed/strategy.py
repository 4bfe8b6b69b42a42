"""The distribution strategy, and the collective operations that training needs."""

import faulthandler
import functools
import importlib.util
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from plantkeras.compat import configure_coordination_service, has_cpu_feature
from plantkeras.errors import InputError
from plantkeras.training.distributed.cluster import Cluster, check_network_trusted, read_cluster
from plantkeras.training.distributed.error_translation import translate_worker_errors
from plantkeras.training.distributed.hardware import (
    GPUInfo,
    choose_common_precision,
    choose_precision,
    describe_unavailable_gpu,
    get_compilation_warnings,
    list_installed_gpus,
)
from plantkeras.training.distributed.rendezvous import run_rendezvous
from plantkeras.utils.console import log_info
from plantkeras.utils.cuda import prepare_cuda
from plantkeras.utils.parallel import CPU_COUNT
from plantkeras.utils.text import format_count

HEARTBEAT_TIMEOUT_SECONDS = 30
"""TensorFlow's 10 s is too short for a busy machine."""
JOIN_TIMEOUT_SECONDS = 120
VALUES_PER_MESSAGE = 1 << 23
"""A gRPC message holds at most 2 GB, and an all-reduce passes through GPU memory."""


@dataclass(frozen=True)
class DistributedContext:
    """This worker's devices and strategy. Every worker must call the collective methods in the same order."""

    strategy: tf.distribute.Strategy
    gpus: tuple[GPUInfo, ...] = ()
    fastest_precision: str = "float32"
    cluster: Cluster = Cluster()  # noqa: RUF009  (it is immutable)

    @property
    def replica_count(self) -> int:
        """Over all workers."""
        return int(self.strategy.num_replicas_in_sync)

    @property
    def local_replica_count(self) -> int:
        return self.replica_count // self.cluster.worker_count

    @property
    def prefers_winograd(self) -> bool:
        """Whether the devices lack a fast direct convolution: cuDNN's, or oneDNN's with AVX-512."""
        return not self.gpus and not has_cpu_feature("AVX512F")

    def resolve_precision(self, requested: str) -> str:
        """Return the Keras dtype policy for a recipe's `precision`."""
        return self.fastest_precision if requested == "auto" else requested

    def describe_devices(self) -> str:
        """Return the devices, the worker and the strategy, for the log."""
        names = ", ".join(gpu.name for gpu in self.gpus) or f"CPU ({format_count(CPU_COUNT, 'core')})"
        rank, count = self.cluster.rank, self.cluster.worker_count
        strategy = f", worker {rank + 1} of {count}; MultiWorkerMirroredStrategy" if count > 1 else "; MirroredStrategy"
        return f"{names}{strategy} with {format_count(self.replica_count, 'replica')}"

    def run_on_chief[R](self, function: Callable[..., R], *arguments: Any) -> R | None:
        """Call `function` on the chief, which alone reads and writes the run. The other workers get None."""
        return function(*arguments) if self.cluster.is_chief else None

    def check_same_job(self, job_hash: bytes) -> None:
        """Raise `InputError` on every worker unless all pass the same `job_hash`. Collective."""
        if self.all_reduce_any(self.broadcast_bytes(job_hash) != job_hash):
            raise InputError("the workers have different recipes or images. Give each the same command and data.")

    def map_over_workers[T](self, function: Callable[[Sequence[T]], NDArray[Any]], items: Sequence[T]) -> NDArray[Any]:
        """Return `function(items)`, a row for each item, of which each worker computes a shard. Collective."""
        if self.cluster.worker_count == 1:
            return function(items)
        shard = slice(self.cluster.rank, None, self.cluster.worker_count)
        rows = function(items[shard])
        result = np.zeros((len(items), *rows.shape[1:]), rows.dtype)
        result[shard] = rows
        return self._all_reduce_sum(result)

    def map_local_replicas(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return `function` of a batch, split over this worker's replicas. The batch may have any size."""

        def run_batch(batch: Any) -> Any:
            batch_size = tf.shape(tf.nest.flatten(batch)[0])[0]
            shard_size = -(-batch_size // self.local_replica_count)

            def get_shard(replica: tf.distribute.experimental.ValueContext) -> Any:
                rows = replica.replica_id_in_sync_group % self.local_replica_count * shard_size + tf.range(shard_size)
                return tf.nest.map_structure(lambda each: tf.gather(each, tf.minimum(rows, batch_size - 1)), batch)

            outputs = self.strategy.run(step, (self.strategy.experimental_distribute_values_from_function(get_shard),))
            shards = self.strategy.experimental_local_results(outputs)
            return tf.nest.map_structure(lambda *parts: tf.concat(parts, axis=0)[:batch_size], *shards)

        step = tf.autograph.experimental.do_not_convert(function)
        return tf.function(run_batch, autograph=False, reduce_retracing=True)

    def distribute_batches(self, build_batches: Callable[..., tf.data.Dataset], *tables: NDArray[Any]) -> Iterator[Any]:
        """Return a distributed batch for each row of `tables`, of which this worker reads only its shard.

        Args:
            build_batches: Takes the batch size of one replica and this worker's flattened shard of each table.
            tables: Arrays of shape (steps, global_batch_size).
        """
        step_count, global_batch_size = tables[0].shape
        shards = [each.reshape(step_count, self.cluster.worker_count, -1)[:, self.cluster.rank] for each in tables]
        dataset = build_batches(global_batch_size // self.replica_count, *map(np.ravel, shards))
        return itertools.islice(self.strategy.distribute_datasets_from_function(lambda _: dataset), step_count)

    def all_reduce_any(self, condition: bool) -> bool:
        """Return whether `condition` is true on any worker. Collective."""
        return bool(self._all_reduce_sum(np.array([condition], np.int64))[0])

    def broadcast_bytes(self, content: bytes) -> bytes:
        """Return the chief's `content` on every worker, so that they need no shared disk. Collective."""
        if self.cluster.worker_count == 1:
            return content
        content = content if self.cluster.is_chief else b""
        size = int(self._all_reduce_sum(np.array([len(content)], np.int64))[0])
        words = np.frombuffer(content.ljust(size + 8 - size % 8, b"\0"), np.int64)
        return self._all_reduce_sum(words).tobytes()[:size]

    def _all_reduce_sum(self, array: NDArray[Any]) -> NDArray[Any]:
        def reduce_chunk(chunk: NDArray[Any]) -> NDArray[Any]:
            values = self.strategy.experimental_distribute_values_from_function(  # Once for each worker.
                lambda each: tf.constant(
                    0 * chunk if each.replica_id_in_sync_group % self.local_replica_count else chunk
                )
            )
            return np.asarray(self.strategy.reduce("SUM", values, axis=None))

        if self.cluster.worker_count == 1:
            return array
        chunks = np.array_split(array.ravel(), array.size // VALUES_PER_MESSAGE + 1)
        return np.concatenate(list(map(reduce_chunk, chunks))).reshape(array.shape)


@functools.cache
def get_distributed_context() -> DistributedContext:
    """Return a context over every visible GPU, or else the CPU, of every worker in TF_CONFIG. One per process."""
    gpus, cluster = _initialize_gpus(), read_cluster()
    precision = choose_precision(gpus, cpu_bfloat16=has_cpu_feature("AVX512BF16"))
    if cluster.worker_count > 1:
        check_network_trusted(cluster)
        log_info(f"Waiting for all {cluster.worker_count} workers in TF_CONFIG.")
        precision = choose_common_precision(run_rendezvous(cluster, [len(gpus), precision]))
        return DistributedContext(_create_multi_worker_strategy(), gpus, precision, cluster)
    devices = tf.config.list_logical_devices("GPU" if gpus else "CPU")
    return DistributedContext(tf.distribute.MirroredStrategy([device.name for device in devices]), gpus, precision)


def _initialize_gpus() -> tuple[GPUInfo, ...]:
    prepare_cuda()
    devices = tf.config.get_visible_devices("GPU")
    if not devices:
        has_cuda = bool(importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn"))
        for gpu in list_installed_gpus():
            log_info(describe_unavailable_gpu(gpu, visible=os.environ.get("CUDA_VISIBLE_DEVICES"), has_cuda=has_cuda))
    details = map(tf.config.experimental.get_device_details, devices)
    gpus = tuple(GPUInfo(each.get("device_name", "GPU"), each.get("compute_capability", ())) for each in details)
    for warning in get_compilation_warnings(gpus):
        log_info(warning)
    return gpus


def _create_multi_worker_strategy() -> tf.distribute.Strategy:
    configure_coordination_service(JOIN_TIMEOUT_SECONDS // 2, HEARTBEAT_TIMEOUT_SECONDS)
    # If a worker exits during this call, the chief blocks for an hour with the GIL held. Only this timer ends it.
    faulthandler.dump_traceback_later(JOIN_TIMEOUT_SECONDS, exit=True, file=sys.stderr)
    try:
        with translate_worker_errors():
            return tf.distribute.MultiWorkerMirroredStrategy()
    finally:
        faulthandler.cancel_dump_traceback_later()
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # TensorFlow replaced the handler.
