"""`plantkeras search`: hyperparameter grid search, as in Abade et al. (2019), ranked on the validation split."""

import gc
import itertools
import math
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from plantkeras.errors import DownloadError, InputError, TrainingError
from plantkeras.recipes import DEFAULT_RECIPE, Recipe, load_recipe
from plantkeras.recipes.format_1 import load_continued_recipe, load_format_1_recipe, omit_format_2_defaults
from plantkeras.reports.search_ranking import TRIAL_COLUMNS, Search, Trial
from plantkeras.runs import Run
from plantkeras.sources import Sources
from plantkeras.sources.options import extract_source_options
from plantkeras.training.aspect_ratio import resolve_aspect_ratio
from plantkeras.training.dataset import Dataset, build_plan, read_dataset
from plantkeras.training.distributed.cluster import read_cluster
from plantkeras.training.fitting import train_model
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.files import PathLike, has_json_keys, lock_directory, read_json, remove_path, write_json
from plantkeras.workflows.train import TrainedRun, complete_run

MAX_TRIALS = 1000


def search(
    source: Sources,
    recipe: PathLike | Recipe = DEFAULT_RECIPE,
    *,
    grid: Mapping[str, Iterable[Any]],
    out: PathLike,
    **settings: Any,
) -> Search[TrainedRun]:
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
    base = load_continued_recipe(recipe, settings)
    if read_cluster().worker_count > 1:
        raise InputError("search runs on one machine. Unset TF_CONFIG.")
    recipes = _expand_grid(base, grid)
    directory = Path(out).expanduser()
    state_file = directory / "search.json"

    def match_stored_recipes(data_hash: str) -> dict[str, Recipe]:
        """Return the recipes that the search began with, or none if it began with other recipes or data."""
        if not state_file.exists():
            return recipes
        if (plans := read_json(state_file)["plans"]) == _hash_plans(recipes, data_hash):
            return recipes
        former_recipes = _expand_grid(load_format_1_recipe(recipe, settings), grid)
        return former_recipes if plans == _hash_plans(former_recipes, data_hash) else {}

    def is_stored(data_hash: str) -> bool:
        return bool(match_stored_recipes(data_hash))

    with suppress_native_logs(), lock_directory(directory, lambda: has_json_keys(state_file, "plans", "trials")):
        dataset = read_dataset(source, options, base, *recipes.values(), is_stored=is_stored)
        if not dataset.manifest.classes:
            raise InputError("search ranks its trials by accuracy, and no image has a label. Use `train` for masks.")
        if not (recipes := match_stored_recipes(dataset.data_hash)):
            raise InputError(f"{directory} holds a search with another grid, recipe or data. Choose another --out.")
        trials = sorted(_run_trials(state_file, recipes, dataset), key=_get_rank_key)
        write_csv(directory / "trials.csv", TRIAL_COLUMNS, map(Trial.as_row, trials))
        best_trial, best_run = trials[0], TrainedRun(directory / "best")
        if best_trial.failure:
            raise TrainingError(f"every trial failed. The first, {best_trial}.")
        if not best_run.path.exists() and (trial_path := _get_trial_path(directory, best_trial.number)).exists():
            trial_path.rename(best_run.path)
        with best_run.acquire_lock(resume=True):
            complete_run(best_run, recipes[best_trial.settings], dataset, time.monotonic())
    return Search(trials, best_run)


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
    directory, plans = state_file.parent, _hash_plans(recipes, dataset.data_hash)
    if not state_file.exists():
        write_json(state_file, {"plans": plans, "trials": []})
    trials = [Trial(**dict(zip(TRIAL_COLUMNS, row, strict=True))) for row in read_json(state_file)["trials"]]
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
            write_json(state_file, {"plans": plans, "trials": [trial.as_row() for trial in trials]})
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


def _hash_plans(recipes: Mapping[str, Recipe], data_hash: str) -> str:
    """Return a digest of the plans of `recipes`, which still matches that of a format-1 search."""
    plans = [build_plan(recipe, data_hash) for recipe in recipes.values()]
    return compute_digest([plan | {"recipe": omit_format_2_defaults(plan["recipe"])} for plan in plans])
