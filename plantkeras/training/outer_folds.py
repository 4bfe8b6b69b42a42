"""`train --folds`: grouped cross-validation in which every image is tested exactly once."""

import gc
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.errors import InputError
from plantkeras.heads.base import Annotations
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.logit_head import MISSING
from plantkeras.inference.predictor import Predictor
from plantkeras.inference.scoring import Scorer
from plantkeras.predictions import Prediction
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.splitting.folds import split_grouped_folds
from plantkeras.splitting.stratified import split_training_fold
from plantkeras.training.dataset import Dataset
from plantkeras.training.distributed.cluster import read_cluster
from plantkeras.training.fitting import create_context, train_model
from plantkeras.utils.console import log_info, track_progress
from plantkeras.utils.files import read_json, remove_path, write_json

if TYPE_CHECKING:
    from plantkeras.training.context import TrainedModel


def assign_folds(dataset: Dataset, fold_count: int, recipe: Recipe) -> dict[Sample, int]:
    """Return the fold of each sample, from 0, by group and stratified by label. The given splits play no part.

    A group that a run in `init_from` was trained on is in no fold.

    Raises:
        InputError: If `fold_count` is not from 2 to the number of groups, or a fold leaves too little to train on.
    """
    if not (heads := dataset.heads).logit_count:
        raise InputError("--folds cross-validates labels, and no image has one. Remove it.")
    samples = [sample for sample in dataset.manifest.included_samples if sample.group not in dataset.inherited_groups]
    groups = [sample.group for sample in samples]
    if not isinstance(fold_count, int) or not 2 <= fold_count <= len(set(groups)):
        raise InputError(f"--folds must be from 2 to the number of groups, {len(set(groups)):,}, not {fold_count!r}.")
    if read_cluster().worker_count > 1:
        raise InputError("--folds runs on one machine. Unset TF_CONFIG.")
    strata = heads.encode_strata(heads.encode_targets(samples))
    folds = [fold.held_out for fold in split_grouped_folds(strata, groups, fold_count, recipe.seed)]
    for number, rows in enumerate(folds, 1):
        try:
            _check_training_samples(dataset, {samples[row] for row in rows}, recipe)
        except InputError as error:
            raise InputError(f"fold {number} of {fold_count} leaves too little to train on: {error}") from None
    return {samples[row]: index for index, rows in enumerate(folds) for row in rows}


def _check_training_samples(dataset: Dataset, test_samples: set[Sample], recipe: Recipe) -> None:
    """Raise `InputError` unless `recipe` can be trained without `test_samples`."""
    training = [sample for sample in dataset.manifest.included_samples if sample not in test_samples]
    if len({sample.group for sample in training}) < 2:
        raise InputError("the other folds need two groups. Use more folds, or add groups.")
    for head, _ in dataset.heads.logit_heads:
        if len({tuple(row) for row in head.encode_targets(training) if row[0] != MISSING}) < 2:
            raise InputError(
                f"the other folds have fewer than two {head.noun}. Use more folds, or annotate more groups."
            )
    if not recipe.frozen:
        split_fold(dataset, test_samples, recipe)


def cross_validate(
    run: Run, recipe: Recipe, dataset: Dataset, model: TrainedModel, fold_indices: Mapping[Sample, int]
) -> list[LabeledPredictions]:
    """Return each fold's predictions by `recipe`. `model` is the run's own, whose backbone may be frozen."""
    from plantkeras.training.probe.outer_folds import predict_probe_folds

    fold_count, folds = max(fold_indices.values()) + 1, list[LabeledPredictions]()
    if recipe.frozen:
        predictions = predict_probe_folds(create_context(run, recipe, dataset, model.network), model, fold_indices)
        predictions = iter(track_progress(predictions, "Cross-validating", total=fold_count))
    else:
        predictions = _predict_trained_folds(run, recipe, dataset, fold_indices, fold_count)
    try:
        folds.extend(predictions)
    except InputError as error:
        raise InputError(f"fold {len(folds) + 1} of {fold_count} leaves too little to train on: {error}") from None
    return folds


def _predict_trained_folds(
    run: Run, recipe: Recipe, dataset: Dataset, fold_indices: Mapping[Sample, int], fold_count: int
) -> Iterator[LabeledPredictions]:
    """Yield each fold's predictions. `run` keeps them and the current checkpoint, so that it can be resumed."""
    from plantkeras.training.run_files import write_converted_models

    for index in range(fold_count):
        samples = [sample for sample in dataset.manifest.included_samples if fold_indices.get(sample) == index]
        fold_run = Run(run.folds / f"{index + 1}-of-{fold_count}")
        stored_file = fold_run.path.with_suffix(".json")
        if not stored_file.is_file():
            log_info(f"Fold {index + 1} of {fold_count}")
            fold_run.path.mkdir(parents=True, exist_ok=True)
            manifest = split_fold(dataset, set(samples), recipe)
            model = train_model(fold_run, recipe, replace(dataset, manifest=manifest, masked=Manifest([])))
            write_converted_models(fold_run, model)
            scorer = Scorer(Predictor(fold_run.scored_file), Annotations(Manifest(samples), Manifest([])))
            if (scored := scorer.predictions) is None or scorer.unreadable:
                raise OSError(
                    f"fold {index + 1} cannot be scored: {Manifest([*scorer.unreadable.values()]).skipped[0]}"
                )
            write_json(stored_file, {"predictions": list(map(vars, scored.predictions))})
            del model
            remove_path(fold_run.path)
            gc.collect()
        predictions = [Prediction(**fields) for fields in read_json(stored_file)["predictions"]]
        yield LabeledPredictions(samples, dataset.manifest.classes, predictions)


def split_fold(dataset: Dataset, test_samples: set[Sample], recipe: Recipe) -> Manifest:
    """Return a manifest that tests on `test_samples`, and takes a new validation split from the other samples."""
    samples = dataset.manifest.included_samples
    return split_training_fold(samples, test_samples, dataset.inherited_groups, recipe.seed, recipe.val_share)
