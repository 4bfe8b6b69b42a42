"""The parity check of the model files that `train` writes beside the one that it scores."""

from pathlib import Path

from plantkeras.datasets.manifest import Manifest
from plantkeras.exporters.parity import ParityResult, benchmark_runtime, describe_precision_remedy, is_numerically_equal
from plantkeras.exporters.parity_images import load_model_inputs, select_parity_samples, subsample_evenly
from plantkeras.exporters.runtimes import Runtime, load_litert, load_saved_model
from plantkeras.inference.predictor import Predictor
from plantkeras.recipes.recipe import LiteRTPrecision
from plantkeras.runs import Run
from plantkeras.utils.console import log_info
from plantkeras.utils.files import remove_path
from plantkeras.utils.text import format_count

EXACT_IMAGE_COUNT = 3
"""A file that computes in float32, and gives the scored file's numbers for this many images, is checked no further."""


def remove_disagreeing_files(run: Run, manifest: Manifest, predictor: Predictor, precision: LiteRTPrecision) -> None:
    """Delete model.tflite or saved_model of `run` if it agrees less than is required with `predictor`, and say so."""
    samples = select_parity_samples(manifest)
    first_samples = [] if precision == "int8" else subsample_evenly(samples, EXACT_IMAGE_COUNT)
    exact_images = load_model_inputs(first_samples, predictor.preprocessor)
    exact_predictions = list(map(predictor.predict_inputs, exact_images))

    def check_file(path: Path, runtime: Runtime) -> None:
        pairs = zip(exact_predictions, map(runtime, exact_images), strict=True)
        if exact_images and all(is_numerically_equal(predictor.heads, *pair) for pair in pairs):
            return
        if not (images := load_model_inputs(samples, predictor.preprocessor)):
            raise OSError(f"{path.name} cannot be checked: the images have moved or changed during training.")
        expected, actual = (benchmark_runtime(each, images)[0] for each in (predictor.predict_inputs, runtime))
        if not (agreement := ParityResult.from_predictions(predictor.heads, expected, actual)).reaches_minimum:
            remove_path(path)
            log_info(
                f"Warning: the run has no {path.name}. It agreed with {run.scored_file.name} on {agreement}, over "
                f"{format_count(len(images), 'image')}, which is below {agreement.requirement}. "
                f"{describe_precision_remedy(precision)} to get it."
            )

    for path, load_runtime in (run.litert_file, load_litert), (run.saved_model, load_saved_model):
        if path != run.scored_file:
            check_file(path, load_runtime(path, predictor.heads))
