import pytest

from plantkeras import models
from plantkeras.recipes import load_recipe, read_recipe_text
from plantkeras.training.input_pipeline.augmentation import AUGMENTATIONS

TWO_STREAMS = [f"m-{family}-v{version}" for family in ("alexnet", "googlenet") for version in (1, 2, 3)]
BASELINES = ["alexnet", "googlenet", "vgg16", "resnet34", "alexnet-inception"]
NAMES = ["apple-paper", "mbcnn-ckm2", "mbcnn-ckm3", "plainnet-3", *TWO_STREAMS, *BASELINES]


@pytest.mark.parametrize("name", NAMES)
def test_paper_recipe_starts_with_its_command_and_builds(name):
    recipe = load_recipe(name)
    assert read_recipe_text(name).startswith(f"# plantkeras train SOURCE --recipe {name}\n")
    assert set(recipe.augment) <= AUGMENTATIONS.keys()
    arguments = {**models.REGISTRY[recipe.model].tiny, **recipe.network, "views": recipe.views}
    assert len(models.create_model(recipe.model, 3, **arguments).inputs) == 1 + ("segmented" in recipe.views)


@pytest.mark.parametrize("family", ["alexnet", "googlenet"])
def test_multi_stream_versions_differ_only_in_views(family):
    versions = [load_recipe(f"m-{family}-v{version}") for version in (1, 2, 3)]
    assert [recipe.views for recipe in versions] == [("colour", "grey"), ("colour", "segmented"), ("grey", "segmented")]
    assert len({repr(load_recipe(r, {"name": "", "description": "", "views": "colour"})) for r in versions}) == 1


def test_plainnet_differs_from_ckm3_only_in_plain_flag():
    unnamed = {"name": "", "description": ""}
    assert load_recipe("plainnet-3", unnamed) == load_recipe("mbcnn-ckm3", unnamed | {"network.plain": True})
