"""A network's initial weights."""

import keras

from plantkeras.errors import InputError
from plantkeras.heads import HeadList, restore_heads
from plantkeras.models.factory import build_network, copy_backbone_weights
from plantkeras.models.loading import load_keras_model
from plantkeras.recipes import Recipe
from plantkeras.runs import Run


def initialize_network(recipe: Recipe, heads: HeadList) -> keras.Model:
    """Return a float32 network for `heads`, with random, pretrained or `recipe.init_from` weights."""
    if not recipe.init_from:
        return build_network(recipe, heads.logit_count)
    earlier_run = Run.open(recipe.init_from)
    earlier = earlier_run.recipe
    advice = f"It was trained with --recipe {earlier.name or earlier.model}, image_size={earlier.image_size}, "
    advice += f"aspect_ratio={earlier.aspect_ratio:g}, " if earlier.aspect_ratio != recipe.aspect_ratio else ""
    advice += f"views={','.join(earlier.views)}" + "".join(f", {key}={value}" for key, value in earlier.network.items())
    if earlier.model != recipe.model:
        raise InputError(f"init_from holds a {earlier.model} network, not {recipe.model}. {advice}.")
    network, source = build_network(recipe, heads.logit_count), load_keras_model(earlier_run)
    copy_backbone_weights(source, network, f"{advice}.")
    if restore_heads(earlier_run.config).logit_heads == heads.logit_heads:
        network.get_layer("logits").set_weights(source.get_layer("logits").get_weights())
    return network
