"""The frozen recipes, with their pretrained weights, against every recipe key, command and export format."""

import argparse
import re
from pathlib import Path

import pytest

from plantkeras.cli.arguments import build_parser
from plantkeras.exporters.formats import FORMATS
from plantkeras.exporters.parity import is_numerically_equal
from plantkeras.inference.predictor import Predictor
from plantkeras.recipes import Recipe, load_built_in_recipes
from plantkeras.reports.explanations import LEGENDS
from plantkeras.runs import Run
from tests.pairwise import commands
from tests.pairwise.covering import get_covered_pairs, get_required_pairs
from tests.pairwise.factors import (
    EXEMPT_RECIPES,
    EXPORT_FORMATS,
    FACTORS,
    RECIPES,
    TEMPLATES,
    get_rows,
    get_settings,
    is_valid,
)
from tests.pairwise.training import check_train

DOCS = Path(__file__).parents[2] / "docs" / "reference"
# The network of `accurate` contains that of `fast`, which the `fast_run` fixture also trains.
CORE_RUNS = [name for name in TEMPLATES if name.endswith(("-base", "-fine-tuned")) and not name.startswith("fast-")]


def test_rows_cover_every_valid_pair():
    rows = get_rows().values()
    assert all(map(is_valid, rows))
    assert set(get_covered_pairs(rows)) == get_required_pairs(FACTORS, is_valid)


def test_factors_include_every_documented_key_and_frozen_recipe():
    tables = (DOCS / "recipes.md").read_text(encoding="utf-8").partition("## Keys")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
    documented = set(re.findall(r"\w+", " ".join(cells))) | (set(Recipe.__struct_fields__) - {"name", "description"})
    for recipe in RECIPES:
        rows = [row for row in get_rows().values() if row["recipe"] == recipe]
        # mask_steps has an effect only with --masks, which test_masks.py covers.
        assert documented <= {"network", "mask_steps", *(key for row in rows for key in get_settings(row))}
    assert {*RECIPES, *EXEMPT_RECIPES} == {name for name, recipe in load_built_in_recipes().items() if recipe.frozen}


def test_factors_include_every_documented_command_and_format():
    reference = (DOCS / "commands.md").read_text(encoding="utf-8")
    (subparsers,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    documented = set(re.findall(r"^plantkeras (\w+)", reference, re.MULTILINE)) | set(subparsers.choices)
    assert documented == set(re.findall(r"\bcheck_([a-z]+)\(", Path(__file__).read_text(encoding="utf-8")))
    assert set(EXPORT_FORMATS) == set(re.search(r"--format (\S+)", reference)[1].split("|")) == {*FORMATS, "web"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in CORE_RUNS else pytest.mark.slow) for name in TEMPLATES]
)
def test_run_reflects_its_settings(get_run, name):
    row, run = get_rows()[name], get_run(name)
    check_train(run, row, get_run(f"{row['recipe']}-base"))
    commands.check_predict(run)
    commands.check_evaluate(run)


def test_default_recipe_with_default_blocks_exports_in_every_format(image_directory, tmp_path):
    commands.run_command("train", image_directory, "--set=image_size=96", "--out", tmp_path / "run")
    run = Run.open(tmp_path / "run")
    predictor, images = Predictor(run), commands.read_test_inputs(run)
    expected = list(map(predictor.predict_inputs, images))
    for format, path in ("litert", run.litert_file), ("savedmodel", run.saved_model):
        actual = map(FORMATS[format].load(path, predictor.heads), images)
        assert all(is_numerically_equal(predictor.heads, *pair) for pair in zip(expected, actual, strict=True))
    for format in EXPORT_FORMATS:
        commands.check_export(run, format, "--int8", tmp_path / format)


@pytest.mark.slow
def test_large_recipe_trains_dinov2_base(get_run, image_directory, tmp_path):
    options = ["--set=image_size=56", "--set=blocks=[1]", "--out", tmp_path / "large"]
    commands.run_command("train", image_directory, "--recipe", "large", *options)
    run = Run.open(tmp_path / "large")
    # One block of DINOv2-base has 7.1 million parameters, and two of DINOv2-small have 3.6 million.
    assert run.costs["parameters"] > get_run("accurate-base").costs["parameters"] + 3_000_000
    assert run.metrics["test"]["accuracy"] >= commands.MIN_ACCURACY
    commands.check_predict(run)
    commands.check_evaluate(run)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in TEMPLATES if not name.endswith("-base")])
def test_run_is_exported_explained_served_and_compared(get_run, name, tmp_path):
    row, run = get_rows()[name], get_run(name)
    commands.check_export(run, row["format"], row["int8"], tmp_path / "export")
    commands.check_explain(run, "gradcam", tmp_path / "explanation")
    commands.check_serve(run)
    commands.check_compare(run, get_run(f"{row['recipe']}-base"), tmp_path / "comparison")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
class TestBaseRun:
    @pytest.fixture
    def run(self, get_run, recipe):
        return get_run(f"{recipe}-base")

    @pytest.mark.parametrize("int8", FACTORS["int8"])
    @pytest.mark.parametrize("format", EXPORT_FORMATS)
    def test_export_agrees_with_the_run(self, run, format, int8, tmp_path):
        commands.check_export(run, format, int8, tmp_path / "export")

    @pytest.mark.parametrize("method", LEGENDS)
    def test_explanation_is_drawn(self, run, method, tmp_path):
        commands.check_explain(run, method, tmp_path / "explanation")

    def test_search_reproduces_the_run(self, run, recipe, image_directory, tmp_path):
        options = [f"--set={key}={value}" for key, value in get_settings(get_rows()[f"{recipe}-base"]).items()]
        commands.check_search(run, image_directory, options, tmp_path / "search")

    def test_split_and_recipe_are_read_back(self, run, tmp_path):
        commands.check_audit(run, tmp_path / "audit")
        commands.check_prepare(run, tmp_path / "records")
        commands.check_recipes(run)

    def test_test_images_are_served_and_measured(self, run):
        commands.check_serve(run)
        commands.check_measure(run)

    def test_new_images_are_suggested_and_labels_reviewed(self, run, image_directory, tmp_path):
        commands.check_suggest(run, image_directory, tmp_path / "suggested.csv")
        commands.check_review(run, tmp_path / "reviewed.csv")
