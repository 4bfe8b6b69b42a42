"""`plantkeras search`: hyperparameter grid search, as in Abade et al. (2019), ranked on the validation split."""

import gc
import html
import itertools
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plantkeras.errors import DownloadError, InputError, TrainingError
from plantkeras.recipes import DEFAULT_RECIPE, Recipe, load_recipe
from plantkeras.recipes.loading import load_continued_recipe
from plantkeras.reports.paths import PathShortener
from plantkeras.runs import Run
from plantkeras.sources import Sources
from plantkeras.sources.options import extract_source_options
from plantkeras.splitting.stored_split import encode_split
from plantkeras.training.aspect_ratio import resolve_aspect_ratio
from plantkeras.training.dataset import Dataset, read_dataset
from plantkeras.training.distributed.cluster import read_cluster
from plantkeras.training.fitting import train_model
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.files import PathLike, has_json_keys, lock_directory, read_json, remove_path, write_json
from plantkeras.workflows.train import TrainedRun, complete_run

MAX_TRIALS = 1000
_LATER_DEFAULTS = [("aspect_ratio", 1.0), ("mask_steps", 0)]
"""The recipe keys that format 1 lacks, with their defaults. `_hash_plans` omits these, so that its digest is stable."""


class Trial(NamedTuple):
    """One row of trials.csv: a combination's 1-based number, its settings as text, and its metrics or its error."""

    number: int
    settings: str
    val_accuracy: float | None = None
    val_loss: float | None = None
    failure: str = ""

    def __str__(self) -> str:
        result = f"failed: {self.failure}" if self.failure else f"{self.val_accuracy:.1%}, loss {self.val_loss:.3f}"
        return f"{self.settings}: {result}"


@dataclass(frozen=True, repr=False)
class Search:
    """The result of `search`: all `trials`, the best first, and the finished run of the `best`."""

    trials: list[Trial]
    best: TrainedRun

    def __repr__(self) -> str:
        ranking = "".join(f"{rank:3}. {trial}\n" for rank, trial in enumerate(self.trials, 1))
        return f"On the validation images:\n{ranking}\nThe best trial, on the test images:\n{self.best}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(PathShortener([self.best.path.parent.parent]).shorten_text(repr(self)))}</pre>"


def search(
    source: Sources,
    recipe: PathLike | Recipe = DEFAULT_RECIPE,
    *,
    grid: Mapping[str, Iterable[Any]],
    out: PathLike,
    **settings: Any,
) -> Search:
    """Train every combination in `grid` on one split, then export and test the best. The same call resumes a search.

    Args:
        source: One source or several, as for `train`.
        recipe: A recipe's name, a TOML file or a `Recipe`.
        grid: The values to try for each recipe key, with at most `MAX_TRIALS` combinations.
        out: The directory for search.json, trials.csv and the run `best`.
        **settings: Recipe keys and source options that apply to every trial.

    Raises:
        InputError: If an argument or the data is invalid, or `out` holds a different search.
        TrainingError: If every trial fails.
    """
    options, settings = extract_source_options(settings)
    directory = Path(out).expanduser()
    state_file = directory / "search.json"
    plan = _read_plan(state_file, recipe)
    base = load_continued_recipe(recipe, settings, plan)
    if read_cluster().worker_count > 1:
        raise InputError("search runs on one machine. Unset TF_CONFIG.")
    recipes = _expand_grid(base, grid)
    with suppress_native_logs(), lock_directory(directory, lambda: has_json_keys(state_file, "plans", "trials")):
        dataset = read_dataset(source, options, base, *recipes.values(), plan=plan)
        if not dataset.manifest.get_split("val"):
            raise InputError("search ranks its trials by accuracy, and no image has a label. Use `train` for masks.")
        plans = _hash_plans(recipes, dataset)
        if not state_file.exists():
            state = {"plans": plans, "trials": [], **dataset.get_plan(base), "split": encode_split(dataset)}
            write_json(state_file, state)
        if read_json(state_file)["plans"] != plans:
            raise InputError(f"{directory} holds a search with another grid, recipe or data. Choose another --out.")
        trials = sorted(_run_trials(state_file, recipes, dataset), key=_get_rank_key)
        write_csv(directory / "trials.csv", Trial._fields, trials)
        best_trial, best_run = trials[0], TrainedRun(directory / "best")
        if best_trial.failure:
            raise TrainingError(f"every trial failed. The first, {best_trial}.")
        if not best_run.path.exists() and (trial_path := _get_trial_path(directory, best_trial.number)).exists():
            trial_path.rename(best_run.path)
        with best_run.acquire_lock(resume=True):
            complete_run(best_run, recipes[best_trial.settings], dataset, time.monotonic())
    return Search(trials, best_run)


def _read_plan(state_file: Path, recipe: PathLike | Recipe) -> dict[str, Any] | None:
    """Return the `recipe`, `data` and `split` that the search of `state_file` began with, or None if it is new."""
    if not has_json_keys(state_file, "plans"):
        return None
    if "recipe" in (state := read_json(state_file)):
        return state
    # Earlier releases stored a plan only in each trial, whose recipe differs in the grid's keys and in `aspect_ratio`.
    plan = next(filter(None, (Run(path).read_plan() for path in sorted(state_file.parent.iterdir()))), None)
    if plan and "aspect_ratio" in plan["recipe"]:
        plan["recipe"]["aspect_ratio"] = load_recipe(recipe).aspect_ratio
    return plan


def _expand_grid(base: Recipe, grid: Mapping[str, Iterable[Any]]) -> dict[str, Recipe]:
    """Return `base` with each combination in `grid` applied, by the combination as text."""
    values = {key: list(v) if isinstance(v, Iterable) and not isinstance(v, str) else [v] for key, v in grid.items()}
    if not values or not 0 < math.prod(map(len, values.values())) <= MAX_TRIALS:
        raise InputError(f"a grid needs from 1 to {MAX_TRIALS:,} combinations, such as --grid penalty=0.1,1.")
    combinations = [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]
    recipes = {" ".join(f"{k}={v}" for k, v in each.items()): load_recipe(base, each) for each in combinations}
    for key in values:
        if key in ("val_share", "test_share"):
            raise InputError(f"all trials share one split, so {key} cannot be in the grid. Use --set {key}=VALUE.")
        if not any(recipe.uses_key(key) for recipe in recipes.values()):
            advice = "Search over penalty, or use --set frozen=false" if base.frozen else "Use --set frozen=true"
            raise InputError(f"{key} has no effect on this recipe, so every trial would be the same. {advice}.")
    return recipes


def _run_trials(state_file: Path, recipes: Mapping[str, Recipe], dataset: Dataset) -> list[Trial]:
    """Run the trials that `state_file` lacks, and return all. Only the best trial keeps its large checkpoint."""
    directory, state = state_file.parent, read_json(state_file)
    trials = [Trial(*row) for row in state["trials"]]
    for number, (settings, recipe) in enumerate(recipes.items(), 1):
        if number > len(trials):
            log_info(f"Trial {number} of {len(recipes)}: {settings}")
            try:
                accuracy, loss = _train_and_validate(Run(_get_trial_path(directory, number)), recipe, dataset)
                trials.append(Trial(number, settings, accuracy, loss))
            except DownloadError:
                raise  # A transient error: this trial runs again when the search is resumed.
            except (InputError, TrainingError) as error:
                trials.append(Trial(number, settings, failure=str(error).partition(". ")[0]))
            log_info(str(trials[-1]))
            write_json(state_file, state | {"trials": trials})
            gc.collect()
        best_trial = min(trials, key=_get_rank_key)
        for trial in trials:
            if trial is not best_trial or trial.failure:
                remove_path(_get_trial_path(directory, trial.number))
    return trials


def _train_and_validate(run: Run, recipe: Recipe, dataset: Dataset) -> tuple[float, float]:
    """Train `recipe` in `run`, and return the validation accuracy and loss: out of fold, for a linear probe."""
    with run.acquire_lock(resume=True):
        validation = train_model(run, resolve_aspect_ratio(recipe, dataset, run), dataset).validation
    return float(validation.is_correct.mean()), float(-np.log(validation.label_probabilities.clip(1e-9)).mean())


def _get_rank_key(trial: Trial) -> tuple[float, float]:
    """Return a sort key for `trial`: higher accuracy first, then lower loss, and failures last."""
    return (math.inf, 0) if trial.val_accuracy is None else (-trial.val_accuracy, trial.val_loss or 0)


def _get_trial_path(directory: Path, number: int) -> Path:
    return directory / f"trial-{number}"


def _hash_plans(recipes: Mapping[str, Recipe], dataset: Dataset) -> str:
    """Return a digest of the plan of each of `recipes` on `dataset`."""
    plans = list(map(dataset.get_plan, recipes.values()))
    for plan in plans:
        plan["recipe"] = dict(item for item in plan["recipe"].items() if item not in _LATER_DEFAULTS)
    return compute_digest(plans)
