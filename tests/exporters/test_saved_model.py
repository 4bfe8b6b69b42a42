import io
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from plantkeras.conversion.tracing import call_with_named_inputs
from plantkeras.exporters.saved_model import MAX_CONSTANT_SIZE
from plantkeras.sources.synthetic import LABELS, draw_leaf
from plantkeras.utils.csv_io import read_csv


@pytest.fixture(scope="module")
def saved_model(fast_run):
    return tf.saved_model.load(fast_run.saved_model)


def encode_leaf(format, size, orientation=1):
    leaf = Image.fromarray(draw_leaf(LABELS[1], np.random.default_rng(5))).resize(size)
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    leaf.save(file, format, exif=exif)
    return file.getvalue()


def test_saved_model_matches_predict_on_mixed_batch(fast_run, saved_model):
    files = [encode_leaf("JPEG", (384, 256), orientation) for orientation in range(1, 9)]
    files += [encode_leaf("JPEG", (2048, 1365), 6), encode_leaf("PNG", (90, 400), 8)]
    outputs = saved_model.signatures["serving_default"](image_bytes=tf.constant(files))
    predictions = fast_run.predict(files)

    expected = np.log([list(each.probabilities.values()) for each in predictions])
    errors = abs(np.log(outputs["probabilities"])[:, np.newaxis] - expected).max(axis=2)
    # Rotation does not change the label, so each output must be nearest to the prediction for the same orientation.
    assert errors.argmin(axis=1).tolist() == list(range(len(files)))
    assert errors.diagonal().max() < 0.2
    assert [label.decode() for label in outputs["label"].numpy()] == [each.label for each in predictions]
    assert [status.decode() for status in outputs["status"].numpy()] == [each.status for each in predictions]
    np.testing.assert_allclose(outputs["confidence"], [each.confidence for each in predictions], atol=0.02)


def test_classes_signature_lists_classes(fast_run, saved_model):
    assert [name.decode() for name in saved_model.signatures["classes"]()["classes"].numpy()] == fast_run.classes


def test_class_names_signature_meets_the_rest_api_requirements(fast_run, saved_model):
    """TensorFlow Serving requires an input, and in row format one output row for each instance."""
    (graph,) = SavedModel.FromString((fast_run.saved_model / "saved_model.pb").read_bytes()).meta_graphs
    assert list(graph.signature_def["class_names"].inputs) == ["unused"]
    rows = saved_model.signatures["class_names"](unused=tf.constant([0, 0]))["classes"].numpy()
    assert [[name.decode() for name in row] for row in rows] == [fast_run.classes] * 2


def test_saved_model_stores_each_weight_once(fast_run):
    size = sum(file.stat().st_size for file in fast_run.saved_model.rglob("*"))
    assert size < 1.15 * fast_run.litert_file.stat().st_size


def test_saved_model_stores_only_large_weights_as_variables(saved_model):
    assert min(np.prod(variable.shape) for variable in saved_model.weights) > MAX_CONSTANT_SIZE


def test_saved_model_needs_neither_xla_nor_python(fast_run):
    (graph,) = SavedModel.FromString((fast_run.saved_model / "saved_model.pb").read_bytes()).meta_graphs
    functions = graph.graph_def.library.function
    operators = {node.op for function in functions for node in function.node_def}
    assert "DepthwiseConv2dNative" in operators
    assert not [name for name in operators if "PyFunc" in name]
    assert not [function.signature.name for function in functions if function.attr["_XlaMustCompile"].b]


@pytest.mark.parametrize("filters", [3, 6])
def test_depthwise_convolution_matches_grouped_convolution(filters):
    inputs = keras.Input((9, 9, 3), name="photo")
    model = keras.Model(inputs, keras.layers.Conv2D(filters, 3, strides=2, padding="same", groups=3)(inputs))
    pixels = np.random.default_rng(0).random((2, 9, 9, 3), np.float32)
    grouped = model(pixels)
    np.testing.assert_allclose(call_with_named_inputs(model, {"photo": pixels}), grouped, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["fast", "apple", "accurate"])
def test_saved_model_matches_predict_on_apple_test_split(get_apple_run, recipe):
    run = get_apple_run(recipe)
    serve = tf.saved_model.load(run.saved_model).signatures["serving_default"]
    predictions = read_csv(run.predictions_file)
    outputs = [serve(image_bytes=tf.constant([Path(row["path"]).read_bytes()])) for row in predictions]
    for key, column, minimum in (("label", "predicted", 0.99), ("status", "status", 0.98)):
        actual = np.array([output[key].numpy()[0].decode() for output in outputs])
        assert np.mean(actual == [row[column] for row in predictions]) >= minimum
