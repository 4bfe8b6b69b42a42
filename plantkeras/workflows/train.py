"""`plantkeras train`, from top to bottom. TensorFlow is imported late, so that input errors are reported at once."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from plantkeras.errors import InputError
from plantkeras.heads import restore_run_heads
from plantkeras.heads.text import format_run_metrics
from plantkeras.images.inputs import ImageInput
from plantkeras.inference.predictor import Predictor
from plantkeras.inference.result_lists import PredictionList
from plantkeras.inference.scoring import Scorer, TimedPredictor
from plantkeras.recipes import DEFAULT_RECIPE, Recipe
from plantkeras.recipes.loading import load_continued_recipe
from plantkeras.runs import Run
from plantkeras.sources import Sources
from plantkeras.sources.options import extract_source_options
from plantkeras.training.aspect_ratio import resolve_aspect_ratio
from plantkeras.training.dataset import Dataset, read_dataset
from plantkeras.training.distributed.run_ownership import acquire_run, is_run_complete
from plantkeras.training.fitting import train_model
from plantkeras.training.outer_folds import assign_folds, cross_validate
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike, write_json


def train(
    source: Sources,
    recipe: PathLike | Recipe = DEFAULT_RECIPE,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    folds: int | None = None,
    **settings: Any,
) -> TrainedRun | None:
    """Train, calibrate, export and test a model.

    Args:
        source: One source or several: a directory, a zip, a table or a built-in name.
        recipe: A recipe's name, a TOML file or a `Recipe`.
        out: A new run directory. The default is runs/RECIPE-DATE-TIME.
        resume: Whether to continue the interrupted run in `out`.
        folds: The number of folds in which to cross-validate the recipe as well, testing every image once.
        **settings: Recipe keys, such as `epochs=10`, and source options, such as `masks="masks/"`.

    Returns:
        The finished run. With several workers, all but the chief get None.

    Raises:
        InputError: If an argument or the data is invalid.
        TrainingError: If training cannot continue.
    """
    start_time = time.monotonic()
    options, settings = extract_source_options(settings)
    plan = Run(Path(out).expanduser()).read_plan() if resume and out else None
    recipe = load_continued_recipe(recipe, settings, plan)
    if resume and out is None:
        raise InputError("--resume needs --out, the directory of the interrupted run.")
    run = TrainedRun(
        Run.create_timestamped(recipe.name or recipe.model).path if out is None else Path(out).expanduser()
    )
    with suppress_native_logs(), acquire_run(run, resume=resume) as owns_run:
        _warn_of_unused_keys(recipe, settings)
        dataset = read_dataset(source, options, recipe, plan=plan)
        complete_run(run, recipe, dataset, start_time, fold_count=folds, write_results=owns_run)
    return run if owns_run else None


def complete_run(
    run: Run,
    recipe: Recipe,
    dataset: Dataset,
    start_time: float,
    *,
    fold_count: int | None = None,
    write_results: bool = True,
) -> None:
    """Take a locked run from its current state to its end: train, write the models, and score the test split."""
    recipe = resolve_aspect_ratio(recipe, dataset, run)
    if is_run_complete(run, dataset.get_plan(recipe)):
        if fold_count and len(run.metrics.get("cross_validation", {}).get("folds", ())) != fold_count:
            raise InputError(f"{run.path} finished without --folds {fold_count}. Train again in a new --out.")
        return
    fold_indices = None if fold_count is None else assign_folds(dataset, fold_count, recipe)
    model = train_model(run, recipe, dataset)
    if not write_results:
        return

    from plantkeras.exporters.run_parity import remove_disagreeing_files
    from plantkeras.training import run_files
    from plantkeras.training.distributed.error_translation import translate_tensorflow_errors

    with translate_tensorflow_errors(recipe):
        fitted = (head.fit_layers(recipe, dataset.annotations.get_split("train"), model) for head in dataset.heads)
        model = replace(model, fitted_layers=list(filter(None, fitted)))
        with run_files.write_models(run, model):
            training_seconds = time.monotonic() - start_time + model.earlier_seconds
            predictor = TimedPredictor(run.scored_file)
            test = Scorer.score_heads(predictor, dataset.annotations.get_split("test"))
        costs = {
            "parameters": model.count_parameters(),
            "litert_bytes": run.litert_file.stat().st_size,
            "training_seconds": training_seconds,
            "photos_per_second": predictor.compute_throughput(),
        }
        remove_disagreeing_files(run, dataset.manifest, predictor, recipe.litert)
        folds = cross_validate(run, recipe, dataset, model, fold_indices) if fold_indices else []
    write_json(run.costs_file, costs)
    run_files.write_results(run, recipe, dataset, model, test, folds)


def _warn_of_unused_keys(recipe: Recipe, keys: Iterable[str]) -> None:
    if unused := [key for key in keys if not recipe.uses_key(key)]:
        cause = "a linear probe is solved to its optimum" if recipe.frozen else "the whole network is trained"
        log_info(f"Not used, because {cause}: {', '.join(unused)}. See the keys `frozen` and `copies`.")
    if recipe.frozen and not recipe.pretrained and not recipe.init_from:
        log_info("The frozen backbone has random weights. Set pretrained=true or init_from, or frozen=false.")


class TrainedRun(Run):
    """A finished run, which prints its test metrics, shows its report in a notebook, and predicts."""

    def predict(self, photos: ImageInput | Iterable[ImageInput]) -> PredictionList:
        """Return a prediction for each image: files, directories, encoded bytes or uint8 RGB arrays."""
        return Predictor(self).predict(photos)

    def __str__(self) -> str:
        metrics = format_run_metrics(restore_run_heads(self), self.metrics)
        return f"{metrics}\nThe models and report.html are in {self.path}"

    def _repr_html_(self) -> str:
        from plantkeras.reports.html_pages import wrap_in_iframe

        return wrap_in_iframe(self.report_file)
