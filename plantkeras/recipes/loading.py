"""Loads a built-in recipe or a TOML file, applies the user's overrides and validates the result."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.recipes.recipe import VIEWS, Recipe
from plantkeras.runs import Run
from plantkeras.utils.files import PathLike

DEFAULT_RECIPE = "accurate"

_BUILT_IN_PATHS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(Recipe)}
_MAX_BYTES = 2**20


def load_built_in_recipes() -> dict[str, Recipe]:
    """Return every built-in recipe, by name."""
    return {name: load_recipe(name) for name in _BUILT_IN_PATHS}


def read_recipe_text(recipe: PathLike) -> str:
    """Return the TOML text of `recipe`, which is a built-in name or a file path."""
    path = _BUILT_IN_PATHS.get(str(recipe)) or Path(recipe).expanduser()
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"the recipe file {path} does not exist. `plantkeras recipes` lists the built-in ones.")
        raise make_unknown_name_error("recipe", str(recipe), _BUILT_IN_PATHS)
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, the limit for a recipe. Give a TOML file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it again as UTF-8.") from None


def load_recipe(recipe: PathLike | Recipe, settings: Mapping[str, Any] | None = None) -> Recipe:
    """Load a recipe and override its keys.

    Args:
        recipe: A built-in name, the path of a TOML file, or a `Recipe`.
        settings: Overrides by key. A model builder's argument is `network.NAME`, or NAME if the recipe sets it.

    Raises:
        InputError: If the recipe or a key is unknown, or a value is invalid.
    """
    if isinstance(recipe, Recipe):
        values = msgspec.to_builtins(recipe)
    else:
        try:
            values = {"name": Path(recipe).stem} | tomllib.loads(read_recipe_text(recipe))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{recipe} is not valid TOML: {error}.") from None
    network = dict(parse_recipe(values).network)
    for key, value in (settings or {}).items():
        if key == "network" and isinstance(value, Mapping):
            network |= value
        elif key.startswith("network.") or key in network:
            network[key.removeprefix("network.")] = value
        elif key in _FIELD_TYPES:
            values[key] = value
        else:
            raise make_unknown_name_error("recipe key", key, [*_FIELD_TYPES, *network])
    return parse_recipe(values | {"network": network})


def load_continued_recipe(
    recipe: PathLike | Recipe, settings: Mapping[str, Any], plan: Mapping[str, Any] | None = None
) -> Recipe:
    """Return `load_recipe(recipe, settings)`, for work that continues from a run of any release.

    A built-in recipe may have changed since, so its name denotes the recipe of that name in `plan`, the plan of the
    interrupted work. With `init_from`, it has the earlier run's network if its own is a different or extended one.
    """
    name = recipe if isinstance(recipe, str) and recipe in _BUILT_IN_PATHS else None
    if name and plan and name == plan["recipe"].get("name"):
        return load_recipe(parse_recipe(plan["recipe"]), settings)
    current = load_recipe(recipe, settings)
    if not current.init_from or (earlier := Run.open(current.init_from).recipe).name != name:
        return current
    if current.model == earlier.model and load_recipe(recipe).network.keys() <= earlier.network.keys():
        return current
    architecture = {"model": earlier.model, "network": earlier.network, "image_size": earlier.image_size}
    return load_recipe(msgspec.structs.replace(load_recipe(recipe), **architecture), settings)


def parse_setting(text: str) -> Any:
    """Parse the command-line value `text` as TOML, or return it unchanged if it is not valid TOML."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def parse_recipe(values: Mapping[str, Any]) -> Recipe:
    """Return the `Recipe` with `values` by key. Raise `InputError` for an unknown key or an invalid value."""
    fields = {key: _convert_value(key, value) for key, value in values.items()}
    if "model" not in fields:
        raise InputError("the recipe lacks the required key `model`.")
    recipe = Recipe(**fields)
    if recipe.val_share + recipe.test_share >= 1:
        raise InputError("val_share and test_share leave no images to train on. Make their sum less than 1.")
    if 0 < recipe.aspect_ratio < 1:
        advice = "Give the long side over the short side, or 0 to take it from the data."
        raise InputError(f"aspect_ratio={recipe.aspect_ratio:g} is below 1. {advice}")
    if "foliage" in recipe.augment and "segmented" in recipe.views:
        raise InputError("augment=foliage adds a background, which the segmented view lacks. Use views=colour.")
    return recipe


def _convert_value(key: str, value: Any) -> Any:
    """Validate `value` as the field `key`. Accept paths, NumPy values, and lists as `a,b`, `[a,b]` or `none`."""
    if key not in _FIELD_TYPES:
        raise make_unknown_name_error("recipe key", key, _FIELD_TYPES)
    if key == "init_from" and value:
        return str(Path(value if isinstance(value, os.PathLike) else str(value)).expanduser().absolute())
    if key in ("views", "augment") and isinstance(value, str):
        value = [name for name in map(str.strip, value.strip("[]").split(",")) if name not in ("", "none")]
    if key == "views" and isinstance(value, list | tuple) and (unknown := [v for v in value if v not in VIEWS]):
        raise make_unknown_name_error("view", str(unknown[0]), VIEWS)
    try:
        return msgspec.convert(value.tolist() if hasattr(value, "tolist") else value, _FIELD_TYPES[key], strict=False)
    except msgspec.ValidationError as error:
        if isinstance(field_type := msgspec.inspect.type_info(_FIELD_TYPES[key]), msgspec.inspect.LiteralType):
            raise make_unknown_name_error(key, str(value), map(str, field_type.values)) from None
        raise InputError(f"{key}={value!r} is not allowed. {error}.") from None
