"""The training loop: epochs, validation, early stopping and checkpoints."""

from collections.abc import Callable, Iterator
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from plantkeras.errors import TrainingError
from plantkeras.heads import HeadList
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.training.distributed.error_translation import is_out_of_memory
from plantkeras.training.distributed.strategy import DistributedContext
from plantkeras.training.end_to_end.checkpoints import CheckpointManager, TrainingState
from plantkeras.training.end_to_end.epochs import (
    StepTotals,
    build_history_row,
    check_loss,
    compute_global_batch_size,
    draw_batches,
    select_epoch,
    should_stop_early,
)
from plantkeras.training.end_to_end.interrupts import defer_interrupts
from plantkeras.training.end_to_end.optimizers import (
    compute_learning_rate,
    create_optimizer,
    list_optimizer_variables,
    repeat_until_applied,
)
from plantkeras.training.end_to_end.steps import StepRunner
from plantkeras.training.input_pipeline.batching import LabeledDataset
from plantkeras.training.tensorboard_log import open_history_logger
from plantkeras.utils.console import log_info, track_progress
from plantkeras.utils.text import format_count


def fit_model(
    model: keras.Model,
    heads: HeadList,
    datasets: tuple[LabeledDataset, LabeledDataset],
    recipe: Recipe,
    distributed: DistributedContext,
    run: Run,
) -> TrainingState:
    """Train `model`, which was built in the strategy's scope, from the checkpoint of `run` if there is one.

    Returns:
        The final state. `model` has the weights of the epoch that `select_epoch` returns.

    Raises:
        TrainingError: If the loss diverges.
    """
    train, validation = datasets
    steps = StepRunner(model, heads, distributed, weight_decay=recipe.weight_decay, seed=recipe.seed)
    batch_size = compute_global_batch_size(recipe.batch_size, len(train), distributed.replica_count)
    with distributed.strategy.scope():
        model.optimizer = create_optimizer(recipe, distributed.resolve_precision(recipe.precision))
        model.optimizer.build(model.trainable_weights)
    variables = [*model.weights, *list_optimizer_variables(model.optimizer)]
    checkpoints = CheckpointManager(run.checkpoint_file, variables, distributed)
    state = checkpoints.restore_state() or TrainingState(filters=_snapshot_first_kernel(model))
    try:
        with open_history_logger(run, recipe, distributed) as log_history, defer_interrupts() as interrupted:
            log_history(state.history)
            run_epochs = partial(_run_epochs, steps, train, validation, recipe, batch_size, state)
            for _ in _retry_on_out_of_memory(run_epochs, steps, batch_size, distributed):
                log_history(state.history)
                if distributed.all_reduce_any(interrupted.is_set()):
                    checkpoints.save_state(state)
                    raise KeyboardInterrupt
                if checkpoints.is_due:
                    checkpoints.save_state(state)
            checkpoints.save_state(state)
    except FloatingPointError as error:
        kept = f" The last finite checkpoint is kept in {run.path}." if run.checkpoint_file.is_file() else ""
        raise TrainingError(
            f"training diverged in epoch {len(state.history) + 1}: {error}.{kept} "
            f"Train again in a new --out with a lower rate, such as --set learning_rate={recipe.learning_rate / 10:g}."
        ) from None
    epoch = select_epoch(state.history, recipe, len(validation)) if state.prefers_last_epoch else state.best_epoch
    if epoch == state.best_epoch:
        model.set_weights(state.best_weights)
        log_info(f"Keeping epoch {epoch}, the best on the validation split.")
    else:
        log_info(f"Keeping epoch {epoch}, the last: no epoch is significantly better on the validation split.")
    return state


def _retry_on_out_of_memory(
    run_epochs: Callable[[], Iterator[None]], steps: StepRunner, batch_size: int, distributed: DistributedContext
) -> Iterator[None]:
    """Yield from `run_epochs`, which continues from the last completed step, with smaller micro-batches if need be."""
    while True:
        try:
            return (yield from run_epochs())
        except tf.errors.OpError as error:
            # An error on one worker aborts the collective operations of all, which cannot be restarted.
            can_retry = is_out_of_memory(error) and distributed.cluster.worker_count == 1
            if not (can_retry and (size := steps.halve_micro_batch(batch_size))):
                raise
            log_info(f"Out of memory: running {size} images at a time on each device, with batch_size={batch_size}.")


def _run_epochs(
    steps: StepRunner,
    train: LabeledDataset,
    validation: LabeledDataset,
    recipe: Recipe,
    batch_size: int,
    state: TrainingState,
) -> Iterator[None]:
    """Run the remaining epochs, and yield wherever `state` and the weights form a consistent checkpoint."""
    model, steps_per_epoch = steps.model, len(train) // batch_size
    step = first_step = len(state.history) * steps_per_epoch + int(state.totals.sample_count) // batch_size
    if step:
        log_info(f"Resuming after {format_count(step, 'step')}.")
    with track_progress(None, "Training", total=recipe.epochs * steps_per_epoch, unit="step", initial=step) as bar:
        for epoch in range(len(state.history) + 1, recipe.epochs + 1):
            if should_stop_early(state.history, recipe.patience):
                log_info(f"Stopping early: no better validation score in {format_count(recipe.patience, 'epoch')}.")
                return
            rows, seeds = draw_batches(len(train), batch_size, recipe.seed, epoch)
            start = step - (epoch - 1) * steps_per_epoch
            for batch in steps.iterate_batches(train, rows[start:], seeds[start:]) if start < steps_per_epoch else ():
                model.optimizer.learning_rate = compute_learning_rate(recipe, step, steps_per_epoch)
                for _ in repeat_until_applied(model.optimizer):
                    totals = StepTotals(*steps.train_step(batch, tf.constant(step, tf.int64)).numpy().tolist())
                    check_loss(totals.loss, "loss")
                state.totals = StepTotals(*np.add(state.totals, totals).tolist())
                if step == first_step:
                    bar.unpause()  # Tracing would distort the estimate of the remaining time.
                step += 1
                bar.update()
                yield
            totals = steps.evaluate_dataset(validation, batch_size)
            check_loss(totals.loss, "validation loss")
            _end_epoch(model, state, totals, compute_learning_rate(recipe, step - 1, steps_per_epoch), recipe.epochs)
            yield


def _end_epoch(model: keras.Model, state: TrainingState, validation: StepTotals, rate: float, epochs: int) -> None:
    epoch, train = len(state.history) + 1, state.totals
    state.history.append(build_history_row(epoch, train, validation, rate))
    state.totals = StepTotals()
    state.filters += _snapshot_first_kernel(model)
    if state.best_epoch == epoch:
        state.best_weights = model.get_weights()
    log_info(
        f"Epoch {epoch}/{epochs}: loss {train.loss:.3f}, accuracy {train.accuracy:.1%}; "
        f"validation loss {validation.loss:.3f}, accuracy {validation.accuracy:.1%}"
    )


def _snapshot_first_kernel(model: keras.Model) -> list[np.ndarray]:
    """Return the kernel of the first convolution, in a list that is empty if there is none."""
    return [weight.numpy() for weight in [w for w in model.weights if w.name == "kernel" and w.ndim == 4][:1]]
