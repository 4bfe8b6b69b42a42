"""Every call to a private API of Keras, TensorFlow or NumPy. tests/test_compat.py has a test for each.

TensorFlow is imported inside functions, because the models also run on other Keras backends.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import keras


def flatten_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer` and every layer nested in it."""
    return list(layer._flatten_layers())


def list_nodes(model: keras.Model) -> list[Any]:
    """Return the nodes of a Functional model, each after its `parent_nodes`."""
    parents, pending = {}, list(map(_get_node, model.outputs))
    while pending:
        if (node := pending.pop()) not in parents:
            parents[node] = node.parent_nodes
            pending += node.parent_nodes
    return list(TopologicalSorter(parents).static_order())


def get_producer(tensor: keras.KerasTensor) -> tuple[keras.Operation, list[keras.KerasTensor]]:
    """Return the layer that produced `tensor`, and the inputs of that call of the layer."""
    node = _get_node(tensor)
    return node.operation, node.input_tensors


def _get_node(tensor: keras.KerasTensor) -> Any:
    layer, node_index, _ = tensor._keras_history
    return layer._inbound_nodes[node_index]


@contextmanager
def override_seed_generators(model: keras.Model, get_seed: Callable[..., Any]) -> Iterator[None]:
    """Make every random layer of `model` take its seeds from `get_seed`."""
    from keras.random import SeedGenerator

    attributes = (value for layer in flatten_layers(model) for value in vars(layer).values())
    generators = {value for value in attributes if isinstance(value, SeedGenerator)}
    for generator in generators:
        generator.next = get_seed
    try:
        yield
    finally:
        for generator in generators:
            del generator.next


def disable_gradient_aggregation(optimizer: keras.Optimizer) -> None:
    """Stop `optimizer` from summing gradients over replicas."""
    optimizer._all_reduce_sum_gradients = list


def fuse_adam_update(optimizer: keras.optimizers.Adam) -> None:
    """Make `optimizer` update each variable with TensorFlow's Adam kernel, in place of a dozen passes over memory."""
    import tensorflow as tf

    def update_step(gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, step = optimizer._get_variable_index(variable), tf.cast(optimizer.iterations + 1, variable.dtype)
        momentum, velocity = optimizer.variables[2 + 2 * index :][:2]  # After the step count and the learning rate.
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.value.handle,
            v=velocity.value.handle,
            beta1_power=optimizer.beta_1**step,
            beta2_power=optimizer.beta_2**step,
            lr=learning_rate,
            beta1=optimizer.beta_1,
            beta2=optimizer.beta_2,
            epsilon=optimizer.epsilon,
            grad=gradient,
        )

    optimizer.update_step = update_step


def configure_coordination_service(register_timeout_seconds: int, heartbeat_timeout_seconds: int) -> None:
    """Set the timeouts of the cluster in TF_CONFIG, before a strategy is created."""
    import tensorflow as tf
    from tensorflow.python.distribute.multi_worker_util import coordination_leader
    from tensorflow.python.eager.context import context

    context().configure_coordination_service(
        "standalone",
        coordination_leader(tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()),
        cluster_register_timeout_in_ms=1000 * register_timeout_seconds,
        heartbeat_timeout_in_ms=1000 * heartbeat_timeout_seconds,
    )


def read_record_at(shard: Any, offset: Any) -> Any:
    """Return a dataset of the record at byte `offset` of `shard`, for `flat_map`. TFRecordDataset takes no offset."""
    import tensorflow as tf

    reader = tf.raw_ops.TFRecordDatasetV2(filenames=shard, compression_type="", buffer_size=0, byte_offsets=offset)
    return tf.data.experimental.from_variant(reader, tf.TensorSpec((), tf.string)).take(1)


def has_cpu_feature(name: str) -> bool:
    """Return whether NumPy detects the instruction set `name`, such as "AVX512BF16"."""
    from numpy._core._multiarray_umath import __cpu_features__

    return bool(__cpu_features__[name])
