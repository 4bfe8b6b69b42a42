"""Time the plantkeras training step against float32 `model.fit` on the same network, and time the augmentation."""

import argparse
import timeit
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from plantkeras.heads import restore_heads
from plantkeras.images.preprocessing import IMAGE_INPUT
from plantkeras.models.factory import build_network
from plantkeras.recipes import Recipe, load_recipe
from plantkeras.training.distributed.strategy import get_distributed_context
from plantkeras.training.end_to_end.optimizers import create_optimizer
from plantkeras.training.end_to_end.steps import StepRunner
from plantkeras.training.input_pipeline.augmentation import Augmenter

CLASSES = ("a", "b", "c", "d")


def build_keras_step(recipe: Recipe, images: np.ndarray, labels: np.ndarray) -> Callable[[], object]:
    """Return the step that `model.fit` runs on `images` and `labels`, without the setup cost of `fit`."""
    model = build_network(recipe, len(CLASSES))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = create_optimizer(recipe, "float32")
    model.compile(optimizer.from_config(optimizer.get_config()), loss, jit_compile=False)  # Keras's own update step.
    return lambda: model.train_on_batch(images.astype("float32"), labels)


def build_plantkeras_step(recipe: Recipe, images: np.ndarray, labels: np.ndarray) -> Callable[[], object]:
    """Return the step of `StepRunner` on `images` and `labels`, at this machine's fastest precision."""
    distributed = get_distributed_context()
    with distributed.strategy.scope():
        model = build_network(recipe, len(CLASSES), distributed.fastest_precision)
        model.optimizer = create_optimizer(recipe, distributed.fastest_precision)
        model.optimizer.build(model.trainable_weights)
    runner = StepRunner(model, restore_heads({"classes": CLASSES}), distributed, weight_decay=recipe.weight_decay)
    batch = {IMAGE_INPUT: tf.constant(images)}, tf.one_hot(labels, len(CLASSES)), tf.ones(len(labels))
    return lambda: runner.train_step(batch, tf.constant(0, tf.int64)).numpy()


def measure_step_speed(recipe: Recipe, step_count: int) -> None:
    """Print the median times of `step_count` steps on one random batch."""
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (recipe.batch_size, recipe.image_size, recipe.image_size, 3), np.uint8)
    labels = rng.integers(0, len(CLASSES), recipe.batch_size)
    augmenter = Augmenter(recipe.augment, lambda: list(images))
    functions = (
        build_keras_step(recipe, images, labels),
        build_plantkeras_step(recipe, images, labels),
        lambda: [augmenter([image], rng) for image in images],
    )
    # Interleaving spreads the machine's noise evenly. The first round traces the graphs, and is discarded.
    rounds = [[timeit.timeit(function, number=1) for function in functions] for _ in range(step_count + 1)]
    keras_seconds, plantkeras_seconds, augmentation_seconds = np.median(rounds[1:], axis=0)
    print(
        f"{recipe.name}: model.fit {keras_seconds:.3f} and plantkeras {plantkeras_seconds:.3f} seconds per step, "
        f"{keras_seconds / plantkeras_seconds:.2f} times as fast; "
        f"augmentation adds {augmentation_seconds / plantkeras_seconds:.1%}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["mbcnn-ckm3", "m-alexnet-v1", "apple-paper"])
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    for name in arguments.recipes:
        measure_step_speed(load_recipe(name, {"image_size": arguments.size}), arguments.steps)


if __name__ == "__main__":
    main()
