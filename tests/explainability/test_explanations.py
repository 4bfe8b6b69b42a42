import keras
import numpy as np
import pytest
from keras import layers

from plantkeras.explainability.grad_cam import GradCAM
from plantkeras.explainability.guided_backprop import GuidedBackprop
from plantkeras.layers import LearnedELU, MomentPooling
from plantkeras.models.registry import REGISTRY, create_model

SIZE = 32
RED, GREEN = 0, 1


def draw_spot(channel, row, column):
    pixels = np.zeros((SIZE, SIZE, 3), np.uint8)
    pixels[row : row + 8, column : column + 8, channel] = 255
    return pixels


def center_logit(index, class_count=3):
    return np.eye(class_count, dtype=np.float32)[index] - 1 / class_count


def find_peak_cell(heat_map):
    """Return the row and column of the 8-pixel cell that holds the maximum."""
    return tuple(index // 8 for index in np.unravel_index(heat_map.argmax(), heat_map.shape))


def build_color_classifier(inputs, pooled):
    """Return a model whose classes are red, green and blue: the first three features of the sum of `pooled`."""
    features = layers.Add()(pooled)
    head = layers.Dense(3, kernel_initializer="identity", name="logits")
    return keras.Model(inputs, head(features))


@pytest.mark.parametrize("tokens", [False, True])
def test_grad_cam_peaks_at_target_class_region(tokens):
    image = keras.Input((SIZE, SIZE, 3), name="photo")
    x = layers.AveragePooling2D(8)(image)
    if tokens:
        x = layers.ZeroPadding1D((1, 0))(layers.Reshape((16, 3))(x))
    grad_cam = GradCAM(build_color_classifier(image, [MomentPooling()(x)]))
    inputs = {"photo": draw_spot(RED, 0, 16) + draw_spot(GREEN, 24, 8)}
    heat_map = grad_cam(inputs, center_logit(RED))
    assert (find_peak_cell(heat_map), find_peak_cell(grad_cam(inputs, center_logit(GREEN)))) == ((0, 2), (3, 1))
    assert (heat_map.min(), heat_map.max()) == (0, 1)
    assert not grad_cam({"photo": np.zeros((SIZE, SIZE, 3), np.uint8)}, center_logit(RED)).any()


@pytest.mark.parametrize("tokens", [False, True])
def test_grad_cam_locates_region_in_landscape_input(tokens):
    image = keras.Input((16, SIZE, 3), name="photo")
    x = layers.AveragePooling2D(8)(image)
    if tokens:  # With the class token there are 9, which must not be read as a 3 × 3 grid.
        x = layers.ZeroPadding1D((1, 0))(layers.Reshape((8, 3))(x))
    grad_cam = GradCAM(build_color_classifier(image, [MomentPooling()(x)]))
    heat_map = grad_cam({"photo": draw_spot(RED, 8, 16)[:16]}, center_logit(RED))
    assert (heat_map.shape, find_peak_cell(heat_map)) == ((16, SIZE), (1, 2))


def test_grad_cam_attributes_pooled_standard_deviation():
    image = keras.Input((SIZE, SIZE, 3), name="photo")
    head = layers.Dense(3, kernel_initializer=keras.initializers.Constant(np.eye(6, 3, -3)), name="logits")
    heat_map = GradCAM(keras.Model(image, head(MomentPooling()(image))))(
        {"photo": draw_spot(RED, 8, 16)}, center_logit(RED)
    )
    assert (find_peak_cell(heat_map), heat_map[0, 0]) == ((1, 2), 0)


def test_grad_cam_includes_both_shared_streams():
    inputs = [keras.Input((SIZE, SIZE, 3), name=name) for name in ("photo", "segmented")]
    downsample, pool = layers.AveragePooling2D(8), layers.GlobalAveragePooling2D()
    model = build_color_classifier(inputs, [pool(downsample(stream)) for stream in inputs])
    heat_map = GradCAM(model)({"photo": draw_spot(RED, 0, 0), "segmented": draw_spot(RED, 24, 24)}, center_logit(RED))
    assert min(heat_map[2, 2], heat_map[-3, -3]) > 0.9
    assert heat_map[2, -3] == 0


def test_grad_cam_weights_blocks_independently_of_resolution():
    image = keras.Input((SIZE, SIZE, 3), name="photo")
    fine = layers.Rescaling([1.0, 0.0, 0.0])(image)
    coarse = layers.Dense(3, kernel_initializer=keras.initializers.Constant([[0, 0, 0], [1, 0, 0], [0, 0, 0]]))(
        layers.AveragePooling2D(4)(image)
    )
    model = build_color_classifier(image, [layers.GlobalAveragePooling2D()(block) for block in (fine, coarse)])
    heat_map = GradCAM(model)({"photo": draw_spot(RED, 0, 0) + draw_spot(GREEN, 24, 24)}, center_logit(RED))
    assert min(heat_map[2, 2], heat_map[-3, -3]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", REGISTRY)
def test_saliency_depends_on_model_weights(name):
    keras.utils.set_random_seed(0)
    tiny = REGISTRY[name].tiny
    model, other = (create_model(name, 3, **tiny | {"image_size": 4 * tiny["image_size"]}) for _ in range(2))
    rng = np.random.default_rng(0)
    inputs = {tensor.name: rng.integers(256, size=tensor.shape[1:], dtype=np.uint8) for tensor in model.inputs}
    heat_map = GradCAM(model)(inputs, center_logit(0, model.output.shape[-1]))
    assert heat_map.max() == 1
    assert abs(heat_map - GradCAM(other)(inputs, center_logit(0, model.output.shape[-1]))).max() > 0.3
    gradients = GuidedBackprop(model, guided=True)(inputs, center_logit(0, model.output.shape[-1]))
    assert np.isfinite(gradients).all()
    assert gradients.any()


RECTIFIERS = {
    "fused relu": lambda: layers.Dense(3, "relu", kernel_initializer="identity"),
    "fused gelu": lambda: layers.Dense(3, "gelu", kernel_initializer="identity"),
    "relu layer": layers.ReLU,
    "nested hard-swish": lambda: keras.Sequential([layers.Activation("hard_swish")]),
    "learned elu": LearnedELU,
}


@pytest.mark.parametrize("rectifier", RECTIFIERS)
def test_rectifiers_pass_only_positive_gradients(rectifier):
    image = keras.Input((1, 1, 3), name="photo")
    x = layers.Flatten()(RECTIFIERS[rectifier]()(layers.Rescaling(1.0, -20.0)(image)))
    # The centered logit of class 0 is half its logit, so the three channels get the gradients 1, 1 and -1.
    kernel = keras.initializers.Constant([[2, 0], [2, 0], [-2, 0]])
    model = keras.Model(image, layers.Dense(2, kernel_initializer=kernel, name="logits")(x))
    inputs = {"photo": np.array([[[30, 0, 30]]], np.uint8)}  # Active, inactive, active.
    assert GuidedBackprop(model, guided=True)(inputs, center_logit(0, 2)).ravel() == pytest.approx([1, 0, 0], abs=1e-4)
    assert GuidedBackprop(model, guided=False)(inputs, center_logit(0, 2)).ravel() == pytest.approx([1, 1, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("create_layer", "expected"),
    [
        (lambda: layers.MaxPooling2D(2), [True, True]),
        (layers.ReLU, [True, False]),
        (layers.LayerNormalization, [False, False]),
    ],
)
def test_guided_backprop_detects_unsuitable_architecture(create_layer, expected):
    image = keras.Input((SIZE, SIZE, 3), name="photo")
    model = build_color_classifier(image, [layers.GlobalAveragePooling2D()(create_layer()(image))])
    assert [GuidedBackprop(model, guided=guided).suits_architecture for guided in (True, False)] == expected
