import keras
import pytest
from keras import layers

from plantkeras import models
from plantkeras.layers import KernelMatrix
from plantkeras.models.analysis import Analysis, analyse, lin_schema


def test_analyse_matches_manual_count():
    inputs = keras.Input((8, 8, 3))
    x = layers.Conv2D(4, 3)(inputs)
    x = layers.Add()([x, layers.Conv2D(4, 1)(x)])
    model = keras.Model(inputs, layers.Dense(2)(layers.Flatten()(x)))
    assert analyse(model) == Analysis(
        parameters=112 + 20 + 290,
        multiply_adds=36 * 108 + 36 * 16 + 288,
        neurons=2 * 144,
        data_streams=2,
        link_channels=2 * 144 * 10 + 144 * 2,
    )


def test_analyse_restores_layer_calls():
    inputs, layer = keras.Input((3,)), layers.Dense(2)
    analyse(keras.Model(inputs, layer(inputs)))
    assert layer.call.__func__ is layers.Dense.call


@pytest.mark.parametrize("n", [2, 3])
def test_kernel_matrix_measures_scale_from_plain_control(n):
    x = keras.Input((6, 6, 4))
    matrix, plain = (analyse(keras.Model(x, KernelMatrix(n, 4, plain=plain)(x))) for plain in (False, True))
    assert plain.multiply_adds == n * 36 * 9 * 4 * 4
    for ckm, control in (matrix, plain), (lin_schema(n), lin_schema(n, plain=True)):
        assert (ckm.data_streams, control.data_streams) == (n**n, 1)
        assert ckm.link_channels == n**n * control.link_channels
        assert ckm.neurons == n * control.neurons
        assert ckm.parameters == n * control.parameters


def test_lin_schema_matches_paper():
    assert lin_schema(8).parameters == 6400
    assert lin_schema(1) == (100, 10 * 254**2, 1, 100 * 254**2, 254**2 * 9 * (100 * 257**2) * (100 * 254**2))


def test_shared_streams_count_twice_in_all_but_parameters():
    tiny = models.REGISTRY["m_alexnet"].tiny
    one, two = (analyse(models.m_alexnet(4, **tiny, views=views)) for views in (["grey"], ["colour", "grey"]))
    assert (two.data_streams, two.neurons) == (2, 2 * one.neurons)
    assert two.parameters - one.parameters == 16 * 16  # Only the first dense layer is wider.


@pytest.mark.parametrize(
    ("name", "streams"),
    [
        ("mbcnn", 4**3),
        ("alexnet_inception", 4**2),
        pytest.param("resnet34", 2**16, marks=pytest.mark.slow),
        ("vgg16", 1),
    ],
)
def test_analyse_counts_data_streams(name, streams):
    assert analyse(models.create_model(name, 4, **models.REGISTRY[name].tiny)).data_streams == streams


@pytest.mark.slow
@pytest.mark.parametrize("name", models.REGISTRY)
def test_analyse_accepts_every_registered_model(name):
    analysis = analyse(models.create_model(name, 4, **models.REGISTRY[name].tiny))
    assert analysis.multiply_adds > analysis.neurons > 0
