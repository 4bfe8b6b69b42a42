"""Training through Keras's JAX backend, for a GPU that TensorFlow cannot use. Set KERAS_BACKEND=jax first.

The batches, augmentation, loss, optimizer, schedule and epoch selection are those of `plantkeras train`, from the same
functions. Only the dropout masks differ. Images are held in memory, and nothing is calibrated or exported.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
from msgspec import json
from msgspec.structs import replace
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Manifest, Sample, write_samples
from plantkeras.errors import TrainingError
from plantkeras.heads import HeadList, restore_heads
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.images.codec import RGBImage
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.models.factory import build_network, copy_backbone_weights
from plantkeras.models.loading import load_keras_model
from plantkeras.predictions import STATUSES
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.training.end_to_end import epochs
from plantkeras.training.end_to_end.epochs import StepTotals
from plantkeras.training.end_to_end.optimizers import compute_learning_rate, create_optimizer
from plantkeras.training.input_pipeline.augmentation import Augmenter, select_reference_samples, uses_source_mask
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.files import write_json
from plantkeras.utils.parallel import map_in_threads

PRECISION = "mixed_bfloat16"

type Batch = tuple[list[NDArray[np.uint8]], NDArray[Any], NDArray[np.float32]]
"""An array of shape (batch, height, width, 3) for each model input, the targets and the weights."""
type Variables = tuple[list[Any], list[Any]]
"""The values of a model's trainable and non-trainable variables."""


def train_and_evaluate(manifest: Manifest, recipe: Recipe, run: Run, *, save_network: bool = False) -> None:
    """Train `recipe` on `manifest`, and write the split, history, test predictions and metrics to `run`.

    With `save_network`, also write model.keras, for the `init_from` of a later call.

    Raises:
        TrainingError: If the loss diverges.
    """
    start_time, heads = time.monotonic(), restore_heads({"classes": manifest.classes})
    model = build_network(recipe, len(manifest.classes), PRECISION)
    if recipe.init_from:
        copy_backbone_weights(load_keras_model(Run(Path(recipe.init_from))), model, "Delete it, and train again.")
    preprocessor = Preprocessor.from_tensors(model.inputs)
    train = InMemoryDataset(manifest.get_split("train"), heads, preprocessor, recipe.augment, balance=recipe.balance)
    val, test = (InMemoryDataset(manifest.get_split(split), heads, preprocessor) for split in ("val", "test"))
    recipe = replace(recipe, batch_size=epochs.compute_global_batch_size(recipe.batch_size, len(train.samples), 1))
    steps = get_step_runner(recipe, manifest.classes)
    try:
        variables, history = fit_model(model, steps, recipe, train, val)
    except FloatingPointError as error:
        raise TrainingError(f"training diverged: {error}.") from None

    probabilities = steps.evaluate_dataset(variables, test, recipe.batch_size)[1]
    status = np.array(STATUSES.index("uncertain"))  # Without calibration, no prediction is `ok`.
    decoded = [heads.decode_outputs({"probabilities": row, "status": status}) for row in probabilities]
    predictions = LabeledPredictions(test.samples, manifest.classes, decoded)

    run.path.mkdir(parents=True, exist_ok=True)
    if save_network:
        for group, values in zip((model.trainable_variables, model.non_trainable_variables), variables, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)
        model.save(run.keras_file)
    write_samples(run.split_file, manifest.samples)
    predictions.write_predictions(run.predictions_file)
    write_csv(run.history_file, list(history[0]), (list(row.values()) for row in history))
    write_json(run.costs_file, {"parameters": model.count_params(), "training_seconds": time.monotonic() - start_time})
    write_json(run.metrics_file, {"test": heads.compute_metrics(predictions)})


class InMemoryDataset:
    """The inputs, targets and loss weights of `samples`. `augment` applies to rows that are given a seed."""

    def __init__(
        self,
        samples: Sequence[Sample],
        heads: HeadList,
        preprocessor: Preprocessor,
        augment: Sequence[str] = (),
        *,
        balance: bool = False,
    ) -> None:
        self.samples, self._input_names = samples, tuple(preprocessor.input_names)
        self._load_views = _get_view_loader(preprocessor.shape, self._input_names)
        self._targets = heads.encode_targets(samples)
        self._weights = heads.compute_sample_weights(self._targets, balance=balance)
        references = select_reference_samples(samples)
        self._augmenter = Augmenter(augment, lambda: [self._load_views(each.path, None)[0] for each in references])

    def build_batch(self, rows: NDArray[Any], seeds: NDArray[Any] | None = None) -> Batch:
        """Return the batch of the indices `rows`. Row -1 is padding, with a weight of 0."""
        images = []
        for row, seed in zip(rows, [None] * len(rows) if seeds is None else seeds.tolist(), strict=True):
            sample = self.samples[row]
            mask_path = sample.mask_path if uses_source_mask(self._input_names, seed) else None
            views = self._load_views(sample.path, mask_path)
            images.append(views if seed is None else self._augmenter(views, np.random.default_rng(seed)))
        inputs = [np.stack(view) for view in zip(*images, strict=True)]
        return inputs, self._targets[rows], np.where(rows < 0, np.float32(0), self._weights[rows])

    def iterate_batches(self, *arrays: NDArray[Any]) -> Iterator[Batch]:
        """Yield `build_batch` of each line of `arrays`: the rows and any seeds, of shape (steps, batch_size)."""
        return map_in_threads(lambda line: self.build_batch(*line), zip(*arrays, strict=True))


@lru_cache(maxsize=2)
def _get_view_loader(
    shape: tuple[int, int], input_names: tuple[str, ...]
) -> Callable[[Path, Path | None], list[RGBImage]]:
    """Return a function from an image and its mask to the model's inputs. Later folds and seeds reuse its cache."""
    preprocessor = Preprocessor(shape, input_names)

    @cache
    def load_views(path: Path, mask_path: Path | None) -> list[RGBImage]:
        return list(preprocessor(path.read_bytes(), mask_path.read_bytes() if mask_path else None).inputs.values())

    return load_views


class StepRunner:
    """The compiled steps of the network and optimizer of `recipe`, as pure functions of the variables' values."""

    def __init__(self, recipe: Recipe, classes: list[str]) -> None:
        self._heads, self._model = restore_heads({"classes": classes}), build_network(recipe, len(classes), PRECISION)
        self.optimizer = create_optimizer(recipe, PRECISION)
        self.optimizer.build(self._model.trainable_variables)
        self.train_step = jax.jit(self._train_step, donate_argnums=(0, 1))
        self._evaluate_step = jax.jit(self._evaluate_batch)

    def evaluate_dataset(
        self, variables: Variables, dataset: InMemoryDataset, batch_size: int
    ) -> tuple[StepTotals, NDArray[np.float32]]:
        """Return the totals over all of `dataset`, and its probabilities, shape (samples, classes)."""
        batches = dataset.iterate_batches(epochs.pad_batches(len(dataset.samples), batch_size))
        results = jax.device_get([self._evaluate_step(variables, batch) for batch in batches])
        totals, probabilities = zip(*results, strict=True)
        return _sum_totals(totals), np.concatenate(probabilities)[: len(dataset.samples)]

    def _compute_logits(self, variables: Variables, inputs: list[Any], *, training: bool) -> tuple[Any, list[Any]]:
        images = [keras.ops.cast(each, "float32") for each in inputs]
        logits, updated = self._model.stateless_call(
            *variables, images if len(images) > 1 else images[0], training=training
        )
        return logits, updated

    def _evaluate_batch(self, variables: Variables, batch: Batch) -> tuple[Any, Any]:
        inputs, targets, weights = batch
        logits, _ = self._compute_logits(variables, inputs, training=False)
        return epochs.compute_totals(self._heads, logits, targets, weights), keras.ops.softmax(logits)

    def _train_step(
        self, variables: Variables, slots: list[Any], batch: Batch, learning_rate: float, weight_decay: float
    ) -> tuple[Variables, list[Any], Any]:
        """Return the new `variables`, the new optimizer variables `slots`, and the totals of `batch`."""
        inputs, targets, weights = batch

        def compute_loss(trainable: list[Any]) -> tuple[Any, tuple[list[Any], Any]]:
            logits, non_trainable = self._compute_logits((trainable, variables[1]), inputs, training=True)
            totals = epochs.compute_totals(self._heads, logits, targets, weights)
            pairs = zip(self._model.trainable_variables, trainable, strict=True)
            penalty = sum((value**2).sum() / 2 for weight, value in pairs if epochs.has_weight_decay(weight))
            return totals[0] / len(weights) + weight_decay * penalty, (non_trainable, totals)

        gradients, (non_trainable, totals) = jax.grad(compute_loss, has_aux=True)(variables[0])
        slots = [
            jax.numpy.float32(learning_rate) if variable is self.optimizer.learning_rate else value
            for variable, value in zip(self.optimizer.variables, slots, strict=True)
        ]
        trainable, slots = self.optimizer.stateless_apply(slots, gradients, variables[0])
        return (trainable, non_trainable), slots, totals


def get_step_runner(recipe: Recipe, classes: list[str]) -> StepRunner:
    """Return the runner of `recipe`. It is the previous one if the graph is the same, which saves compiling it."""
    keys = "model", "network", "image_size", "aspect_ratio", "views", "optimizer", "momentum", "clip_norm"
    return _create_step_runner(json.encode({key: getattr(recipe, key) for key in keys}), tuple(classes))


@lru_cache(maxsize=1)
def _create_step_runner(recipe_json: bytes, classes: tuple[str, ...]) -> StepRunner:
    return StepRunner(json.decode(recipe_json, type=Recipe), list(classes))


def fit_model(
    model: keras.Model, steps: StepRunner, recipe: Recipe, train: InMemoryDataset, val: InMemoryDataset
) -> tuple[Variables, list[dict[str, float]]]:
    """Train from the weights of `model`. Return the variables of the epoch selected on `val`, and the history."""
    groups = model.trainable_variables, model.non_trainable_variables, steps.optimizer.variables
    trainable, non_trainable, slots = _copy_arrays([[variable.value for variable in group] for group in groups])
    variables = best_variables = trainable, non_trainable
    history: list[dict[str, float]] = []
    steps_per_epoch = len(train.samples) // recipe.batch_size
    while len(history) < recipe.epochs and not epochs.should_stop_early(history, recipe.patience):
        epoch, step_totals = len(history) + 1, []
        batches = train.iterate_batches(*epochs.draw_batches(len(train.samples), recipe.batch_size, recipe.seed, epoch))
        for step, batch in enumerate(batches, len(history) * steps_per_epoch):
            rate = compute_learning_rate(recipe, step, steps_per_epoch)
            variables, slots, totals = steps.train_step(variables, slots, batch, rate, float(recipe.weight_decay))
            step_totals.append(totals)
        val_totals, _ = steps.evaluate_dataset(variables, val, recipe.batch_size)
        history.append(epochs.build_history_row(epoch, _sum_totals(jax.device_get(step_totals)), val_totals, rate))
        epochs.check_loss(history[-1]["loss"], "loss")
        epochs.check_loss(val_totals.loss, "validation loss")
        if epochs.find_best_epoch(history) == epoch:
            best_variables = _copy_arrays(variables)
    is_last = epochs.select_epoch(history, recipe, len(val.samples)) == len(history)
    return variables if is_last else best_variables, history


@jax.jit
def _copy_arrays(tree: Any) -> Any:
    """Return a copy of `tree` on the device. `train_step` invalidates the buffers of its arguments."""
    return jax.tree.map(jax.numpy.copy, tree)


def _sum_totals(totals: Sequence[NDArray[np.float32]]) -> StepTotals:
    return StepTotals(*np.sum(totals, axis=0, dtype=np.float64).tolist())
