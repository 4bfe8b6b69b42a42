"""The factors of the pairwise test, and its training runs. A level is a string of `--set` assignments."""

import functools

from plantkeras.recipes import load_recipe
from tests.pairwise.covering import generate_rows

SEED = 0
# Prefixes of the pretrained backbones. `network=variant` also changes their pooling.
BASE_NETWORKS = {"accurate": "blocks=[1,2]", "fast": "", "apple": "blocks=[1,2]", "field": "blocks=[1,2]"}
VARIANT_NETWORKS = {
    "accurate": "network.blocks=[1] network.skew=false",
    "fast": "",  # mobilenet_v3_wide has no arguments.
    "apple": "network.blocks=[1] network.root=false network.every_convolution=false",
    "field": "network.blocks=[1] network.focus=0",
}
RECIPES = list(BASE_NETWORKS)
EXEMPT_RECIPES = ["large"]
"""`large` is `accurate` with other sizes and `network.variant`, whose weights are 346 MB. It has one slow test."""


def build_levels(key, *values):
    return {key: [f"{key}={value}" for value in values]}


END_TO_END_FACTORS = {
    **build_levels("epochs", 1, 3),
    **build_levels("batch_size", 7, 16),
    **build_levels("patience", 0, 1),
    **build_levels("optimizer", "adam", "sgd"),
    **build_levels("learning_rate", 2e-5, 1e-4),
    **build_levels("momentum", 0, 0.9),
    **build_levels("weight_decay", 0, 1e-4),
    **build_levels("warmup_epochs", 0, 0.5),
    **build_levels("clip_norm", 0, 1),
    **build_levels("precision", "float32", "mixed_bfloat16", "mixed_float16"),
    "schedule": ["schedule=constant", "schedule=cosine", "schedule=step decay_steps=1 decay_rate=0.9"],
}
FROZEN_FACTORS = build_levels("penalty", 0, 0.2)
FACTORS = {
    "recipe": RECIPES,
    "source": ["directory", "records"],
    "format": ["savedmodel", "litert", "onnx"],
    "int8": ["", "--int8"],
    "weights": ["pretrained=true", "pretrained=true init_from=BASE_RUN", "pretrained=false init_from=BASE_RUN"],
    "augment": ["augment=none copies=0", "augment=flips,lin copies=1", "augment=foliage copies=1"],
    **build_levels("network", "base", "variant"),
    **build_levels("image_size", 56, 70),
    **build_levels("aspect_ratio", 0, 1.5),
    **build_levels("views", "colour", "grey", "segmented"),
    **build_levels("frozen", "true", "false"),
    **build_levels("balance", "true", "false"),
    **build_levels("seed", 0, 1),
    **build_levels("val_share", 0.1, 0.2),
    **build_levels("test_share", 0.2, 0.3),
    **build_levels("max_error", 0.01, 0.2),
    **build_levels("familiar_share", 0.975, 0.6),
    **build_levels("litert", "float32", "int8-weights", "int8"),
    **build_levels("tensorboard", "false", "true"),
    **FROZEN_FACTORS,
    **END_TO_END_FACTORS,
}
EXPORT_FORMATS = [*FACTORS["format"], "web"]
"""`web` contains the file of `onnx`, so it is not a level. Every base run is exported in each of these."""


def is_valid(row):
    """Whether a row, which may be partial, is a documented combination in which every factor has an effect."""
    needs_frozen = row.get("frozen") == "frozen=true" or bool(row.keys() & FROZEN_FACTORS.keys())
    needs_end_to_end = row.get("frozen") == "frozen=false" or bool(row.keys() & END_TO_END_FACTORS.keys())
    # DINOv2's position embeddings depend on image_size and aspect_ratio.
    has_other_shapes = row.get("network") == "network=variant" or (
        row.get("recipe") in ("accurate", "field") and bool({"image_size=70", "aspect_ratio=1.5"} & set(row.values()))
    )
    return not (
        (needs_frozen and needs_end_to_end)
        or ("init_from" in row.get("weights", "") and has_other_shapes)
        or ("foliage" in row.get("augment", "") and row.get("views") == "views=segmented")
    )


def build_templates(recipe):
    """Return the fixed levels of each run of `recipe`. The first two runs are the core."""
    frozen, end_to_end = ({"recipe": recipe, "frozen": f"frozen={value}"} for value in ("true", "false"))
    core = {
        "network": "network=base",
        "image_size": "image_size=56",
        "aspect_ratio": "aspect_ratio=0",
        "views": "views=colour",
    }
    init_from = f"pretrained={'false' if recipe == 'apple' else 'true'} init_from=BASE_RUN"
    return {
        "base": frozen | core | {"weights": "pretrained=true", "litert": f"litert={load_recipe(recipe).litert}"},
        "fine-tuned": end_to_end | {"weights": init_from, "precision": "precision=float32"},
        "frozen": frozen,
        "bfloat16": end_to_end | {"precision": "precision=mixed_bfloat16"},
        "float16": end_to_end | {"precision": "precision=mixed_float16"},
    }


# The lower bound is 20 runs: 4 recipes × 2 penalties when frozen, and 4 recipes × 3 precisions when not.
TEMPLATES = {f"{recipe}-{name}": row for recipe in RECIPES for name, row in build_templates(recipe).items()}
# A CPU emulates float16, which is slow for VGG16's convolutions.
TEMPLATES["apple-float16"] |= {"epochs": "epochs=1", "image_size": "image_size=56"}
# The constraints of `is_valid` require a few more.
TEMPLATES |= {
    f"{recipe}-extra": {"recipe": recipe, "frozen": f"frozen={frozen}"}
    for recipe, frozen in (("apple", "true"), ("field", "true"), ("accurate", "false"))
}


@functools.cache
def get_rows():
    """Return the covering array, by run name."""
    return dict(zip(TEMPLATES, generate_rows(FACTORS, TEMPLATES.values(), is_valid, SEED), strict=True))


def get_settings(row):
    """Return the recipe keys that a row sets, with their values as typed on the command line."""
    settings = [level for level in row.values() if "=" in level and not level.startswith("network=")]
    networks = BASE_NETWORKS if row["network"] == "network=base" else VARIANT_NETWORKS
    settings += [f"model={load_recipe(row['recipe']).model}", networks[row["recipe"]]]
    return dict(assignment.split("=") for assignment in " ".join(settings).split())
