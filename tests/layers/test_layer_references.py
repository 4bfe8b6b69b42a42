"""Each layer against an independent reference in NumPy, in values and gradients."""

import keras
import numpy as np
import pytest
from keras import ops
from numpy.lib.stride_tricks import sliding_window_view

from plantkeras import layers


def draw_normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def compute_conv(x, kernel, bias):
    margin = len(kernel) // 2
    padded = np.pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    return np.einsum("bhwcij,ijcf->bhwf", sliding_window_view(padded, kernel.shape[:2], (1, 2)), kernel) + bias


def compute_dense(x, kernel, bias):
    return x @ kernel + bias


def compute_elu(x, alpha):
    return np.where(x >= 0, x, alpha * np.expm1(x))


def compute_lrn(x, size=5, alpha=1e-4, beta=0.75, k=2.0):
    sums = [np.sum(x[..., max(0, i - size // 2) : i + size // 2 + 1] ** 2, -1) for i in range(x.shape[-1])]
    return x / (k + alpha / size * np.stack(sums, -1)) ** beta


def compute_kernel_matrix(x, *weights, rows, lrn_arguments):
    """Compute the reference cell by cell, with batch statistics."""
    for column in range(0, len(weights), 5):
        outputs = []
        cells = zip(*(np.split(weight, rows, axis=-1) for weight in weights[column : column + 5]), strict=True)
        for kernel, bias, gamma, beta, alpha in cells:
            y = compute_conv(x, kernel, bias)
            y = gamma * (y - y.mean((0, 1, 2))) / np.sqrt(y.var((0, 1, 2)) + 1e-5) + beta
            outputs.append(compute_lrn(compute_elu(y, alpha), **lrn_arguments))
        x = np.mean(outputs, axis=0)
    return x


def backpropagate(layer, arguments, upstream, **mode):
    """Return the layer's output, and the gradients of its input and trainable weights."""
    state = [variable.value for variable in layer.non_trainable_variables]
    arguments = [ops.convert_to_tensor(argument) for argument in arguments]

    def forward(x, *weights):
        return layer.stateless_call(list(weights), state, x, **mode)[0]

    if keras.backend.backend() == "jax":
        import jax

        output, pull_back = jax.vjp(forward, *arguments)
        return output, pull_back(upstream)
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(arguments)
        output = forward(*arguments)
    return output, tape.gradient(output, arguments, tf.constant(upstream))


def assert_matches_reference(layer, reference, x, **mode):
    layer.build(x.shape)
    weights = [draw_normal(*w.shape, seed=i) for i, w in enumerate(layer.trainable_variables, 1)]
    arguments = [x, *weights]
    exact = [argument.astype("float64") for argument in arguments]
    upstream = draw_normal(*reference(*exact).shape, seed=99)
    output, gradients = backpropagate(layer, arguments, upstream, **mode)
    np.testing.assert_allclose(output, reference(*exact), atol=1e-4)

    step = 1e-6
    for argument, gradient in zip(exact, gradients, strict=True):
        numeric_gradient = np.zeros_like(argument)
        for index in np.ndindex(argument.shape):
            for sign in 1, -1:
                argument[index] += sign * step
                numeric_gradient[index] += sign * np.sum(reference(*exact) * upstream) / (2 * step)
                argument[index] -= sign * step
        np.testing.assert_allclose(gradient, numeric_gradient, atol=2e-3, rtol=2e-3)


def test_grey_matches_opencv():
    import cv2

    image = np.random.default_rng(0).uniform(0, 255, (4, 4, 3)).astype("float32")
    expected = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    np.testing.assert_allclose(layers.Grey()(image[None])[0], expected, atol=1e-3)


def test_elu_matches_reference():
    assert_matches_reference(layers.LearnedELU(), compute_elu, draw_normal(2, 3, 3, 4) * 3)


def test_elu_saturates_at_initial_alpha():
    np.testing.assert_allclose(layers.LearnedELU()(np.array([[-1e4, 0, 1e4]])), [[-0.25, 0, 1e4]])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("settings", [{}, {"alpha": 2.0}, {"size": 3, "alpha": 1.0, "beta": 0.5, "k": 1.0}])
def test_lrn_matches_reference(settings, training):
    layer = layers.LocalResponseNormalization(**settings)
    assert_matches_reference(
        layer, lambda x: compute_lrn(x, **settings), draw_normal(2, 2, 2, 8) * 3, training=training
    )


def test_lrn_matches_tensorflow_kernel():
    import tensorflow as tf

    x, upstream = draw_normal(2, 3, 3, 16) * 100, draw_normal(2, 3, 3, 16, seed=1)
    with tf.GradientTape() as tape:
        tape.watch(tensor := tf.constant(x))
        expected = tf.nn.local_response_normalization(tensor, depth_radius=2, bias=2, alpha=1e-4 / 5, beta=0.75)
    layer = layers.LocalResponseNormalization()
    layer.build(x.shape)
    output, (gradient,) = backpropagate(layer, [x], upstream, training=True)
    np.testing.assert_allclose(output, expected, rtol=1e-4)
    np.testing.assert_allclose(gradient, tape.gradient(expected, tensor, tf.constant(upstream)), atol=1e-4)


def test_lrn_does_not_overflow_in_float16():
    x = draw_normal(1, 8) * 1000
    output = layers.LocalResponseNormalization(dtype="mixed_float16")(x)
    np.testing.assert_allclose(output, compute_lrn(x), rtol=1e-2)


DROP_CONNECT = pytest.mark.parametrize(
    ("layer_class", "reference", "shape"),
    [(layers.DropConnectDense, compute_dense, (6, 5)), (layers.DropConnectConv2D, compute_conv, (2, 4, 4, 2))],
)


@DROP_CONNECT
def test_drop_connect_has_no_mask_at_inference(layer_class, reference, shape):
    assert_matches_reference(layer_class(3, rate=0.5), reference, draw_normal(*shape), training=False)


@DROP_CONNECT
def test_drop_connect_masks_the_kernel_in_training(layer_class, reference, shape):
    layer, x = layer_class(3, rate=0.25, seed=0), draw_normal(*shape)
    layer.build(shape)
    # A stateless call leaves the seed as it is, so the next call draws this mask again.
    _, (_, kernel_gradient, _) = backpropagate(
        layer, [x, *layer.get_weights()], draw_normal(*shape[:-1], 3, seed=1), training=True
    )
    mask = np.asarray(kernel_gradient) != 0
    assert 0.5 < mask.mean() < 0.95
    same_seed_layer = layer_class(3, rate=0.25, seed=0)
    assert_matches_reference(
        same_seed_layer, lambda x, kernel, bias: reference(x, kernel * mask / 0.75, bias), x, training=True
    )


@pytest.mark.parametrize("rate", [0.15, 0.5, 0.9])
def test_drop_connect_masks_are_independent_and_unbiased(rate):
    layer = layers.DropConnectDense(201, rate, seed=0)
    layer.build((None, 101))
    layer.kernel.assign(np.ones((101, 201)))
    first, second = (np.asarray(layer(np.eye(101), training=True)) for _ in range(2))
    assert (first == 0).mean() == pytest.approx(rate, abs=0.015)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(rate**2, abs=0.015)
    assert first.mean() == pytest.approx(1, abs=0.05)


def test_drop_connect_masks_change_between_compiled_steps():
    model = keras.Sequential([keras.Input((32,)), layers.DropConnectDense(32)])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    losses = model.fit(draw_normal(1, 32), draw_normal(1, 32), epochs=3, verbose=0).history["loss"]
    assert len(set(losses)) == 3


@pytest.mark.parametrize(("n", "plain"), [(1, False), (2, False), (3, False), (3, True)])
def test_kernel_matrix_matches_reference(n, plain):
    layer = layers.KernelMatrix(n, filters=2, kernel_size=3 if n < 3 else 1, rate=0, plain=plain)
    for column in layer.columns:
        column.lrn.alpha = 2.0  # Strong enough to show if LRN mixed different cells.

    def reference(x, *weights):
        return compute_kernel_matrix(x, *weights, rows=1 if plain else n, lrn_arguments={"alpha": 2.0})

    assert_matches_reference(layer, reference, draw_normal(2, 3, 3, 2), training=True)


def test_kernel_matrix_columns_are_fully_connected(monkeypatch):
    n, filters, x = 3, 4, draw_normal(1, 4, 4, 4)
    layer = layers.KernelMatrix(n, filters)
    layer.build(x.shape)
    for column, following in zip(layer.columns, layer.columns[1:], strict=False):
        outputs = []
        monkeypatch.setattr(following.conv, "call", record_outputs(following.conv.call, outputs))
        layer(x)
        for cell in range(n):
            column.conv.bias.assign_add((np.arange(n * filters) // filters == cell).astype("float32"))
            layer(x)
            assert all(change.any() for change in np.split(outputs[-1] != outputs[-2], n, axis=-1))


def record_outputs(call, outputs):
    def call_and_record(*args, **kwargs):
        outputs.append(np.asarray(output := call(*args, **kwargs)))
        return output

    return call_and_record


@pytest.mark.parametrize(("plain", "count"), [(False, 747_360), (True, 747_360 // 3)])
def test_kernel_matrix_parameter_count(plain, count):
    layer = layers.KernelMatrix(3, plain=plain)
    layer.build((None, 8, 8, 96))
    assert sum(np.prod(w.shape) for w in layer.weights if w.name in ("kernel", "bias")) == count


def test_balanced_start_responds_to_color_not_brightness():
    kernel = np.asarray(layers.BalancedStart(seed=0)((5, 5, 3, 16)))
    np.testing.assert_allclose(kernel.sum(axis=(0, 1, 2)), 0, atol=1e-4)
    assert abs(kernel[:, :, 0].sum(axis=(0, 1))).mean() > 1
