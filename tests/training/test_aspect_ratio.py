"""Landscape models, from the choice of the aspect ratio to the exports."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import plantkeras
from plantkeras.errors import InputError
from plantkeras.images.codec import decode_image, resize_image
from plantkeras.models.loading import load_keras_model
from plantkeras.recipes import Recipe, load_recipe
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions
from plantkeras.sources.synthetic import LABELS, draw_leaf
from plantkeras.training.aspect_ratio import choose_aspect_ratio, resolve_aspect_ratio
from plantkeras.training.dataset import read_dataset
from plantkeras.training.input_pipeline.augmentation import AUGMENTATIONS, Augmenter
from plantkeras.utils.files import read_json, write_json

SETTINGS = {"image_size": 64, "pretrained": False, "network": {"width": 1 / 16, "blocks": [1, 3]}}


def draw_landscape_leaf(seed):
    return resize_image(draw_leaf(LABELS[seed % 2], np.random.default_rng(seed), 128), 60, 124)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Class directories in which half of the images are portrait."""
    directory = tmp_path_factory.mktemp("landscape")
    for seed in range(24):
        (directory / LABELS[seed % 2]).mkdir(exist_ok=True)
        pixels = np.rot90(draw_landscape_leaf(seed), seed // 12)
        Image.fromarray(pixels).save(directory / LABELS[seed % 2] / f"{seed}.png")
    return directory


@pytest.fixture(scope="module")
def dataset(source):
    return read_dataset(source, SourceOptions(), load_recipe("apple"))


@pytest.fixture(scope="module")
def run(source, tmp_path_factory):
    return plantkeras.train(source, "apple", out=tmp_path_factory.mktemp("runs") / "run", **SETTINGS)


@pytest.fixture
def image_paths(tmp_path):
    """A landscape image, and the portrait image that a counterclockwise rotation turns into it."""
    paths = [tmp_path / "landscape.png", tmp_path / "portrait.png"]
    for quarters, path in enumerate(paths):
        Image.fromarray(np.rot90(draw_landscape_leaf(101), -quarters)).save(path)
    return paths


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(100, 110)], 1),
        ([(300, 400), (400, 300)], 4 / 3),
        ([(1365, 2048)], 3 / 2),
        ([(256, 512)] * 9 + [(100, 100), (10, 900)], 2),
        ([(10, 900)], 3),
        ([(100, 100), (100, 150), (100, 200), (100, 300)], 1),
    ],
)
def test_chosen_aspect_ratio_is_nearest_to_median_unless_mixed(sizes, expected):
    assert choose_aspect_ratio(sizes, max_ratio=4) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 2), ({"aspect_ratio": 3}, 3), ({"image_size": 40}, 1.5), ({"image_size": 32}, 1), ({"model": "vgg16"}, 1)],
)
def test_resolved_aspect_ratio_suits_data_and_builder(dataset, tmp_path, settings, expected):
    assert resolve_aspect_ratio(load_recipe("apple", settings), dataset, Run(tmp_path)).aspect_ratio == expected


@pytest.mark.parametrize("aspect_ratio", [0.5, -1, 5])
def test_recipe_rejects_aspect_ratio_out_of_range(aspect_ratio):
    with pytest.raises(InputError, match=f"aspect_ratio={aspect_ratio}"):
        load_recipe("fast", {"aspect_ratio": aspect_ratio})


def test_run_stores_resolved_aspect_ratio_and_resumes(run, source):
    assert (run.recipe.aspect_ratio, plantkeras.load(run).preprocessor.shape) == (2, (48, 96))
    assert plantkeras.train(source, "apple", out=run, resume=True, **SETTINGS) == run


def test_format_1_run_stays_square_in_resume_and_init_from(run, source, dataset, tmp_path):
    earlier = Run(shutil.copytree(run, tmp_path / "earlier"))
    config = read_json(earlier.config_file)
    del config["recipe"]["aspect_ratio"]
    config["recipe"]["litert"] = "int8"  # As in format 1.
    write_json(earlier.config_file, config | {"format": 1})
    assert resolve_aspect_ratio(load_recipe("apple"), dataset, earlier).aspect_ratio == 1
    recipe = load_recipe("apple", {"init_from": earlier})
    assert resolve_aspect_ratio(recipe, dataset, Run(tmp_path / "new")).aspect_ratio == 1
    with pytest.raises(InputError, match=r"began with .*aspect_ratio=1\.0\. Resume"):
        plantkeras.train(source, "apple", out=earlier, resume=True, aspect_ratio=2, **SETTINGS)


def test_portrait_image_has_same_prediction_in_every_runtime(run, image_paths, monkeypatch, capsys):
    landscape, portrait = run.predict(image_paths)
    assert portrait.probabilities == landscape.probabilities
    signature = tf.saved_model.load(run.saved_model).signatures["serving_default"]
    first, second = signature(image_bytes=tf.constant([path.read_bytes() for path in image_paths]))["probabilities"]
    np.testing.assert_allclose(first, second, atol=1e-5)

    monkeypatch.setattr(sys, "argv", ["with_litert.py", str(run.litert_file), *map(str, image_paths)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "with_litert.py"))
    expected = f"{landscape.label} {landscape.confidence:.3f} {landscape.status}"
    assert capsys.readouterr().out.splitlines() == [expected, expected]


@pytest.mark.parametrize("method", ["gradcam", "guided"])
def test_saliency_map_is_drawn_on_upright_image(run, image_paths, method, tmp_path):
    results = plantkeras.explain(run, image_paths, method=method, out=tmp_path / "out")
    landscape, portrait = (decode_image(each.file.read_bytes()).astype(int) for each in results.photos)
    assert abs(np.rot90(portrait) - landscape).mean() < 0.1
    assert abs(np.rot90(portrait, -1) - landscape).mean() > 2


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"frozen": True}, {"frozen": False, "epochs": 1, "batch_size": 4}], ids=str)
def test_landscape_transformer_trains_reloads_and_exports(source, image_paths, tmp_path, settings):
    settings = settings | {"network.blocks": [1, 2], "aspect_ratio": 0, "image_size": 56, "copies": 0}
    recipe = Recipe(model="dinov2", pretrained=True, network={"focus": 0.2})
    run = plantkeras.train(source, recipe, out=tmp_path / "run", **settings)
    inputs = plantkeras.load(run).preprocessor(image_paths[1].read_bytes()).inputs["photo"]
    assert inputs.shape == (42, 84, 3)
    probabilities = load_keras_model(run)(np.float32([inputs]))["probabilities"][0]
    np.testing.assert_allclose(probabilities, list(run.predict(image_paths)[1].probabilities.values()), atol=2e-3)
    assert not plantkeras.explain(run, image_paths).failed
    assert plantkeras.export(run, format="onnx", out=tmp_path / "model.onnx").agreement.rates["labels"] == 1


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_augmentation_keeps_landscape_shape(name):
    leaves = list(map(draw_landscape_leaf, range(4)))
    augment = Augmenter([name], lambda: leaves)
    results = [augment(leaves[:1], np.random.default_rng(seed))[0] for seed in range(12)]
    assert {result.shape for result in results} == {leaves[0].shape}
    assert len({result.tobytes() for result in results}) >= 4
