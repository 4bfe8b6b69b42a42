"""A study's results as one Markdown page: metrics, a chart, effect sizes and commands."""

from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path
from statistics import fmean

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL, encode_groups
from plantkeras.heads.labeled_predictions import encode_labels
from plantkeras.heads.labels.comparison import read_predictions
from plantkeras.reports.text import format_interval
from plantkeras.runs import Run
from plantkeras.utils.files import write_atomically
from reproduce.chart import METRIC_TITLES, plot_study
from reproduce.effects import Estimate, OutOfFold, estimate_metrics, format_verdict
from reproduce.studies import Claim, Experiment, Study

INTERVAL_TITLE = f"{CONFIDENCE_LEVEL:.0%} interval"

type RunGrid = list[list[Run]]
"""One experiment's runs, by seed and then by fold."""


def get_run(directory: Path, experiment: Experiment, fold: int, seed: int) -> Run:
    """Return the run of `experiment` in a study's `directory`. `fold` and `seed` count from 0."""
    return Run(directory / experiment.name / f"fold-{fold}-seed-{seed}")


def write_results(study: Study, samples: Sequence[Sample], directory: Path, fold_count: int, *, on_jax: bool) -> Path:
    """Write the page and its chart beside `directory`, which holds the runs of `study`. Returns the page's path.

    `samples` has the images of all folds with their true groups. A seed counts once all its folds are finished.
    """
    grids = {each.name: grid for each in study.experiments if (grid := _find_runs(directory, each, fold_count))}
    metrics, image_count = _estimate_study(study.metric, samples, grids)
    effects = {claim: metrics[claim.better] - metrics[claim.worse] for claim in study.claims if {*claim} <= {*grids}}
    method = f"{image_count:,} images in {fold_count} folds, trained with {'JAX' if on_jax else 'TensorFlow'}."
    include_time = study.compares_time and not on_jax
    sections = [f"# {study.title}", method, _format_metrics(study, grids, metrics, include_time=include_time)]
    if grids:
        plot_study(study, metrics, effects, {name: grid[0] for name, grid in grids.items()}).save(
            directory.parent, directory.name
        )
        sections.append(f"![Test metrics, validation accuracy by epoch, and effect sizes]({directory.name}.svg)")
    sections += ["## Claims", _format_claims(study, effects), "## Commands"]
    sections.append(f"`FOLD.csv` is one fold of `${study.source_variable}`. Each run also sets `seed`.")
    commands = [
        [each.name, f"`plantkeras train FOLD.csv {' '.join(each.train_arguments)}`"] for each in study.experiments
    ]
    if pretraining := study.pretraining:
        command = f"`plantkeras train $PRETRAINING {' '.join(pretraining.train_arguments)} --out {pretraining.name}`"
        commands.insert(0, [pretraining.name, command])
    sections.append(_format_table(["Row", "Command"], commands))
    path = directory.with_suffix(".md")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    return path


def _find_runs(directory: Path, experiment: Experiment, fold_count: int) -> RunGrid:
    grid = ([get_run(directory, experiment, fold, seed) for fold in range(fold_count)] for seed in count())
    return list(takewhile(lambda runs: all(run.metrics_file.is_file() for run in runs), grid))


def _estimate_study(
    metric: str, samples: Sequence[Sample], grids: dict[str, RunGrid]
) -> tuple[dict[str, Estimate], int]:
    """Return the estimate of each experiment on the images that all of them tested, and the number of those."""
    tables = {name: list(map(_read_out_of_fold, grid)) for name, grid in grids.items()}
    shared = [each for each in samples if all(each.sha256 in table for seeds in tables.values() for table in seeds)]
    classes, experiments = sorted({sample.label for sample in samples}), {}
    for name, seeds in tables.items():
        predicted = [encode_labels([table[sample.sha256][0] for sample in shared], classes) for table in seeds]
        experiments[name] = OutOfFold(np.array(predicted), np.array([seeds[0][each.sha256][1] for each in shared]))
    labels = encode_labels([sample.label for sample in shared], classes)
    return estimate_metrics(metric, labels, encode_groups(shared), experiments), len(shared)


def _read_out_of_fold(runs: Sequence[Run]) -> dict[str, tuple[str | None, int]]:
    """Return the predicted label and the fold index of each test image of `runs`, by SHA-256."""
    return {
        sample.sha256: (prediction.label, fold)
        for fold, test in enumerate(read_predictions(run, "test") for run in runs)
        for sample, prediction in zip(test.samples, test.predictions, strict=True)
    }


def _format_metrics(
    study: Study, grids: dict[str, RunGrid], metrics: dict[str, Estimate], *, include_time: bool
) -> str:
    header = ["Row", "Published", METRIC_TITLES[study.metric], INTERVAL_TITLE, "Seeds", "Parameters"]
    header += ["Training time"] * include_time
    rows = []
    for experiment in study.experiments:
        cells = [experiment.name, "–" if experiment.published_value is None else f"{experiment.published_value:.2%}"]
        if grid := grids.get(experiment.name):
            estimate, costs = metrics[experiment.name], [run.costs for runs in grid for run in runs]
            cells += [f"{estimate.value:.2%}", format_interval(estimate.interval), str(len(grid))]
            cells += [f"{costs[0]['parameters']:,}"]
            cells += [f"{fmean(each['training_seconds'] for each in costs):,.0f} s"] * include_time
        else:
            cells += ["did not finish", *[""] * (len(header) - 3)]
        rows.append(cells)
    return _format_table(header, rows)


def _format_claims(study: Study, effects: dict[Claim, Estimate]) -> str:
    rows = []
    for claim in study.claims:
        cells = ["", "", "not tested"]
        if effect := effects.get(claim):
            value, lower, upper = (f"{100 * each:+.1f}" for each in (effect.value, *effect.interval))
            cells = [value, f"{lower} to {upper}", format_verdict(effect)]
        rows.append([str(claim), *cells])
    return _format_table(["Claim", "Effect, in points", INTERVAL_TITLE, "Verdict"], rows)


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
