"""A recipe's optimizer and learning-rate schedule."""

import math
from collections.abc import Iterator

import keras
from keras.optimizers.schedules import LearningRateSchedule

from plantkeras.compat import disable_gradient_aggregation, fuse_adam_update
from plantkeras.recipes import Recipe

MIN_LOSS_SCALE = 2.0**-14


def create_optimizer(recipe: Recipe, precision: str, schedule: LearningRateSchedule | None = None) -> keras.Optimizer:
    """Return an optimizer for gradients that are already summed over the replicas, with loss scaling for float16."""
    shared = {"learning_rate": schedule or recipe.learning_rate, "global_clipnorm": recipe.clip_norm or None}
    if recipe.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(momentum=recipe.momentum, **shared)
    else:
        optimizer = keras.optimizers.Adam(beta_1=recipe.momentum, **shared)
        if keras.backend.backend() == "tensorflow":
            fuse_adam_update(optimizer)
    # Keras would sum after clipping each replica's gradients, so the result would depend on the replica count.
    disable_gradient_aggregation(optimizer)
    return keras.optimizers.LossScaleOptimizer(optimizer) if precision == "mixed_float16" else optimizer


def repeat_until_applied(optimizer: keras.Optimizer) -> Iterator[None]:
    """Yield once for each attempt at a step. Loss scaling skips an attempt that overflows, and halves its scale.

    Raises:
        FloatingPointError: If the gradients are not finite at any scale down to `MIN_LOSS_SCALE`.
    """
    iteration_count = int(optimizer.iterations.numpy())
    yield
    while int(optimizer.iterations.numpy()) == iteration_count:
        if optimizer.dynamic_scale.numpy() < MIN_LOSS_SCALE:
            raise FloatingPointError(f"the gradients are not finite at a loss scale of {MIN_LOSS_SCALE:g}")
        yield


def list_optimizer_variables(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Return the variables with those of loss scaling last, so that the rest align at any precision."""
    inner = getattr(optimizer, "inner_optimizer", optimizer).variables
    return [*inner, *optimizer.variables[: -len(inner)]]


def compute_learning_rate(recipe: Recipe, step: int, steps_per_epoch: int) -> float:
    """Return the rate at `step`, which counts from 0 over all epochs."""
    step_count = recipe.epochs * steps_per_epoch
    warmup_steps = min(recipe.warmup_epochs * steps_per_epoch, step_count / 2)
    if step < warmup_steps:
        return recipe.learning_rate * min(1, (step + 1) / warmup_steps)
    match recipe.schedule:
        case "constant":
            return recipe.learning_rate
        case "step":
            return recipe.learning_rate * recipe.decay_rate ** (step // recipe.decay_steps)
        case "cosine":
            angle = math.pi * (step - warmup_steps) / (step_count - warmup_steps)
            return recipe.learning_rate * (1 + math.cos(angle)) / 2
