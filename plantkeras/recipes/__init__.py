"""Training configuration: the typed `Recipe`, and a TOML file for each built-in recipe."""

import sys
from types import ModuleType

from plantkeras.recipes.loading import (
    DEFAULT_RECIPE,
    load_built_in_recipes,
    load_recipe,
    parse_recipe,
    parse_setting,
    read_recipe_text,
)
from plantkeras.recipes.recipe import Recipe
from plantkeras.utils.files import PathLike

__all__ = [
    "DEFAULT_RECIPE",
    "Recipe",
    "load_built_in_recipes",
    "load_recipe",
    "parse_recipe",
    "parse_setting",
    "read_recipe_text",
]


class _CallableModule(ModuleType):
    """Makes `plantkeras.recipes(...)`, the function for the `recipes` command, callable despite the package's name."""

    def __call__(self, name: PathLike | None = None) -> Recipe | dict[str, Recipe]:
        """Return the recipe with this `name` or path, or every built-in recipe by name if `name` is None."""
        return load_built_in_recipes() if name is None else load_recipe(name)


sys.modules[__name__].__class__ = _CallableModule
