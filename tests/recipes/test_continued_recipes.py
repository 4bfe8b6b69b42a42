"""Work that continues from an earlier run keeps that run's version of a built-in recipe."""

import pytest

from plantkeras.errors import InputError
from plantkeras.recipes import load_recipe, parse_recipe, read_recipe_text
from plantkeras.recipes.loading import load_continued_recipe
from plantkeras.runs import Run
from plantkeras.utils.files import write_json

FORMER_ACCURATE = {
    "name": "accurate",
    "model": "dinov2",
    "network": {"blocks": [3, 6, 9, 12], "skew": False},
    "image_size": 308,
    "frozen": True,
    "penalty": 0.5,
}
PLAN = {"recipe": FORMER_ACCURATE, "data": "hash"}


def write_finished_run(directory, recipe):
    write_json(Run(directory).config_file, {"format": 1, "recipe": recipe})
    Run(directory).litert_file.touch()
    return directory


@pytest.mark.parametrize("settings", [{}, {"skew": False, "penalty": 0.5}])
def test_built_in_name_denotes_stored_recipe(settings):
    recipe = load_continued_recipe("accurate", settings, PLAN)
    assert recipe == parse_recipe(FORMER_ACCURATE)
    assert recipe.aspect_ratio == 1


def test_settings_override_stored_recipe():
    assert load_continued_recipe("accurate", {"penalty": 2}, PLAN).penalty == 2
    with pytest.raises(InputError, match="penalti"):
        load_continued_recipe("accurate", {"penalti": 2}, PLAN)


def test_other_recipes_and_new_runs_ignore_stored_recipe(tmp_path):
    (tmp_path / "accurate.toml").write_text(read_recipe_text("accurate"), encoding="utf-8")
    for recipe in "fast", tmp_path / "accurate.toml", load_recipe("accurate"):
        assert load_continued_recipe(recipe, {}, PLAN) == load_recipe(recipe)
    assert load_continued_recipe("accurate", {}) == load_recipe("accurate")


def test_init_from_takes_only_the_network_of_a_recipe_with_the_same_name(tmp_path):
    settings = {"init_from": write_finished_run(tmp_path, FORMER_ACCURATE)}
    recipe = load_continued_recipe("accurate", settings)
    assert (recipe.model, recipe.network, recipe.image_size) == ("dinov2", FORMER_ACCURATE["network"], 308)
    assert recipe.penalty == load_recipe("accurate").penalty
    assert load_continued_recipe("fast", settings) == load_recipe("fast", settings)


def test_init_from_takes_network_that_lacks_a_later_argument(tmp_path):
    earlier = {"name": "m-alexnet-v1", "model": "m_alexnet", "network": {"dropout": 0.3}}
    recipe = load_continued_recipe("m-alexnet-v1", {"init_from": write_finished_run(tmp_path, earlier)})
    assert recipe.network == {"dropout": 0.3}


def test_init_from_keeps_current_recipe_with_same_arguments(tmp_path):
    earlier = {"name": "apple", "model": "vgg16_gap", "network": load_recipe("apple").network, "image_size": 32}
    settings = {"init_from": write_finished_run(tmp_path, earlier)}
    assert load_continued_recipe("apple", settings) == load_recipe("apple", settings)
