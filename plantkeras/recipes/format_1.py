"""The built-in recipes as format 1 defined them, so that a command that names one can continue a format-1 run."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from plantkeras.recipes import Recipe, load_recipe
from plantkeras.recipes.recipe import DEFAULTS
from plantkeras.runs import Run
from plantkeras.utils.files import PathLike

_FORMAT_2_DEFAULTS = {key: DEFAULTS[key] for key in ("aspect_ratio", "mask_steps")}
"""The recipe keys that format 1 lacks. Its runs behave as these defaults do, so their inputs are square."""
_M_ALEXNET = {
    "batch_size": 32,
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "network": {"stream_dropout": 0.1, "dropout": 0.3},
}
_MBCNN_NETWORK = {"dropconnect": [0.15, 0.5], "units": 1024}
_FORMAT_1_VALUES: dict[str, dict[str, Any]] = {
    "fast": {
        "description": "Frozen MobileNetV3-large: the quickest to train and to run",
        "model": "mobilenet_v3",
        "image_size": 224,
        "network": {},
    },
    "accurate": {
        "description": "Frozen DINOv2-small: the fewest errors (the default)",
        "model": "dinov2",
        "image_size": 308,
        "network": {"blocks": [3, 6, 9, 12], "skew": True},
    },
    "apple": {
        "description": "Yan's VGG16, frozen and pooled from every block",
        "image_size": 160,
        "litert": "int8",
        "network": {"blocks": [1, 2, 3, 4, 5], "root": True},
    },
    # Early runs of format 2 have the values below too.
    **{f"m-alexnet-v{version}": _M_ALEXNET for version in (1, 2, 3)},
    **{f"mbcnn-ckm{n}": {"network": {"n": n, **_MBCNN_NETWORK}} for n in (2, 3)},
    "plainnet-3": {"network": {"n": 3, "plain": True, **_MBCNN_NETWORK}},
    "field": {
        "description": "Frozen DINOv2-small that learns from lab photos to answer in the field",
        "model": "dinov2",
        "image_size": 224,
        "familiar_share": 0.999,
        "network": {"blocks": [7, 8, 9, 10, 11, 12], "deviation_only": True, "focus": 0.2},
    },
}


def load_format_1_recipe(recipe: PathLike | Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Return what `load_recipe(recipe, settings)` gave in format 1."""
    base = load_recipe(recipe)
    if isinstance(recipe, str) and recipe in _FORMAT_1_VALUES:
        base = replace(base, **_FORMAT_1_VALUES[recipe])
    return load_recipe(replace(base, aspect_ratio=base.aspect_ratio or _FORMAT_2_DEFAULTS["aspect_ratio"]), settings)


def omit_format_2_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's `values` as format 1 stored them, unless they change a key that it lacks."""
    return dict(item for item in values.items() if item not in _FORMAT_2_DEFAULTS.items())


def load_continued_recipe(recipe: PathLike | Recipe, settings: Mapping[str, Any], run: Run | None = None) -> Recipe:
    """Return `load_recipe(recipe, settings)`, or its format-1 version if `run` or the run in `init_from` needs that."""
    plan = run and run.read_plan()
    if plan and ("aspect_ratio" not in plan["recipe"] or (recipe, plan["recipe"]["model"]) == ("field", "dinov2")):
        return load_format_1_recipe(recipe, settings)
    if plan and (recipe, plan["recipe"].get("litert")) == ("apple", "int8"):  # Its former precision.
        settings = {"litert": "int8", **settings}
    current = load_recipe(recipe, settings)
    if plan and _adds_argument(current, plan["recipe"]["network"], "batch_norm", "balanced_start"):
        return load_format_1_recipe(recipe, settings)
    if not current.init_from:
        return current
    earlier = Run.open(current.init_from).recipe
    # `apple` and `m-alexnet-*` have the same model in both formats, but these arguments change its weights.
    if earlier.model != current.model or _adds_argument(current, earlier.network, "every_convolution", "batch_norm"):
        former = load_format_1_recipe(recipe, settings)
        return former if former.model == earlier.model else current
    return current


def _adds_argument(recipe: Recipe, stored_network: Mapping[str, Any], *keys: str) -> bool:
    """Return whether `recipe` enables one of the builder arguments `keys` that `stored_network` lacks."""
    return any(recipe.network.get(key) and key not in stored_network for key in keys)
