"""The files of a finished run."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from importlib.metadata import version

import numpy as np

from plantkeras.conversion.converter import attach_head
from plantkeras.datasets.manifest import Manifest, write_samples
from plantkeras.datasets.prepared_records import list_record_directories
from plantkeras.evaluation.intervals import Metrics
from plantkeras.exporters.saved_model import write_saved_model
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.small_sources import compute_small_source_metrics
from plantkeras.inference.scoring import Scorer
from plantkeras.recipes import Recipe
from plantkeras.reports.model_card import render_model_card
from plantkeras.reports.run_report import Report
from plantkeras.runs import FORMAT, Run
from plantkeras.splitting.mask_split import write_masked_samples
from plantkeras.splitting.training_data import write_training_data
from plantkeras.training.context import TrainedModel
from plantkeras.training.dataset import Dataset
from plantkeras.utils.console import log_info
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.files import remove_path, write_atomically, write_json

LIBRARIES = (
    "plantkeras",
    "tensorflow",
    "keras",
    "keras-hub",
    "ai-edge-litert",
    "onnxruntime",
    "numpy",
    "opencv-python-headless",
)
_POOLED_ONLY = ("classes", "confusion", "sources")


@contextmanager
def write_models(run: Run, model: TrainedModel) -> Iterator[None]:
    """Write the file to score. Write the other models in the background, and wait for them as the block ends."""
    log_info("Saving the models.")
    write_converted_models(run, model)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(_write_tensorflow_models, run, model)
        yield
        future.result()


def write_converted_models(run: Run, model: TrainedModel) -> None:
    """Write model.onnx and model.tflite."""
    converted = attach_head(model.converted_backbone, model.build_head_model(), model.verdict.metadata)
    for path, content in (run.onnx_file, converted.to_onnx()), (run.litert_file, converted.to_litert()):
        with write_atomically(path) as partial:
            partial.write_bytes(content)


def _write_tensorflow_models(run: Run, model: TrainedModel) -> None:
    keras_model = model.build_keras_model()
    with write_atomically(run.keras_file) as partial:
        keras_model.save(partial)
    remove_path(run.saved_model)  # A resumed run may have written it before.
    write_saved_model(keras_model, run.saved_model)


def write_results(
    run: Run, recipe: Recipe, dataset: Dataset, model: TrainedModel, test: Scorer, folds: Sequence[LabeledPredictions]
) -> None:
    """Write the split, metrics, history, report and model card, then config.json, which marks the run finished.

    `folds` has the predictions for each fold of `--folds`.
    """
    _write_dataset_files(run, dataset)
    _write_training_files(run, model)
    skipped = Manifest([*dataset.manifest.samples, *test.unreadable.values()]).skipped
    metrics = {"test": test.metrics, **_compute_held_out_metrics(model, folds), "skipped": skipped}
    write_json(run.metrics_file, metrics)
    for head, _, details in test.results:
        head.write_results(details, run, model.cross_fitted)
    if folds:
        numbers = [number for number, fold in enumerate(folds, 1) for _ in fold.samples]
        LabeledPredictions.concatenate(folds).write_predictions(run.out_of_fold_file, fold=numbers)

    config = {"format": FORMAT, **dataset.get_plan(recipe), **model.verdict.metadata, "head": model.probe_settings}
    config["records"] = list(map(str, list_record_directories(dataset.manifest.samples)))
    config["versions"] = {name: version(name) for name in LIBRARIES}
    remove_path(run.charts)
    title, held_out = run.path.resolve().name, model.cross_fitted or model.calibration.predictions
    Report(
        title,
        test.results,
        metrics,
        dataset.findings,
        skipped,
        config["recipe"],
        held_out,
        model.history,
        model.filters,
    ).write(run)
    card = render_model_card(run, config, model.verdict.heads, date.today(), dataset.findings)
    with write_atomically(run.model_card_file) as partial:
        partial.write_text(card, encoding="utf-8")
    write_json(run.config_file, config)


def _compute_held_out_metrics(model: TrainedModel, folds: Sequence[LabeledPredictions]) -> Metrics:
    """Return those of `val`, `small_sources` and `cross_validation` that the run has."""
    compute_metrics = model.verdict.heads.compute_metrics
    small_sources = compute_small_source_metrics(model.calibration.predictions, model.small_sources, compute_metrics)
    metrics = {"val": compute_metrics(model.validation), "small_sources": small_sources}
    if folds:
        by_fold = [
            {key: value for key, value in compute_metrics(fold).items() if key not in _POOLED_ONLY} for fold in folds
        ]
        metrics["cross_validation"] = compute_metrics(LabeledPredictions.concatenate(folds)) | {"folds": by_fold}
    return {name: each for name, each in metrics.items() if each}


def _write_training_files(run: Run, model: TrainedModel) -> None:
    history = model.history or model.fitted_layers[0].history
    write_csv(run.history_file, list(history[0]), (list(row.values()) for row in history))
    if model.filters is not None:
        with write_atomically(run.filters_file) as partial:
            np.save(partial, model.filters, allow_pickle=False)


def _write_dataset_files(run: Run, dataset: Dataset) -> None:
    """Write the split of `dataset`, and what later commands need to exclude its training samples."""
    write_samples(run.split_file, dataset.manifest.samples)
    if dataset.inherited:
        write_samples(run.inherited_file, dataset.inherited)
    if dataset.masked.samples:
        write_masked_samples(run.masks_file, dataset.masked.samples)
    write_training_data(run, dataset.training_data)
