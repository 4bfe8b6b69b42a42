import pytest

from plantkeras.cli.arguments import build_parser
from plantkeras.recipes import load_recipe, parse_setting
from reproduce.studies import SCALES, STUDIES


@pytest.fixture(params=[(name, scale) for name in STUDIES for scale in SCALES], ids="-".join)
def study(request):
    name, scale = request.param
    return STUDIES[name](scale)


def load_experiment_recipe(experiment):
    return load_recipe(experiment.recipe, experiment.settings)


def test_train_arguments_reproduce_experiment_recipe(study):
    for experiment in study.experiments:
        options = build_parser().parse_args(["train", "images", *experiment.train_arguments])
        recipe = load_recipe(options.recipe, {key: parse_setting(value) for key, value in options.set})
        assert recipe == load_experiment_recipe(experiment)


def test_experiments_are_distinct(study):
    configurations = [
        (load_experiment_recipe(each), each.per_image_split, each.is_pretrained) for each in study.experiments
    ]
    assert all(configurations.count(configuration) == 1 for configuration in configurations)


def test_claims_name_existing_experiments(study):
    assert {name for claim in study.claims for name in claim} <= {experiment.name for experiment in study.experiments}
