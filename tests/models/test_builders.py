"""The registered builders, on any Keras backend."""

from collections.abc import Sequence

import keras
import numpy as np
import pytest

from plantkeras import models
from plantkeras.errors import InputError
from plantkeras.layers import KernelMatrix
from plantkeras.models.inputs import create_view_inputs, single_view_input
from plantkeras.models.parts import logits
from plantkeras.models.registry import register


def build_tiny_model(name, **arguments):
    return getattr(models, name)(5, **{**models.REGISTRY[name].tiny, **arguments})


def draw_images(model, seed=0):
    rng = np.random.default_rng(seed)
    return keras.tree.map_structure(lambda x: rng.uniform(0, 255, (2, *x.shape[1:])).astype("float32"), model.input)


@pytest.fixture
def shapes_only():
    """Skip weight initialization, which is most of the build time."""
    with keras.StatelessScope(initialize_variables=False):
        yield
    keras.utils.clear_session(free_memory=False)


@pytest.mark.parametrize("name", models.REGISTRY)
def test_builder_returns_flat_graph_with_float32_logits(name, shapes_only):
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = build_tiny_model(name, image_size=models.REGISTRY[name].min_size)
    features = model.get_layer("features").output
    head_input = model.get_layer("logits").input
    assert head_input is features or model.get_layer("head_features").input[0] is features
    assert len(features.shape) == 2
    assert {tensor.dtype for tensor in (*model.inputs, model.output)} == {"float32"}
    assert model.output_shape == (None, 5)
    assert not any(isinstance(layer, keras.Model | keras.layers.Lambda) for layer in model.layers)
    # Weight decay and quantization select weights by this name. DINOv2 has other matrices too.
    dinov2_names = {"bias", "cls_token", "mask_token", "position_embeddings", "interpolated_position_embeddings"}
    other_names = dinov2_names if "dinov2" in name else set()
    assert {weight.name for weight in model.weights if weight.ndim > 1} - other_names == {"kernel"}


@pytest.mark.parametrize(
    ("name", "image_size", "aspect_ratio", "shape"),
    [("dinov2", 308, 2, (224, 434)), ("mobilenet_v3", 224, 4 / 3, (192, 256)), ("vgg16_gap", 160, 3, (96, 272))],
)
def test_landscape_input_keeps_area_and_multiple(name, image_size, aspect_ratio, shape, shapes_only):
    model = build_tiny_model(name, image_size=image_size, aspect_ratio=aspect_ratio)
    assert model.input.shape == (None, *shape, 3)
    if name == "dinov2":
        assert model.get_layer("block1_moments").input.shape == (None, 1 + 16 * 31, 384)


def test_builder_accepts_num_classes_by_keyword(shapes_only):
    assert models.mbcnn(num_classes=8, **models.REGISTRY["mbcnn"].tiny).output_shape == (None, 8)


def test_registered_builder_may_name_its_first_parameter_classes(monkeypatch):
    monkeypatch.setattr(models.registry, "REGISTRY", {})

    @register(min_size=8, tiny={})
    def shallow(classes: int, *, image_size: int = 8, views: Sequence[str] = ("colour",)):
        inputs, x = single_view_input(image_size, views)
        return keras.Model(inputs, logits(keras.layers.GlobalAveragePooling2D(name="features")(x), classes))

    for model in shallow(3), shallow(classes=3), models.create_model("shallow", 3, image_size=16):
        assert model.output_shape == (None, 3)


@pytest.mark.parametrize("name", models.REGISTRY)
def test_builder_rejects_image_size_below_minimum(name):
    min_size = models.REGISTRY[name].min_size
    with pytest.raises(InputError, match=f"Use {min_size} or more"):
        build_tiny_model(name, image_size=min_size - 1)


@pytest.mark.parametrize("name", [pytest.param("mbcnn", marks=pytest.mark.slow), "m_alexnet"])
def test_model_trains_with_keras_fit(name):
    keras.utils.set_random_seed(0)
    model = build_tiny_model(name)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), jit_compile=False)
    before = [weight.numpy() for weight in model.trainable_weights if weight.name == "kernel"]
    model.fit(draw_images(model), np.array([0, 1]), verbose=0)
    after = [weight.numpy() for weight in model.trainable_weights if weight.name == "kernel"]
    assert all(np.isfinite(new).all() and (new != old).any() for old, new in zip(before, after, strict=True))


@pytest.mark.parametrize(
    ("builder", "num_classes", "count"),
    [
        (models.vgg16_gap, 4, 14_718_788),
        (models.vgg16, 4, 134_276_932),
        (models.alexnet, 1000, 62_378_344),
        (models.googlenet, 1000, 6_998_552),
        (models.resnet34, 1000, 21_797_672 + 17_024),  # Keras also counts the moving statistics.
    ],
)
def test_parameter_count_matches_publication(builder, num_classes, count, shapes_only):
    assert builder(num_classes).count_params() == count


@pytest.mark.parametrize("name", ["m_alexnet", pytest.param("m_googlenet", marks=pytest.mark.slow)])
def test_two_streams_share_weights(name):
    model = build_tiny_model(name, views=("colour", "segmented"))
    streams = keras.Model(model.input, model.get_layer("fusion").output)
    image, other = draw_images(model)
    first, second = np.split(np.asarray(streams([image, other])), 2, axis=1)
    assert not np.allclose(first, second)
    np.testing.assert_allclose(streams([other, image]), np.hstack([second, first]), rtol=1e-5)


@pytest.mark.parametrize(
    ("views", "inputs"),
    [
        (["colour"], ["photo"]),
        (["segmented"], ["segmented"]),
        (["colour", "colour"], ["photo"]),
        (["colour", "grey"], ["photo"]),
        (["segmented", "grey"], ["photo", "segmented"]),
    ],
)
def test_views_determine_inputs_and_streams(views, inputs, shapes_only):
    model = build_tiny_model("m_alexnet", views=views)
    assert [tensor.name for tensor in model.inputs] == inputs
    assert model.get_layer("fusion").output.shape[1] == len(views) * model.get_layer("flatten").output.shape[1]


def test_views_use_imagenet_normalization():
    image, scaled = create_view_inputs(1, ["colour", "grey"])
    color, gray = keras.Model(image, scaled)(np.array([[[[255.0, 0, 0]]]]))
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    np.testing.assert_allclose(np.ravel(color), ([1, 0, 0] - mean) / std, rtol=1e-5)
    np.testing.assert_allclose(np.ravel(gray), (0.299 - mean) / std, rtol=1e-5)


def test_mbcnn_dropconnect_rate_rises_with_depth(shapes_only):
    model = build_tiny_model("mbcnn", n=4)
    rates = [model.get_layer(name).rate for name in ("ckm5", "ckm6", "ckm7", "f8", "f9")]
    assert rates == pytest.approx([0.15, 0.2375, 0.325, 0.4125, 0.5])
    assert [(layer.rows, layer.n) for layer in model.layers if isinstance(layer, KernelMatrix)] == [(4, 4)] * 3


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("alexnet", {"dropout": 1.5}, "The default is 0.5"),
        ("mbcnn", {"dropconnect": [0.1, -1]}, r"The default is \(0.15, 0.5\)"),
        ("mbcnn", {"n": "three"}, "The default is 3"),
        ("vgg16_gap", {"blocks": [6]}, "blocks"),
        ("alexnet", {"aspect_ratio": 2}, "square inputs only.*Use aspect_ratio=1"),
        ("vgg16_gap", {"aspect_ratio": 2}, "at aspect_ratio=2. Use 46 or more"),
        ("alexnet", {"drop_out": 0.5}, 'Did you mean "dropout"'),
        ("m_alexnet", {"views": ["colour", "gray"]}, 'Did you mean "grey"'),
        ("m_alexnet", {"views": []}, "one or two"),
        ("resnet34", {"views": ["colour", "grey"]}, "one stream"),
        ("vgg16_gap", {"pretrained": True}, "Use width=1"),
    ],
)
def test_invalid_builder_argument_error_suggests_valid_value(name, arguments, message, shapes_only):
    with pytest.raises(InputError, match=message):
        build_tiny_model(name, **arguments)


@pytest.mark.slow
def test_landscape_patch_embedding_keeps_pretrained_weights():
    from plantkeras.models.pretrained import load_backbone

    source = load_backbone("facebook/dinov2-small").embeddings
    layer = build_tiny_model("dinov2", image_size=56, aspect_ratio=2, pretrained=True).get_layer(source.name)
    for actual, expected in zip(
        *(sorted(each.weights, key=lambda weight: weight.name) for each in (layer, source)), strict=True
    ):
        if actual.name != "interpolated_position_embeddings":
            np.testing.assert_array_equal(actual, expected)
    grid = np.asarray(source.position_embeddings)[0, 1:].reshape(37, 37, -1)
    expected = np.reshape(keras.ops.image.resize(grid, (3, 6), "bicubic"), (18, -1))
    np.testing.assert_allclose(np.asarray(layer.interpolated_position_embeddings)[0, 1:], expected, atol=1e-6)


@pytest.mark.slow
def test_pretrained_vgg16_matches_backbone():
    from plantkeras.models.papers.vgg import IMAGENET_PRESET
    from plantkeras.models.pretrained import load_backbone

    model = models.vgg16_gap(4, image_size=32, pretrained=True)
    submodel = keras.Model(model.input, [model.get_layer(name).output for name in ("colour_scaled", "block5_pool")])
    scaled, feature_maps = submodel(draw_images(model))
    np.testing.assert_allclose(feature_maps, load_backbone(IMAGENET_PRESET)(scaled), atol=1e-3)


def test_wide_mobilenet_computes_the_stages_of_keras_hub_blocks():
    last_moments = []
    for name, layer_name in ("mobilenet_v3", "block_6_0_moments"), ("mobilenet_v3_wide", "last_moments"):
        keras.utils.set_random_seed(0)
        model = build_tiny_model(name)
        submodel = keras.Model(model.input, model.get_layer(layer_name).output)
        last_moments.append(keras.ops.convert_to_numpy(submodel(draw_images(model), training=True)))
    assert last_moments[0].std() > 0.01
    np.testing.assert_allclose(*last_moments, atol=1e-3)


def test_m_alexnet_batch_norm_is_separate_for_each_stream(shapes_only):
    model = build_tiny_model("m_alexnet", batch_norm=True, global_pooling=True, image_size=128)
    layer_types = [type(layer) for layer in model.layers]
    assert (layer_types.count(keras.layers.Conv2D), layer_types.count(keras.layers.BatchNormalization)) == (5, 10)
    assert model.get_layer("fusion").output.shape[1] == 2 * model.get_layer("conv5").filters


def test_mbcnn_without_matrix_dropconnect_keeps_dense_rates(shapes_only):
    model = build_tiny_model("mbcnn", matrix_dropconnect=False)
    assert [model.get_layer(name).rate for name in ("ckm5", "ckm7", "f9")] == [0, 0, 0.5]
