"""Two logical CPU devices. TensorFlow makes them only at its start, so the checks run in a fresh process."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from plantkeras.layers import DropConnectDense, KernelMatrix
from plantkeras.recipes import Recipe
from plantkeras.training.embeddings.extractor import KerasExtractor
from plantkeras.training.end_to_end.optimizers import create_optimizer
from plantkeras.training.end_to_end.steps import StepRunner
from tests.training.end_to_end.toy_model import (
    CLASS_COUNT,
    DIMENSION,
    HEADS,
    build_toy_model,
    compute_reference_metrics,
    fit_toy_model,
    get_cpu_context,
    limit_batch_memory,
    make_dataset,
    make_vectors,
)


def create_logical_cpus():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


@functools.cache
def get_fresh_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), create_logical_cpus)


@pytest.fixture(scope="module", autouse=True)
def fresh_process_cleanup():
    yield
    get_fresh_process().shutdown()


def call_test(name, arguments):
    globals()[name].__wrapped__(**arguments)


def run_on_two_cpus(test):
    @functools.wraps(test)
    def run_remotely(**arguments):
        get_fresh_process().submit(call_test, test.__name__, arguments).result()

    return run_remotely


@pytest.mark.parametrize(
    "settings",
    [{"optimizer": "adam"}, {"optimizer": "sgd", "learning_rate": 0.3, "clip_norm": 0.2, "weight_decay": 0.05}],
    ids=["plain", "clipped-and-decayed"],
)
@run_on_two_cpus
def test_two_replicas_match_one(tmp_path, settings):
    one, two = (fit_toy_model(tmp_path / str(count), replica_count=count, **settings) for count in (1, 2))
    for name in ("loss", "accuracy", "val_loss", "val_accuracy"):
        np.testing.assert_allclose(two.get_column(name), one.get_column(name), rtol=1e-5)
    np.testing.assert_allclose(two.weights, one.weights, atol=1e-5)
    assert one.get_column("loss")[-1] < one.get_column("loss")[0]


@run_on_two_cpus
def test_keras_extractor_splits_any_batch_over_both_replicas():
    image = keras.Input((2, 2, 3), name="photo")
    devices = []

    class DeviceSpy(keras.layers.Flatten):
        def call(self, x):
            devices.append(tf.identity(x).device)
            return super().call(x)

    backbone = keras.Model(image, {"vector": keras.layers.Dense(4)(DeviceSpy()(image))})
    for count in (1, 5, 67):
        images = np.random.default_rng(0).integers(256, size=(count, 2, 2, 3), dtype=np.uint8)
        outputs = KerasExtractor(backbone, get_cpu_context(2))(tf.data.Dataset.from_tensor_slices({"photo": images}))
        embeddings = [each["vector"] for each in outputs]
        assert {device[-5:] for device in devices[-2:]} == {"CPU:0", "CPU:1"}
        np.testing.assert_allclose(embeddings, backbone(images.astype(np.float32))["vector"], atol=1e-3)


@run_on_two_cpus
def test_validation_with_final_batch_of_one_matches_saved_model(tmp_path):
    fitted = fit_toy_model(tmp_path, replica_count=2, stochastic=True, batch_size=8)
    best = fitted.state.history[fitted.state.best_epoch - 1]
    np.testing.assert_allclose(
        [best["val_loss"], best["val_accuracy"]], compute_reference_metrics(fitted.model), rtol=1e-5
    )


@run_on_two_cpus
def test_evaluation_counts_each_sample_once():
    distributed = get_cpu_context(2)
    steps = StepRunner(build_toy_model(), HEADS, distributed)
    for count in (1, 2, 7, 8, 9, 17):
        numbers = np.arange(count, dtype=np.float32)[:, np.newaxis]
        values = []
        for batch in steps.iterate_evaluation_batches(make_dataset(numbers, np.zeros(count, int), balance=False), 8):
            for inputs, _, weights in distributed.strategy.experimental_local_results(batch):
                values += inputs["vector"][weights > 0].numpy().ravel().tolist()
        np.testing.assert_array_equal(values, numbers.ravel())


@run_on_two_cpus
def test_float16_with_loss_scaling_follows_float32(tmp_path):
    settings = {"optimizer": "sgd", "learning_rate": 0.1, "clip_norm": 0.5, "weight_decay": 0.01}
    full = fit_toy_model(tmp_path / "full", **settings)
    for count in (1, 2):
        half = fit_toy_model(tmp_path / str(count), replica_count=count, precision="mixed_float16", **settings)
        assert half.model.optimizer.dynamic_scale.numpy() > 1000
        np.testing.assert_allclose(half.get_column("val_loss"), full.get_column("val_loss"), rtol=0.01)


@run_on_two_cpus
def test_float16_overflow_skips_step_on_both_replicas():
    distributed = get_cpu_context(2)
    with distributed.strategy.scope():
        model = build_toy_model(precision="mixed_float16")
        model.optimizer = create_optimizer(Recipe(model="toy"), "mixed_float16")
        model.optimizer.build(model.trainable_weights)
    model.optimizer.dynamic_scale.assign(2.0**40)
    kernel, steps = model.weights[0], StepRunner(model, HEADS, distributed)
    before = kernel.numpy()
    (batch,) = steps.iterate_evaluation_batches(make_dataset(*make_vectors(8), balance=False), 8)
    steps.train_step(batch, tf.constant(0, tf.int64))
    for replica_value, scale in zip(kernel.value.values, model.optimizer.dynamic_scale.value.values, strict=True):
        np.testing.assert_array_equal(replica_value, before)
        assert scale.numpy() == 2.0**39


@run_on_two_cpus
def test_micro_batches_on_two_replicas_give_same_weights(tmp_path):
    expected = fit_toy_model(tmp_path / "whole", batch_size=12)
    with pytest.MonkeyPatch.context() as patch:
        limit_batch_memory(patch, 2)
        actual = fit_toy_model(tmp_path / "split", batch_size=12, replica_count=2)
        fit_toy_model(tmp_path / "normalized", batch_size=12, replica_count=2, stochastic=True, epochs=1)
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-5)


class Spy(keras.layers.Layer):
    """Records what passes through it on each replica."""

    def __init__(self, record):
        super().__init__()
        self.record = record

    def call(self, x):
        with tf.control_dependencies([tf.numpy_function(self.record, [x], [])]):
            return tf.identity(x)

    def compute_output_shape(self, shape):
        return shape


@pytest.mark.parametrize("kind", ["dropout", "dropconnect", "kernel matrix"])
@run_on_two_cpus
def test_random_masks_depend_only_on_replica_step_call_and_seed(kind):
    distributed, outputs = get_cpu_context(2), []
    with distributed.strategy.scope():
        layer = {
            "dropout": keras.layers.Dropout(0.5),
            "dropconnect": DropConnectDense(16),
            "kernel matrix": KernelMatrix(2, 4, rate=0.5),
        }[kind]
        vector = keras.Input((DIMENSION,), name="vector")
        x = keras.layers.Reshape((4, 4, 4))(keras.layers.Dense(64)(vector))
        spy = Spy(lambda values: outputs.append(values.tobytes()))
        x = keras.layers.Flatten()(spy(layer(x)) + spy(layer(x)))
        model = keras.Model(vector, keras.layers.Dense(CLASS_COUNT)(x))
        model.optimizer = create_optimizer(Recipe(model="toy", optimizer="sgd", learning_rate=0.0), "float32")
        model.optimizer.build(model.trainable_weights)
    dataset = make_dataset(*make_vectors(2), balance=False)

    def collect_masks(steps, step):
        outputs.clear()
        (batch,) = steps.iterate_batches(dataset, np.array([[0, 1, 0, 1]]))  # Both replicas see the same rows.
        steps.train_step(batch, tf.constant(step, tf.int64))
        return set(outputs)

    steps, reseeded = StepRunner(model, HEADS, distributed), StepRunner(model, HEADS, distributed, seed=1)
    first = collect_masks(steps, 0)
    assert len(first | collect_masks(steps, 1) | collect_masks(reseeded, 0)) == 3 * 2 * 2
    assert collect_masks(steps, 0) == first
