"""One training of a recipe on a split data set, for `train`, each of its folds, and each trial of `search`."""

from typing import TYPE_CHECKING

from plantkeras.errors import InputError
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.recipes import Recipe
from plantkeras.reports.calibration_text import format_calibration
from plantkeras.runs import Run
from plantkeras.splitting.small_sources import find_small_sources
from plantkeras.tasks import create_dataset_task
from plantkeras.training.dataset import Dataset
from plantkeras.utils.console import log_info
from plantkeras.utils.files import get_cache_directory
from plantkeras.utils.text import format_count

if TYPE_CHECKING:
    import keras

    from plantkeras.training.context import TrainedModel, TrainingContext, TrainingResult


def train_model(run: Run, recipe: Recipe, dataset: Dataset) -> TrainingResult:
    """Return the trained and calibrated network. The test split plays no part.

    `run` holds the checkpoint, and `recipe` comes from `resolve_aspect_ratio`.
    """
    from plantkeras.training.distributed.error_translation import translate_tensorflow_errors
    from plantkeras.training.end_to_end.fine_tuning import train_end_to_end
    from plantkeras.training.probe.linear_probe import train_linear_probe

    with translate_tensorflow_errors(recipe):
        network = create_network(recipe, dataset)
        context = create_context(run, recipe, dataset, network)
        context.distributed.run_on_chief(dataset.write_plan, run, recipe)
        result = (train_linear_probe if recipe.frozen else train_end_to_end)(context, network)
    if failure_count := len(context.pipeline.segmentation_failures):
        log_info(f"No leaf was found in {format_count(failure_count, 'image')}, which were not segmented.")
    log_info(format_calibration(result.risk, recipe.max_error, result.target_sources))
    return result


def train_unlabeled_model(run: Run, recipe: Recipe, dataset: Dataset) -> TrainedModel:
    """Return the frozen network with an OOD detector, in place of `train_model` if `dataset` has only masks."""
    if not recipe.frozen:
        raise InputError("without labels the backbone cannot be trained. Use --recipe fast, or --set frozen=true.")
    from plantkeras.training.distributed.error_translation import translate_tensorflow_errors
    from plantkeras.training.distributed.strategy import get_distributed_context
    from plantkeras.training.mask_ood import train_ood_detector

    with translate_tensorflow_errors(recipe):
        network = create_network(recipe, dataset)
        get_distributed_context().run_on_chief(dataset.write_plan, run, recipe)
        return train_ood_detector(recipe, dataset.masked.get_split("train"), network)


def create_network(recipe: Recipe, dataset: Dataset) -> keras.Model:
    """Return the network of `recipe` with its initial weights, and log the devices and the input's shape."""
    from plantkeras.conversion.tracing import round_kernels
    from plantkeras.training.distributed.strategy import get_distributed_context
    from plantkeras.training.initialization import initialize_network

    distributed = get_distributed_context()
    precision = f"frozen {recipe.litert} backbone" if recipe.frozen else distributed.resolve_precision(recipe.precision)
    log_info(f"Devices: {distributed.describe_devices()}; {precision}")

    network = initialize_network(recipe, create_dataset_task(dataset.manifest))
    if recipe.frozen and (recipe.litert == "int8-weights" or (recipe.pretrained and not recipe.init_from)):
        round_kernels(network)  # The head is then fitted to the weights that an int8 export holds.
    height, width = network.inputs[0].shape[1:3]
    rotation = "; portrait images are rotated to fit" if width > height else ""
    log_info(f"Input: {width} × {height} pixels (aspect_ratio={recipe.aspect_ratio:.3g}){rotation}.")
    return network


def create_context(run: Run, recipe: Recipe, dataset: Dataset, network: keras.Model) -> TrainingContext:
    """Write the records that the cache lacks, and return a context whose pipeline feeds `network`."""
    from plantkeras.training.context import TrainingContext
    from plantkeras.training.distributed.strategy import get_distributed_context
    from plantkeras.training.input_pipeline.pipeline import InputPipeline
    from plantkeras.training.input_pipeline.records import ensure_records

    manifest, preprocessor = dataset.manifest, Preprocessor.from_tensors(network.inputs)
    records = ensure_records(manifest.included_samples, get_cache_directory("records"))
    # Reference images key the cached embeddings of every variant, which new labels in a small source must not change.
    small_sources = find_small_sources(manifest.included_samples) if recipe.frozen else set()
    references = [sample for sample in manifest.get_split("train") if sample.source not in small_sources]
    pipeline = InputPipeline(records, preprocessor, recipe.augment, references)
    task, has_masks = create_dataset_task(manifest), bool(dataset.masked.samples)
    return TrainingContext(recipe, task, manifest, pipeline, get_distributed_context(), run, has_masks)
