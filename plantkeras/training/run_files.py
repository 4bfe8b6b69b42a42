"""The files of a finished run."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from importlib.metadata import version

import numpy as np

from plantkeras.conversion.converter import attach_head
from plantkeras.datasets.manifest import Manifest, write_samples
from plantkeras.datasets.prepared_records import list_record_directories
from plantkeras.evaluation.label_issues import write_label_issues
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.evaluation.out_of_fold import OutOfFoldPredictions
from plantkeras.evaluation.small_sources import compute_small_source_metrics
from plantkeras.exporters.saved_model import write_saved_model
from plantkeras.heads.masks.decoder import add_decoder_to_head, add_decoder_to_model
from plantkeras.inference.scoring import TimedPredictor
from plantkeras.inference.split_scores import SplitScores
from plantkeras.models.factory import build_inference_model, extract_head
from plantkeras.models.leaf_check import add_leaf_check_to_head, add_leaf_check_to_model
from plantkeras.recipes import Recipe
from plantkeras.reports.model_card import render_model_card
from plantkeras.reports.run_report import write_report
from plantkeras.runs import FORMAT, Run
from plantkeras.splitting.mask_split import write_masked_samples
from plantkeras.splitting.small_sources import find_small_sources
from plantkeras.splitting.training_data import write_training_data
from plantkeras.tasks import get_label_thresholds, restore_task
from plantkeras.training.context import TrainedModel, TrainingResult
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
def write_models(run: Run, result: TrainedModel) -> Iterator[None]:
    """Write the file to score. Write the other models in the background, and wait for them as the block ends."""
    log_info("Saving the models.")
    write_converted_models(run, result)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(_write_tensorflow_models, run, result)
        yield
        future.result()


def write_converted_models(run: Run, result: TrainedModel) -> None:
    """Write model.onnx, if the network converts to it, and model.tflite."""
    head = add_leaf_check_to_head(extract_head(result.network, result.verdict), result.network)
    head = add_decoder_to_head(head, result.decoder) if result.decoder else head
    converted = attach_head(result.converted_backbone, head, result.metadata)
    for path, content in (run.onnx_file, converted.to_onnx()), (run.litert_file, converted.to_litert()):
        if content:
            with write_atomically(path) as partial:
                partial.write_bytes(content)


def _write_tensorflow_models(run: Run, result: TrainedModel) -> None:
    model = add_leaf_check_to_model(build_inference_model(result.network, result.verdict))
    model = add_decoder_to_model(model, result.decoder) if result.decoder else model
    with write_atomically(run.keras_file) as partial:
        model.save(partial)
    remove_path(run.saved_model)  # A resumed run may have written it before.
    write_saved_model(model, run.saved_model)


def measure_costs(
    run: Run, model: TrainedModel, training_seconds: float, predictor: TimedPredictor
) -> dict[str, float]:
    """Return the contents of costs.json, once `predictor` has scored the test split."""
    return {
        "parameters": model.count_parameters(),
        "litert_bytes": run.litert_file.stat().st_size,
        "training_seconds": training_seconds,
        "photos_per_second": predictor.compute_throughput(),
    }


def write_results_and_config(
    run: Run,
    recipe: Recipe,
    dataset: Dataset,
    model: TrainedModel,
    scores: SplitScores,
    costs: dict[str, float],
    out_of_fold: OutOfFoldPredictions | None,
) -> None:
    """Write the split, metrics, history, report and model card, then config.json, which marks the run finished."""
    skipped = Manifest([*dataset.manifest.samples, *scores.unreadable]).skipped
    _write_dataset_files(run, dataset)
    write_json(run.costs_file, costs)
    history = model.history if isinstance(model, TrainingResult) else model.decoder_history
    write_csv(run.history_file, list(history[0]), (list(row.values()) for row in history))
    remove_path(run.charts)
    if scores.segmentation:
        scores.segmentation.write_scores(run.mask_scores_file)
    if isinstance(model, TrainingResult):
        _write_classifier_results(run, recipe, dataset, model, scores, skipped, out_of_fold)
    elif scores.segmentation:
        write_json(run.metrics_file, {"test": scores.metrics, "skipped": skipped})
        scores.segmentation.write_report(run, run.path.resolve().name, dataset.findings, skipped)

    config = {"format": FORMAT, **dataset.get_plan(recipe), **model.verdict.metadata, "head": model.head}
    config["records"] = list(map(str, list_record_directories(dataset.manifest.samples)))
    config["versions"] = {name: version(name) for name in LIBRARIES}
    with write_atomically(run.model_card_file) as partial:
        partial.write_text(render_model_card(run, config, date.today(), dataset.findings), encoding="utf-8")
    write_json(run.config_file, config)


def _write_classifier_results(
    run: Run,
    recipe: Recipe,
    dataset: Dataset,
    result: TrainingResult,
    scores: SplitScores,
    skipped: list[dict[str, str]],
    out_of_fold: OutOfFoldPredictions | None,
) -> None:
    """Write the metrics, predictions and report of a run with labels."""
    manifest, task, test = dataset.manifest, restore_task(result.verdict.metadata), scores.predictions
    assert test  # `read_dataset` requires test samples.
    metrics = {"test": scores.metrics, "val": task.compute_metrics(result.validation)}
    if recipe.frozen and (names := find_small_sources(manifest.included_samples)):
        arguments = result.held_out, names, result.target_sources, task.compute_metrics
        metrics["small_sources"] = compute_small_source_metrics(*arguments)
    if out_of_fold:
        folds = [task.compute_metrics(fold) for fold in out_of_fold.folds]
        folds = [{key: value for key, value in each.items() if key not in _POOLED_ONLY} for each in folds]
        metrics["cross_validation"] = task.compute_metrics(out_of_fold.pooled) | {"folds": folds}
        out_of_fold.write_predictions(run.out_of_fold_file)
    write_json(run.metrics_file, metrics | {"skipped": skipped})
    if result.training:
        write_label_issues(run.label_issues_file, LabeledPredictions.concatenate([result.training, test]))
    test.write_predictions(run.predictions_file)
    if result.filters is not None:
        with write_atomically(run.filters_file) as partial:
            np.save(partial, result.filters, allow_pickle=False)
    write_report(
        run.report_file,
        run.charts,
        title=run.path.resolve().name,
        test=test,
        metrics=scores.metrics,
        thresholds=get_label_thresholds(result.verdict.metadata),
        cross_validation=metrics.get("cross_validation"),
        small_sources=metrics.get("small_sources", {}),
        held_out=result.training or result.held_out,
        history=result.history,
        recipe=dataset.get_plan(recipe)["recipe"],
        findings=dataset.findings,
        skipped=skipped,
        filters=result.filters,
        segmentation=scores.segmentation,
    )


def _write_dataset_files(run: Run, dataset: Dataset) -> None:
    """Write the split of `dataset`, and what later commands need to exclude its training samples."""
    write_samples(run.split_file, dataset.manifest.samples)
    if dataset.inherited:
        write_samples(run.inherited_file, dataset.inherited)
    if dataset.masked.samples:
        write_masked_samples(run.masks_file, dataset.masked.samples)
    write_training_data(run, dataset.training_data)
