"""The Keras layers that a user may put in a builder give Keras's result in both runtimes."""

import keras
import numpy as np
import onnx
import pytest
from keras import layers, ops

from plantkeras.conversion.converter import convert_backbone
from plantkeras.conversion.graph.to_litert import serialize_litert
from plantkeras.conversion.graph.to_onnx import serialize_onnx
from plantkeras.errors import InputError
from plantkeras.inference.litert_runtime import LiteRTModel
from plantkeras.inference.onnx_runtime import ONNXModel

IMAGE = np.random.default_rng(0).integers(256, size=(7, 10, 4), dtype=np.uint8)
ACTIVATIONS = """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid
    log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus sparse_sigmoid
    squareplus tanh tanh_shrink"""


def to_tokens(x):
    return layers.Reshape((70, 4))(x)


LAYERS = {
    "activations": lambda x: [layers.Activation(name)(x) for name in ACTIVATIONS.split()],
    "activation_layers": lambda x: [
        layers.LeakyReLU(0.1)(x),
        layers.PReLU("random_normal")(x),
        layers.ELU(0.5)(x),
        layers.ReLU(2, 0.1, 0.5)(x),
        layers.Softmax(1)(x),
        layers.Softmax((1, 2))(x),
        ops.gelu(x, approximate=True),
    ],
    "convolutions": lambda x: [
        layers.Conv2D(6, 3, padding="same", dilation_rate=2)(x),
        layers.Conv2D(6, 3, 2, "same", groups=2)(x),
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, dilation_rate=2)(x),
        layers.SeparableConv2D(6, 3, 2)(x),
    ],
    "transposed_convolutions": lambda x: [
        layers.Conv2DTranspose(3, (3, 4), 2, "same")(x),
        layers.Conv2DTranspose(3, (2, 3), (3, 2))(x),
        layers.Conv2DTranspose(3, 1, 2, "same")(x),
        layers.Conv2DTranspose(3, 3, 2, output_padding=1)(x),
    ],
    "one_dimensional": lambda x: [
        layer(to_tokens(x))
        for layer in (
            layers.Conv1D(6, 3, padding="causal", dilation_rate=2),
            layers.Conv1DTranspose(3, 3, 2),
            layers.DepthwiseConv1D(3),
            layers.SeparableConv1D(6, 3),
            layers.MaxPooling1D(3),
            layers.AveragePooling1D(3, padding="same"),
            layers.GlobalAveragePooling1D(),
            layers.GlobalMaxPooling1D(),
            layers.UpSampling1D(),
        )
    ],
    "pooling": lambda x: [
        layers.AveragePooling2D(3, 2, "same")(x),
        layers.AdaptiveAveragePooling2D(3)(x),
        layers.AdaptiveMaxPooling2D(3)(x),
    ],
    "normalization": lambda x: [
        layers.BatchNormalization(axis=1)(x),
        layers.GroupNormalization(2)(x),
        layers.LayerNormalization((1, 2))(x),
        layers.RMSNormalization()(x),
        layers.UnitNormalization()(x),
        layers.SpectralNormalization(layers.Dense(3))(x),
    ],
    "attention": lambda x: [
        layers.MultiHeadAttention(2, 3)(x, x),
        layers.MultiHeadAttention(2, 3)(tokens := to_tokens(x), tokens, use_causal_mask=True),
        layers.GroupQueryAttention(3, 4, 2)(tokens, tokens),
        layers.Attention()([tokens, tokens]),
        layers.AdditiveAttention()([tokens, tokens]),
    ],
    "dense": lambda x: [
        layers.EinsumDense("...x,xy->...y", 3)(x),
        layers.TimeDistributed(layers.Dense(3))(x),
        layers.Embedding(16, 3)(ops.cast(abs(x), "int32")),
    ],
    "merging": lambda x: [
        *(merge([x, ops.square(x)]) for merge in (layers.average, layers.maximum, layers.minimum, layers.subtract)),
        layers.Dot(1, normalize=True)([to_tokens(x), to_tokens(x)]),
    ],
    "reshaping": lambda x: [
        layers.Cropping2D(1)(x),
        layers.ZeroPadding2D((1, 2))(x),
        layers.Permute((2, 3, 1))(x),
        layers.RepeatVector(2)(layers.Flatten()(x)),
        *(layers.UpSampling2D(interpolation=name)(x) for name in ("nearest", "bilinear", "bicubic")),
    ],
    "preprocessing": lambda x: [
        layers.Normalization(mean=1, variance=2)(x),
        layers.CenterCrop(4, 5)(x),
        layers.Resizing(4, 4, crop_to_aspect_ratio=True)(x),
        layers.RandomCrop(4, 5)(x),
    ],
    "training_only": lambda x: [
        layer(x)
        for layer in (
            layers.SpatialDropout2D(0.5),
            layers.AlphaDropout(0.5),
            layers.GaussianNoise(1),
            layers.RandomFlip(),
            layers.RandomRotation(0.1),
            layers.RandomZoom(0.1),
            layers.RandomTranslation(0.1, 0.1),
            layers.RandomBrightness(0.1),
            layers.RandomContrast(0.1),
        )
    ],
    "unrolled_recurrent": lambda x: [
        layers.Bidirectional(layers.LSTM(3, unroll=True))(x[:, 0, :3]),
        layers.GRU(3, return_sequences=True, unroll=True)(x[:, 0, :3]),
    ],
}


def build_model(apply_layers):
    keras.utils.set_random_seed(0)
    photo = keras.Input(IMAGE.shape, name="photo")
    outputs = apply_layers(layers.Rescaling(1 / 32, -4)(photo))
    return keras.Model(photo, {f"y{index}": output for index, output in enumerate(outputs)})


@pytest.mark.parametrize("name", LAYERS)
def test_converted_layers_match_keras(name):
    model = build_model(LAYERS[name])
    expected, graph = model(np.float32([IMAGE]), training=False), convert_backbone(model, "float32")
    onnx.checker.check_model(serialize_onnx(graph), full_check=True)
    for runtime in ONNXModel(serialize_onnx(graph)), LiteRTModel(serialize_litert(graph)):
        for key, actual in runtime({"photo": IMAGE}).items():
            np.testing.assert_allclose(actual, expected[key][0], rtol=1e-4, atol=1e-4, err_msg=key)


@pytest.mark.parametrize(
    ("apply_layer", "message"),
    [
        (lambda x: layers.Conv3D(2, 1, name="volume")(x[..., None]), r"Conv3D of \S*volume"),
        (lambda x: layers.LSTM(2, name="sequence")(x[:, 0]), r"sequence.*unroll=True"),
        (ops.erfc, "Erfc"),
    ],
)
def test_unsupported_operator_is_named(apply_layer, message):
    with pytest.raises(InputError, match=message):
        convert_backbone(build_model(lambda x: [apply_layer(x)]), "float32")
