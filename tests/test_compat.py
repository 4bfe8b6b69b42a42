"""Each private API call in `plantkeras.compat`, so that a library upgrade that breaks one fails here."""

import ast
import inspect
import json
import platform
import re
from pathlib import Path
from unittest.mock import create_autospec

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from plantkeras import compat
from plantkeras.layers import DropConnectDense

PACKAGE_DIRECTORY = Path(compat.__file__).parent
PRIVATE_MODULES = ("keras.src", "keras_hub.src", "tensorflow.python", "tensorflow.core", "tensorflow.lite.python")
NAMED_TUPLE_ATTRIBUTES = {"_asdict", "_fields", "_make", "_replace"}
OTHER_LIBRARY_ATTRIBUTES = {"_worksheet_path", "_exit"}
"""Of openpyxl and `os`."""


def test_flatten_layers_includes_nested_layers():
    dense = layers.Dense(2)
    inner = keras.Sequential([dense])
    outer = keras.Sequential([inner])
    assert compat.flatten_layers(outer) == [outer, inner, dense]


def test_list_nodes_is_topologically_sorted():
    inputs, shared, add = keras.Input((2,)), layers.Dense(2), layers.Add()
    nodes = compat.list_nodes(keras.Model(inputs, add([inputs, shared(shared(inputs))])))
    assert [node.operation for node in nodes[1:]] == [shared, shared, add]
    assert [sorted(map(nodes.index, node.parent_nodes)) for node in nodes] == [[], [0], [1], [0, 2]]


def test_get_producer_distinguishes_calls_of_shared_layer():
    inputs, shared = [keras.Input((2,)), keras.Input((2,))], layers.Dense(2)
    for tensor, output in [(tensor, shared(tensor)) for tensor in inputs]:
        layer, (parent,) = compat.get_producer(output)
        assert layer is shared
        assert parent is tensor


@pytest.mark.parametrize("create_layer", [lambda: layers.Dropout(0.5), lambda: DropConnectDense(64)])
def test_override_seed_generators_applies_only_inside_context(create_layer):
    model, x = keras.Sequential([keras.Input((64,)), create_layer()]), np.ones((2, 64), np.float32)
    with compat.override_seed_generators(model, lambda ordered=True: tf.constant([1, 2])):
        np.testing.assert_array_equal(model(x, training=True), model(x, training=True))
    assert not np.array_equal(model(x, training=True), model(x, training=True))


@pytest.mark.parametrize("is_disabled", [False, True])
def test_disable_gradient_aggregation_skips_all_reduce(monkeypatch, is_disabled):
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope() as strategy:
        weight, optimizer = keras.Variable([1.0]), keras.optimizers.SGD(0.5)
        optimizer.build([weight])
    if is_disabled:
        compat.disable_gradient_aggregation(optimizer)
    all_reduce = create_autospec(tf.distribute.ReplicaContext.all_reduce, side_effect=lambda self, op, value: value)
    monkeypatch.setattr(tf.distribute.ReplicaContext, "all_reduce", all_reduce)
    strategy.run(lambda: optimizer.apply([tf.constant([1.0])], [weight]))
    assert all_reduce.called != is_disabled
    assert weight.numpy() == [0.5]


def test_fuse_adam_update_equals_keras_adam():
    gradients = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32) * [1, 1e-3, 1e-7]
    states = []
    for is_fused in False, True:
        weights, optimizer = [keras.Variable([1.0, 2.0, 3.0]) for _ in range(2)], keras.optimizers.Adam(0.1, beta_1=0.8)
        if is_fused:
            compat.fuse_adam_update(optimizer)
        for gradient in gradients:
            optimizer.apply([tf.constant(factor * gradient, tf.float32) for factor in (1, -2)], weights)
        states.append(np.hstack([each.numpy() for each in (*weights, *optimizer.variables)]))
    np.testing.assert_allclose(*states, rtol=1e-4)


def test_configure_coordination_service_sets_leader_and_timeouts(monkeypatch):
    """A new, uninitialized context receives the configuration, so no connection is opened."""
    from tensorflow.python.eager import context

    cluster = {"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": 1}}
    unused_context = context.Context()
    with monkeypatch.context() as patch:
        patch.setenv("TF_CONFIG", json.dumps(cluster))
        patch.setattr(context, "context", lambda: unused_context)
        compat.configure_coordination_service(register_timeout_seconds=3, heartbeat_timeout_seconds=7)
    config = unused_context.coordination_service
    assert (config.service_type, config.service_leader) == ("standalone", "/job:worker/replica:0/task:0")
    assert (config.cluster_register_timeout_in_ms, config.heartbeat_timeout_in_ms) == (3000, 7000)


def test_read_record_at_returns_one_record(tmp_path):
    path, header_and_checksum_bytes = str(tmp_path / "shard.tfrecord"), 16
    with tf.io.TFRecordWriter(path) as writer:
        for record in b"first", b"second", b"third":
            writer.write(record)
    offsets = tf.constant([len(b"first") + header_and_checksum_bytes, 0], tf.int64)
    # It works only inside `flat_map`: TensorFlow cannot serialize the op to optimize a top-level dataset.
    dataset = tf.data.Dataset.from_tensor_slices(([path, path], offsets)).flat_map(compat.read_record_at)
    assert list(dataset.as_numpy_iterator()) == [b"second", b"first"]


def test_has_cpu_feature_matches_architecture():
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    assert compat.has_cpu_feature("SSE2") is is_x86
    assert compat.has_cpu_feature("ASIMD") is not is_x86
    assert compat.has_cpu_feature("AVX512BF16") in (False, is_x86)


def test_every_compat_function_has_a_test():
    functions = [name for name, value in vars(compat).items() if inspect.isfunction(value) and name[0] != "_"]
    functions = [name for name in functions if getattr(compat, name).__module__ == compat.__name__]
    assert [name for name in functions if not any(test.startswith(f"test_{name}_") for test in globals())] == []


def find_private_uses(source):
    """Return the private Keras and TensorFlow modules that `source` imports, and the private attributes that it uses.

    An object's type is unknown here, so every private attribute counts unless `source` itself defines it.
    """
    nodes = list(ast.walk(ast.parse(source)))
    defined_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    defined_names |= {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
    }
    defined_names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    attributes, modules = set(), set()
    for node in nodes:
        match node:
            case (
                ast.Attribute(attr=name)
                | ast.Call(
                    func=ast.Name(id="getattr" | "setattr" | "hasattr"), args=[_, ast.Constant(value=str(name)), *_]
                )
            ):
                attributes.add(name)
                modules.add(ast.unparse(node).replace("tf.", "tensorflow.", 1))
            case ast.Import(names=aliases):
                modules.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases):
                modules.update(f"{module}.{alias.name}" for alias in aliases)
    private_attributes = {name for name in attributes if name.startswith("_") and not name.endswith("__")}
    return (private_attributes - defined_names - NAMED_TUPLE_ATTRIBUTES) | {
        name
        for name in modules
        if name.startswith(PRIVATE_MODULES)
        or (name.startswith(("keras", "tensorflow")) and re.search(r"\._(?!_)", name))
    }


@pytest.mark.parametrize(
    "source",
    [
        "model._nodes_by_depth",
        "self._flatten_layers()",
        "converter._experimental_calibrate_only = True",
        "getattr(tensor, '_keras_history')",
        "import keras.src.backend",
        "from keras import src",
        "from tensorflow.python.eager import context",
        "from tensorflow import _api",
        "keras.src.backend.convert_to_tensor(x)",
    ],
)
def test_find_private_uses_detects_private_api(source):
    assert find_private_uses(source)


def test_only_compat_uses_private_keras_or_tensorflow_apis():
    sources = {path: path.read_text(encoding="utf-8") for path in PACKAGE_DIRECTORY.rglob("*.py")}
    uses = {str(path.relative_to(PACKAGE_DIRECTORY)): find_private_uses(source) for path, source in sources.items()}
    assert uses.pop("compat.py")
    private_uses = {path: names - OTHER_LIBRARY_ATTRIBUTES for path, names in uses.items()}
    assert {path: names for path, names in private_uses.items() if names} == {}
