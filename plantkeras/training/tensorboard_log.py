"""A run's history as TensorBoard logs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

import tensorflow as tf

from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.training.distributed.strategy import DistributedContext


@contextmanager
def open_history_logger(
    run: Run, recipe: Recipe, distributed: DistributedContext
) -> Iterator[Callable[[Sequence[dict[str, float]]], None]]:
    """Yield a function that logs the new rows of a history. It does nothing unless `recipe.tensorboard` is set."""
    if not distributed.run_on_chief(lambda: recipe.tensorboard):
        yield lambda history: None
        return
    from tensorboard.plugins.scalar.summary_v2 import scalar

    for event_file in run.logs.glob("events.out.tfevents.*"):  # A resumed run logs its whole history again.
        event_file.unlink()
    logged_count = 0

    def log_history(history: Sequence[dict[str, float]]) -> None:
        nonlocal logged_count
        for row in history[logged_count:]:
            with writer.as_default(int(row["epoch"])):
                for name in row.keys() - {"epoch"}:
                    scalar(name, row[name])
            writer.flush()
        logged_count = len(history)

    with closing(tf.summary.create_file_writer(str(run.logs))) as writer:
        yield log_history
