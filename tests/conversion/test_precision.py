"""Files with 8-bit weights or activations."""

import keras
import numpy as np
import pytest
from keras import layers

from plantkeras.conversion.converter import convert_backbone, load_converted_backbone
from plantkeras.conversion.graph.quantization import quantize_kernel
from plantkeras.conversion.graph.to_litert import serialize_litert
from plantkeras.conversion.quantization import quantize_per_channel, round_kernels
from plantkeras.conversion.tracing import call_with_named_inputs
from plantkeras.inference.litert_runtime import LiteRTModel
from plantkeras.layers import MomentPooling
from plantkeras.models import create_model
from plantkeras.models.factory import extract_backbone
from plantkeras.sources.synthetic import draw_leaf

LEAF = draw_leaf("rust", np.random.default_rng(1), 32)


def check_both_runtimes(backbone, graph, image, tolerance=0.03):
    expected = call_with_named_inputs(backbone, {"photo": image[np.newaxis]})["vector"].numpy()[0]
    for model in load_converted_backbone(graph), LiteRTModel(serialize_litert(graph)):
        assert np.linalg.norm(model({"photo": image})["vector"] - expected) <= tolerance * np.linalg.norm(expected)


def list_kernel_dtypes(graph, operator):
    return [node.attributes["kernel"].dtype.name for node in graph.sort_nodes() if node.operator == operator]


@pytest.fixture(scope="module")
def backbone():
    keras.utils.set_random_seed(0)
    return extract_backbone(create_model("vgg16_gap", 2, image_size=32, width=1 / 16, blocks=(1, 2)))


@pytest.fixture(scope="module")
def int8_graph(backbone):
    return convert_backbone(backbone, "int8")


def test_int8_conversion_keeps_pooling_in_float(int8_graph):
    nodes = int8_graph.sort_nodes()
    assert {node.operator for node in nodes if node.dtype == "int8"} == {"Quantize", "Conv", "MaxPool"}
    assert list_kernel_dtypes(int8_graph, "Conv") == ["int8"] * 4
    assert [node.operator for node in nodes].count("Quantize") == 1


@pytest.mark.parametrize("image", [np.zeros_like(LEAF), np.full_like(LEAF, 255), LEAF], ids=["black", "white", "leaf"])
def test_int8_ranges_cover_image(backbone, int8_graph, image):
    check_both_runtimes(backbone, int8_graph, image)


def test_int8_skew_pooling_accepts_a_dead_layer():
    inputs = keras.Input((32, 32, 3), name="photo")
    convolution = layers.Conv2D(4, 1, activation="relu", bias_initializer=keras.initializers.Constant(-1e4))
    backbone = keras.Model(inputs, {"vector": MomentPooling(skew=True)(convolution(inputs))})
    check_both_runtimes(backbone, convert_backbone(backbone, "int8"), LEAF)


def test_rounded_kernels_are_stored_in_int8_without_loss():
    keras.utils.set_random_seed(0)
    network = create_model("vgg16_gap", 2, image_size=32, width=1 / 4, blocks=(1,))
    round_kernels(network)
    graph = convert_backbone(backbone := extract_backbone(network), "int8-weights")
    assert list_kernel_dtypes(graph, "Conv") == ["float32", "int8"]
    check_both_runtimes(backbone, graph, LEAF, tolerance=1e-5)


@pytest.mark.parametrize("precision", ["int8-weights", "int8"])
def test_logits_kernel_stays_float_whatever_the_other_shapes(precision):
    keras.utils.set_random_seed(0)
    inputs = keras.Input((32, 32, 3), name="photo")
    x = layers.BatchNormalization(gamma_initializer="random_normal")(layers.Dense(64)(layers.Flatten()(inputs)))
    model = keras.Model(inputs, {"vector": layers.Dense(64, name="logits")(layers.Dense(64)(x))})
    weights = model.get_weights()
    graph = convert_backbone(model, precision)
    assert list_kernel_dtypes(graph, "Dense") == ["int8", "int8", "float32"]
    np.testing.assert_equal(model.get_weights(), weights)
    check_both_runtimes(model, graph, LEAF)


def test_transformer_with_int8_weights_computes_what_keras_does():
    keras.utils.set_random_seed(0)
    network = create_model("dinov2", 2, image_size=28, blocks=(2,))
    round_kernels(network)
    graph = convert_backbone(backbone := extract_backbone(network), "int8-weights")
    assert list_kernel_dtypes(graph, "Dense") == ["int8"] * 12
    check_both_runtimes(backbone, graph, LEAF[:28, :28].copy(), tolerance=1e-5)


@pytest.mark.parametrize("row_count", [1, 27, 384])
def test_quantized_kernel_cannot_saturate_16_bit_sums(row_count):
    kernel = np.random.default_rng(0).standard_normal((row_count, 200), np.float32)
    quantized, scales = quantize_kernel(kernel).values()
    pair_sums = np.add.reduceat(quantized.astype(int), range(0, row_count, 2))
    assert 255 * 126 <= 255 * abs(pair_sums).max() < 2**15
    assert (abs(quantized * scales - kernel) <= 0.5001 * scales).all()


@pytest.mark.parametrize("axis", [0, -1])
def test_quantize_per_channel_scales_each_channel(axis):
    channels = np.random.default_rng(0).standard_normal((3, 50)) * [[1e-4], [0], [1e4]]
    weights = np.moveaxis(channels, 0, axis).astype(np.float32)
    quantized, scales = quantize_per_channel(weights, axis)
    errors = np.moveaxis(abs(quantized * scales - weights), axis, 0).max(axis=1)
    assert (errors <= abs(channels).max(axis=1) / 250).all()
