"""`make reproduce`: train every experiment of the papers' comparisons, then write their tables and charts.

Run the same command again to resume after an interruption.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from plantkeras.datasets.manifest import write_samples
from plantkeras.errors import InputError, TrainingError
from plantkeras.recipes import load_recipe
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions
from plantkeras.training.dataset import read_dataset
from plantkeras.utils.console import log_info
from reproduce.folds import split_into_folds
from reproduce.results import get_run, write_results
from reproduce.studies import PRETRAINING_NAME, SCALES, STUDIES, Experiment, Study

SOURCE_VARIABLES = {
    "APPLE": "apple leaves",
    "WHEAT": "wheat leaves, in class directories or a table",
    "COFFEE": "coffee leaves, in class directories or a table",
    "ALL_CROPS": "all 38 classes, such as plantvillage",
    "PRETRAINING": "a larger set of other leaves, such as plantvillage",
}

type Trainer = Callable[[Experiment, str, Run], None]
"""Trains an experiment on a source. The run has metrics.json afterwards, unless training failed."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m reproduce", description=__doc__, suggest_on_error=True)
    parser.add_argument("papers", nargs="*", choices=STUDIES, help="default: each one whose source is provided")
    parser.add_argument("--scale", choices=SCALES, default="reduced")
    parser.add_argument("--backend", choices=("tensorflow", "jax"), default="tensorflow")
    parser.add_argument("--folds", type=int, default=3, metavar="K")
    parser.add_argument("--seeds", type=int, choices=range(1, 101), default=1, metavar="1..100")
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    for variable, description in SOURCE_VARIABLES.items():
        flag = f"--{variable.lower().replace('_', '-')}"
        parser.add_argument(flag, dest=variable, default="", metavar="SOURCE", help=description)
    arguments = parser.parse_args()

    failure_count = 0
    for name in arguments.papers or STUDIES:
        study = STUDIES[name](arguments.scale)
        variable = study.source_variable
        if getattr(arguments, variable):
            directory = arguments.out / f"{arguments.scale}-{arguments.backend}-{arguments.folds}-folds" / name
            failure_count += _run_study(study, directory, arguments)
        elif arguments.papers:
            parser.error(f"{name} needs images of {SOURCE_VARIABLES[variable]}. Pass {variable}=SOURCE to make.")
        else:
            log_info(f"Skipping {name}, which needs {variable}=SOURCE: {SOURCE_VARIABLES[variable]}.")
    return bool(failure_count)


def _run_study(study: Study, directory: Path, arguments: argparse.Namespace) -> int:
    """Train `study` into `directory`, print its page, and return how many runs failed. A failure stops no other."""
    is_jax = arguments.backend == "jax"
    train_experiment: Trainer = _train_with_jax if is_jax else _train_with_tensorflow
    recipe = load_recipe(study.experiments[0].recipe, study.experiments[0].settings)
    dataset = read_dataset(getattr(arguments, study.source_variable), SourceOptions(), recipe)
    directory.mkdir(parents=True, exist_ok=True)
    tables = {}
    for per_image in {experiment.per_image_split for experiment in study.experiments}:
        for fold, split in enumerate(split_into_folds(dataset, recipe, arguments.folds, per_image=per_image)):
            tables[per_image, fold] = directory / f"fold-{fold}{'-by-photo' * per_image}.csv"
            write_samples(tables[per_image, fold], split.samples)

    pretraining_run = Run(directory.parent / PRETRAINING_NAME)
    if study.pretraining and arguments.PRETRAINING:
        train_experiment(study.pretraining, arguments.PRETRAINING, pretraining_run)
    failure_count = 0
    for experiment in study.experiments:
        if experiment.is_pretrained and not arguments.PRETRAINING:
            log_info(f"Skipping {experiment.name}, which needs PRETRAINING=SOURCE: {SOURCE_VARIABLES['PRETRAINING']}.")
            continue
        settings = experiment.settings | ({"init_from": pretraining_run.path} if experiment.is_pretrained else {})
        for seed, fold in product(range(arguments.seeds), range(arguments.folds)):
            log_info(f"\n{study.title}. {experiment.name}: {seed=}, {fold=}")
            run, table = get_run(directory, experiment, fold, seed), tables[experiment.per_image_split, fold]
            train_experiment(experiment._replace(settings=settings | {"seed": seed}), str(table), run)
            failure_count += not run.metrics_file.is_file()
    page = write_results(study, dataset.manifest.included_samples, directory, arguments.folds, on_jax=is_jax)
    print(page.read_text(encoding="utf-8"))
    return failure_count


def _train_with_tensorflow(experiment: Experiment, source: str, run: Run) -> None:
    arguments = ["train", source, *experiment.train_arguments, f"--out={run.path}", "--resume"]
    subprocess.run([sys.executable, "-m", "plantkeras", *arguments], stdout=sys.stderr)


def _train_with_jax(experiment: Experiment, source: str, run: Run) -> None:
    if run.metrics_file.is_file():
        return
    os.environ["KERAS_BACKEND"] = "jax"
    from reproduce.on_jax import train_and_evaluate

    recipe = load_recipe(experiment.recipe, experiment.settings)
    # `read_dataset` would open `init_from` as a complete run, which a JAX run is not.
    manifest = read_dataset(source, SourceOptions(), replace(recipe, init_from="")).manifest
    try:
        train_and_evaluate(manifest, recipe, run, save_network=experiment.name == PRETRAINING_NAME)
    except TrainingError as error:
        log_info(f"error: {error}")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        log_info(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
