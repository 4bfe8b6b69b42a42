import pytest

from plantkeras.recipes import load_recipe
from plantkeras.recipes.format_1 import load_continued_recipe
from plantkeras.runs import Run
from plantkeras.training.dataset import build_plan
from plantkeras.utils.files import write_json

STORED = {
    "name": "accurate",
    "description": "Frozen DINOv2-small: the fewest errors (the default)",
    "model": "dinov2",
    "network": {"blocks": [3, 6, 9, 12], "skew": False},
    "image_size": 308,
    "pretrained": True,
    "frozen": True,
    "litert": "int8-weights",
    "epochs": 10,
    "learning_rate": 2e-5,
    "schedule": "cosine",
    "warmup_epochs": 1,
    "augment": ["flips"],
}


def test_unfinished_format_1_run_resumes_under_its_recipe_name(tmp_path):
    run = Run(tmp_path)
    run.write_plan({"recipe": STORED, "data": "hash"})
    recipe = load_continued_recipe("accurate", {"skew": False}, run)
    run.check_plan(build_plan(recipe, "hash"))
    assert recipe.aspect_ratio == 1


@pytest.mark.parametrize(("name", "model"), [("accurate", "dinov2"), ("fast", "mobilenet_v3_wide")])
def test_init_from_format_1_run_uses_its_network_only_under_the_same_recipe(tmp_path, name, model):
    run = Run(tmp_path)
    write_json(run.config_file, {"format": 1, "recipe": STORED})
    run.litert_file.touch()
    assert load_continued_recipe(name, {"init_from": tmp_path}).model == model


@pytest.mark.parametrize("format_2_values", [{}, {"aspect_ratio": 1.0}])
def test_unfinished_field_run_resumes_with_its_dinov2_network(tmp_path, format_2_values):
    stored = STORED | format_2_values | {"name": "field", "image_size": 224, "augment": ["foliage"], "copies": 2}
    stored |= {"penalty": 0.2, "max_error": 0.1, "familiar_share": 0.999}
    stored["description"] = "Frozen DINOv2-small that learns from lab photos to answer in the field"
    stored["network"] = {"blocks": [7, 8, 9, 10, 11, 12], "deviation_only": False, "focus": 0.2}
    run = Run(tmp_path)
    run.write_plan({"recipe": stored, "data": "hash"})
    run.check_plan(build_plan(load_continued_recipe("field", {"deviation_only": False}, run), "hash"))


def test_unfinished_apple_run_resumes_at_its_precision(tmp_path):
    run = Run(tmp_path)
    run.write_plan(build_plan(load_recipe("apple", {"litert": "int8"}), "hash"))
    assert build_plan(load_continued_recipe("apple", {}, run), "hash") == run.read_plan()


def test_new_run_uses_current_recipe(tmp_path):
    assert load_continued_recipe("accurate", {}, Run(tmp_path)) == load_recipe("accurate")


M_ALEXNET = {"batch_size": 32, "optimizer": "sgd", "learning_rate": 0.01}


@pytest.mark.parametrize(
    ("name", "values", "network"),
    [
        ("m-alexnet-v2", M_ALEXNET, {"stream_dropout": 0.1, "dropout": 0.3}),
        ("mbcnn-ckm2", {}, {"n": 2, "dropconnect": [0.15, 0.5], "units": 1024}),
        ("plainnet-3", {}, {"n": 3, "plain": True, "dropconnect": [0.15, 0.5], "units": 1024}),
    ],
)
def test_run_with_former_paper_defaults_resumes_under_its_recipe_name(tmp_path, name, values, network):
    run, stored = Run(tmp_path), build_plan(load_recipe(name, values), "hash")
    stored["recipe"]["network"] = network
    run.write_plan(stored)
    assert build_plan(load_continued_recipe(name, {}, run), "hash") == stored


def test_init_from_m_alexnet_without_batch_norm_uses_its_network(tmp_path):
    run = Run(tmp_path)
    write_json(run.config_file, {"format": 2, "recipe": {"model": "m_alexnet", "network": {"dropout": 0.3}}})
    run.litert_file.touch()
    assert "batch_norm" not in load_continued_recipe("m-alexnet-v1", {"init_from": tmp_path}).network
