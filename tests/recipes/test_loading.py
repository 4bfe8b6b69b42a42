import numpy as np
import pytest

import plantkeras
from plantkeras.errors import InputError
from plantkeras.recipes import load_recipe, parse_setting


def test_settings_override_built_in_recipe():
    recipe = load_recipe("apple", {"epochs": "3", "seed": np.int64(7), "blocks": [5], "network.width": 0.5})
    assert (recipe.name, recipe.epochs, recipe.seed) == ("apple", 3, 7)
    assert recipe.network == {"blocks": [5], "every_convolution": True, "root": True, "width": 0.5}
    assert load_recipe("apple").network["blocks"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("text", ["colour,grey", "colour, grey", '["colour", "grey"]'])
def test_views_accepts_comma_list_and_toml_array(text):
    assert load_recipe("fast", {"views": parse_setting(text)}).views == ("colour", "grey")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, 'Did you mean "epochs"'),
        ({"epochs": 0}, "epochs=0 .*`int` >= 1"),
        ({"learning_rate": 3}, "learning_rate=3 .*<= 1"),
        ({"learning_rate": float("nan")}, "learning_rate=nan .*> 0"),
        ({"views": "infrared"}, "colour, grey, segmented"),
        ({"views": "colour,gray"}, 'Did you mean "grey"'),
        ({"views": "none"}, "length >= 1"),
        ({"litert": "int4"}, "float32, int8, int8-weights"),
        ({"optimizer": "adma"}, 'Did you mean "adam"'),
        ({"frozen": "perhaps"}, "frozen='perhaps'"),
        ({"val_share": 0.5, "test_share": 0.5}, "no images to train on"),
    ],
)
def test_invalid_setting_error_names_valid_values(settings, message):
    with pytest.raises(InputError, match=message):
        load_recipe("fast", settings)


def test_unknown_recipe_error_suggests_closest_name():
    with pytest.raises(InputError, match='Did you mean "accurate"'):
        load_recipe("acurate")


def test_recipe_file_accepts_bom_and_crlf(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b'\xef\xbb\xbfmodel = "alexnet"\r\nepochs = 2\r\n')
    recipe = load_recipe(path)
    assert (recipe.name, recipe.model, recipe.epochs) == ("mine", "alexnet", 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"model = alexnet", "line 1"), (b"epochs = 2", "`model`"), ("model = 'a'".encode("utf-16"), "UTF-8")],
)
def test_invalid_recipe_file_error_names_cause(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "bad.toml")


def test_recipes_module_is_callable():
    assert plantkeras.recipes()["fast"] == plantkeras.recipes("fast") == load_recipe("fast")
