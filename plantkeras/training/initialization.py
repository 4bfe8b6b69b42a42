"""A network's initial weights."""

import keras

from plantkeras.errors import InputError
from plantkeras.models.factory import build_network, copy_backbone_weights
from plantkeras.models.loading import load_keras_model
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.tasks import Task, restore_task


def initialize_network(recipe: Recipe, task: Task) -> keras.Model:
    """Return a float32 network for `task`, with random, pretrained or `recipe.init_from` weights."""
    if not recipe.init_from:
        return build_network(recipe, task.logit_count)
    earlier_run = Run.open(recipe.init_from)
    earlier = earlier_run.recipe
    advice = f"It was trained with --recipe {earlier.name or earlier.model}, image_size={earlier.image_size}, "
    advice += f"aspect_ratio={earlier.aspect_ratio:g}, " if earlier.aspect_ratio != recipe.aspect_ratio else ""
    advice += f"views={','.join(earlier.views)}" + "".join(f", {key}={value}" for key, value in earlier.network.items())
    if earlier.model != recipe.model:
        raise InputError(f"init_from holds a {earlier.model} network, not {recipe.model}. {advice}.")
    network, source = build_network(recipe, task.logit_count), load_keras_model(earlier_run)
    copy_backbone_weights(source, network, f"{advice}.")
    if restore_task(earlier_run.config) == task:
        network.get_layer("logits").set_weights(source.get_layer("logits").get_weights())
    return network
