"""One training of a recipe on a split data set, for `train`, each of its folds, and each trial of `search`."""

from typing import TYPE_CHECKING

from plantkeras.errors import InputError
from plantkeras.heads.calibration.text import format_calibration
from plantkeras.images.preprocessing import Preprocessor
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.splitting.small_sources import find_small_sources
from plantkeras.training.dataset import Dataset
from plantkeras.utils.console import log_info
from plantkeras.utils.files import get_cache_directory
from plantkeras.utils.text import format_count

if TYPE_CHECKING:
    import keras

    from plantkeras.training.context import TrainedModel, TrainingContext


def train_model(run: Run, recipe: Recipe, dataset: Dataset) -> TrainedModel:
    """Return the trained and calibrated network. The test split plays no part.

    `run` holds the checkpoint, and `recipe` comes from `resolve_aspect_ratio`.
    """
    if not (recipe.frozen or dataset.heads.logit_count):
        raise InputError("without labels the backbone cannot be trained. Use --recipe fast, or --set frozen=true.")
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
    if risk := result.calibration.risk:
        shifted_sources = {name for name, is_shifted in result.small_sources.items() if is_shifted}
        log_info(format_calibration(risk, recipe.max_error, shifted_sources))
    return result


def create_network(recipe: Recipe, dataset: Dataset) -> keras.Model:
    """Return the network of `recipe` with its initial weights, and log the devices and the input's shape."""
    from plantkeras.conversion.quantization import round_kernels
    from plantkeras.training.distributed.strategy import get_distributed_context
    from plantkeras.training.initialization import initialize_network

    distributed = get_distributed_context()
    precision = f"frozen {recipe.litert} backbone" if recipe.frozen else distributed.resolve_precision(recipe.precision)
    log_info(f"Devices: {distributed.describe_devices()}; {precision}")

    network = initialize_network(recipe, dataset.heads)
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
    small_sources = find_small_sources([each for each in manifest.included_samples if each.label and recipe.frozen])
    references = [sample for sample in manifest.get_split("train") if sample.source not in small_sources]
    pipeline = InputPipeline(records, preprocessor, recipe.augment, references)
    return TrainingContext(recipe, dataset.heads, manifest, pipeline, get_distributed_context(), run, small_sources)
