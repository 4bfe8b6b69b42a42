"""Which worker owns the run directory. With one worker, TensorFlow is not imported."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from plantkeras.runs import Run
from plantkeras.training.distributed.cluster import read_cluster


@contextmanager
def acquire_run(run: Run, *, resume: bool) -> Iterator[bool]:
    """Join any other workers, and yield whether this one is the chief, which holds the lock on `run`."""
    cluster = read_cluster()
    if cluster.worker_count > 1:
        from plantkeras.training.distributed.strategy import get_distributed_context

        get_distributed_context()  # From here on, the others notice if an input error ends this worker.
    with run.acquire_lock(resume=resume) if cluster.is_chief else nullcontext():
        yield cluster.is_chief


def is_run_complete(run: Run, plan: dict[str, object]) -> bool:
    """Return whether the chief's `run` is finished. Collective.

    Raises:
        InputError: If `plan` differs between the workers, or from the plan that `run` began with.
    """
    cluster = read_cluster()
    if cluster.is_chief:
        run.check_plan(plan)
    if cluster.worker_count == 1:
        return run.is_finished
    from plantkeras.training.distributed.error_translation import translate_worker_errors
    from plantkeras.training.distributed.strategy import get_distributed_context

    with translate_worker_errors():
        get_distributed_context().check_same_job(repr(plan).encode())
        return get_distributed_context().all_reduce_any(cluster.is_chief and run.is_finished)
