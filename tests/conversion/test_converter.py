"""Each operator of the intermediate representation gives TensorFlow's result in both runtimes."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers, ops

from plantkeras.conversion.converter import attach_head, convert_backbone, load_converted_backbone
from plantkeras.conversion.graph.from_tensorflow import translate_function
from plantkeras.conversion.graph.fusion import fuse_operators
from plantkeras.conversion.graph.nodes import Graph, Node
from plantkeras.conversion.graph.to_litert import serialize_litert
from plantkeras.conversion.graph.to_onnx import serialize_onnx
from plantkeras.inference.litert_runtime import LiteRTModel
from plantkeras.inference.onnx_runtime import ONNXModel

RNG = np.random.default_rng(0)
IMAGE = RNG.standard_normal((1, 7, 10, 4), np.float32)
KERNEL, VECTOR = RNG.standard_normal((3, 2, 4, 4), np.float32), RNG.standard_normal(4, np.float32)


def convolve(x, strides=1, padding="SAME"):
    return tf.nn.conv2d(x, KERNEL, strides, padding)


def share_convolution(x):
    shared = convolve(x)
    return tf.nn.relu(shared) + shared * VECTOR


FUNCTIONS = {
    "identity": tf.identity,
    "strided_convolution": lambda x: tf.nn.relu6((convolve(x, 2) - VECTOR) * VECTOR / 2 + 1),
    "affine_after_activation": lambda x: tf.nn.relu(convolve(x, (1, 2), "VALID")) * VECTOR,
    "spatial_constant": lambda x: (
        convolve(x)[:, :, :4] * VECTOR[:, np.newaxis] + convolve(x[:, :, :4]) * VECTOR[:, None]
    ),
    "shared_convolution": share_convolution,
    "depthwise": lambda x: tf.nn.depthwise_conv2d(tf.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)]), KERNEL, [1] * 4, "SAME"),
    "pooling": lambda x: tf.concat([tf.nn.max_pool2d(x, (3, 2), 2, "SAME"), tf.nn.avg_pool2d(x, 3, 2, "SAME")], -1),
    "reductions": lambda x: tf.reduce_max(convolve(x), (1, 2)) + tf.reduce_min(convolve(x), (1, 2)),
    "token_reductions": lambda x: tf.reduce_mean(x, 2) - tf.reduce_sum(convolve(x), 2) + tf.reduce_sum(x, -2),
    "activations": lambda x: ops.gelu(x, approximate=False) + ops.hard_silu(x) + ops.elu(x) + ops.silu(x) + tf.tanh(x),
    "arithmetic": lambda x: tf.math.log(abs(x) + 1) ** 1.5 * tf.exp(-x) + tf.math.rsqrt(tf.square(x) + 1),
    "selection": lambda x: tf.where((x > 0) & (x <= 1), tf.minimum(x, 0.5), tf.cast(x < -1, tf.float32)),
    "slices": lambda x: tf.stack([x[0, 1:6:2, -1], tf.split(x, 2, 2)[1][0, :3, 0], x[..., None, 0][0, :3, :4, 0]], 1),
    "tile": lambda x: tf.tile(x, (1, 2, 1, 3)),
    "attention": lambda x: tf.einsum("bnts,bsnh->btnh", tf.nn.softmax(tf.einsum("btnh,bsnh->bnts", x, x)), x),
    "einsum_with_kernel": lambda x: tf.einsum("bhwc,xycd->bhwxyd", x, KERNEL)[0] * VECTOR,
    "gather": lambda x: tf.gather(x, [[3, 0], [0, 1]], axis=2),
    "reverse": lambda x: tf.reverse(x, [1]) + x[:, :, ::-1] * tf.roll(x, 2, 2),
    "slice_and_unstack": lambda x: tf.unstack(tf.slice(x, (0, 1, 2, 0), (1, 3, 4, 2)), axis=2)[1],
    "mirror_padding": lambda x: tf.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)], "REFLECT"),
    "pixel_shuffle": lambda x: tf.nn.space_to_depth(tf.nn.depth_to_space(convolve(x), 2)[:, 2:], 4),
    "patches": lambda x: tf.image.extract_patches(x, (1, 3, 3, 1), (1, 2, 2, 1), [1] * 4, "SAME"),
    "bilinear": lambda x: tf.image.resize(x, (4, 13)),
    "antialiased": lambda x: tf.image.resize(x, (4, 6), antialias=True),
    "area": lambda x: tf.image.resize(x, (3, 4), "area"),
    "nearest": lambda x: tf.image.resize(x, (14, 15), "nearest"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_translated_function_matches_tensorflow(name):
    x = Node("Input", [], IMAGE.shape)
    graph = Graph({"x": x}, {"y": translate_function(FUNCTIONS[name], [x], {})})
    fuse_operators(graph)
    expected, content = FUNCTIONS[name](tf.constant(IMAGE))[0], serialize_onnx(graph)
    onnx.checker.check_model(content, full_check=True)
    for model in ONNXModel(content), LiteRTModel(serialize_litert(graph)):
        np.testing.assert_allclose(model({"x": IMAGE[0]})["y"], expected, rtol=1e-4, atol=1e-4)


def test_dilated_transposed_convolution_matches_xla():
    """TensorFlow's own CPU kernel has no dilation."""

    def transpose_convolution(x):
        return tf.nn.conv2d_transpose(x, KERNEL, IMAGE.shape, 1, "SAME", dilations=(2, 3))

    x = Node("Input", [], IMAGE.shape)
    model = ONNXModel(serialize_onnx(Graph({"x": x}, {"y": translate_function(transpose_convolution, [x], {})})))
    expected = tf.function(transpose_convolution, jit_compile=True, autograph=False)(IMAGE)[0]
    np.testing.assert_allclose(model({"x": IMAGE[0]})["y"], expected, rtol=1e-4, atol=1e-4)


def test_keras_layers_are_fused():
    inputs = keras.Input((4, 4, 3), name="photo")
    x = layers.Activation("hard_silu")(layers.BatchNormalization()(layers.Conv2D(4, 1)(inputs)))
    x = layers.Dense(4, activation="gelu")(layers.LayerNormalization()(x))
    operators = [node.operator for node in convert_backbone(keras.Model(inputs, {"y": x}), "float32").sort_nodes()]
    assert operators == ["Input", "Cast", "Conv", "HardSwish", "LayerNorm", "Dense", "Gelu"]


def test_head_reads_backbone_outputs_by_name():
    keras.utils.set_random_seed(0)
    photo, image = keras.Input((2, 2, 3), name="photo"), RNG.integers(4, size=(2, 2, 3), dtype=np.uint8)
    x = layers.Flatten()(photo)
    backbone = keras.Model(photo, {"vector": layers.Dense(2, "tanh")(x), "patches": layers.Dense(2)(x)})
    vector, patches = (keras.Input((2,), name=name) for name in ("vector", "patches"))
    outputs = {"probabilities": ops.softmax(vector - patches), "status": ops.cast(vector[:, 0] > 0, "int32")}
    head = keras.Model([vector, patches], outputs | {"ood_score": ops.sum(patches, axis=1)})
    features = backbone(np.float32([image]))
    expected = head([features["vector"], features["patches"]])

    converted = convert_backbone(backbone, "float32")
    actual_patches = load_converted_backbone(converted)({"photo": image})["patches"]
    np.testing.assert_allclose(actual_patches, features["patches"][0], atol=1e-5)
    model = attach_head(converted, head, {"classes": ["a", "b"]})
    for runtime in LiteRTModel(model.to_litert()), ONNXModel(model.to_onnx()):
        assert runtime.read_metadata()["classes"] == ["a", "b"]
        for name, value in expected.items():
            np.testing.assert_allclose(runtime({"photo": image})[name], value[0], atol=1e-5)
