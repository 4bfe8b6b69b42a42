import keras
import numpy as np
import pytest
import tensorflow as tf

from plantkeras.layers import DropConnectConv2D
from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.training.end_to_end import winograd
from plantkeras.training.end_to_end.steps import StepRunner
from tests.training.end_to_end.toy_model import HEADS, get_cpu_context


def compute_output_and_gradients(function, arguments):
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        output = function(*arguments)
    upstream = tf.random.stateless_normal(output.shape, [0, 0])
    return [output, *tape.gradient(output, arguments, upstream)]


@pytest.mark.parametrize(
    ("kernel_size", "tile_size", "height", "width"),
    [(3, 4, 1, 1), (3, 5, 6, 6), (3, 6, 7, 10), (3, 8, 13, 5), (5, 7, 4, 9), (5, 8, 14, 14), (7, 8, 5, 3)],
)
def test_convolve_equals_direct_convolution_with_gradients(kernel_size, tile_size, height, width):
    rng = np.random.default_rng(0)
    shapes = (2, height, width, 3), (kernel_size, kernel_size, 3, 4)
    arguments = [tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes]
    actual = compute_output_and_gradients(lambda x, kernel: winograd.convolve(x, kernel, tile_size), arguments)
    expected = compute_output_and_gradients(lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME"), arguments)
    for value, reference in zip(actual, expected, strict=True):
        np.testing.assert_allclose(value, reference, atol=1e-4 * np.abs(reference).max())


@pytest.mark.parametrize(
    ("input_shape", "kernel_shape"),
    [
        pytest.param((32, 64, 64, 3), (3, 3, 3, 64), id="few channels"),
        pytest.param((1, 2, 2, 512), (3, 3, 512, 512), id="few pixels"),
        pytest.param((32, 227, 227, 64), (3, 3, 64, 64), id="over the memory limit"),
        pytest.param((32, 14, 14, 256), (1, 1, 256, 256), id="pointwise"),
        pytest.param((32, 14, 14, 256), (4, 4, 256, 256), id="even"),
        pytest.param((32, 14, 14, 256), (3, 5, 256, 256), id="not square"),
        pytest.param((32, 14, 14, 256), (11, 11, 256, 256), id="larger than a tile"),
    ],
)
def test_choose_tile_size_keeps_direct_convolution(input_shape, kernel_shape):
    assert winograd.choose_tile_size(input_shape, kernel_shape) is None


def test_train_step_gives_same_weights_with_winograd_convolutions(monkeypatch):
    rng, distributed = np.random.default_rng(0), get_cpu_context(1)
    batch = {"image": tf.constant(rng.normal(size=(3, 24, 24, 96)), tf.float32)}, tf.eye(3), tf.ones(3)
    with distributed.strategy.scope():
        x = image = keras.Input((24, 24, 96), name="image")
        x = DropConnectConv2D(96, 5)(keras.layers.Conv2D(96, 3, padding="same", activation="tanh")(x))
        for options in {"padding": "valid"}, {"dilation_rate": 2}, {"groups": 2}, {"strides": 2}:
            x = keras.layers.Conv2D(96, 3, **{"padding": "same"} | options)(x)
        model = keras.Model(image, keras.layers.Dense(3)(keras.layers.GlobalAveragePooling2D()(x)))
        model.optimizer = keras.optimizers.SGD(1.0)
        model.optimizer.build(model.trainable_weights)
    initial_weights, updates, gather_counts = model.get_weights(), [], []
    for prefers_winograd in True, False:
        monkeypatch.setattr(DistributedContext, "prefers_winograd", prefers_winograd)
        model.set_weights(initial_weights)
        step = StepRunner(model, HEADS, distributed).train_step.get_concrete_function(batch, tf.constant(0, tf.int64))
        step(batch, tf.constant(0, tf.int64))
        updates.append([after - before for after, before in zip(model.get_weights(), initial_weights, strict=True)])
        gather_counts.append(sum(operation.type == "GatherV2" for operation in step.graph.get_operations()))

    assert gather_counts == [4, 0]  # Two for each of the first two layers, and none once the override has ended.
    for actual, expected in zip(*updates, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())
