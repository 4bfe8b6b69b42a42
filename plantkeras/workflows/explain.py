"""`plantkeras explain`: saliency maps for a run's predictions."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.images.codec import RGBImage, decode_image, read_image_bytes
from plantkeras.images.inputs import iterate_images
from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import Prediction
from plantkeras.reports.explanations import (
    LEGENDS,
    Explanation,
    Explanations,
    render_gradients,
    render_heat_map,
)
from plantkeras.reports.html_pages import downscale_image, encode_thumbnail_uri
from plantkeras.runs import Run
from plantkeras.utils.console import log_info, suppress_native_logs, track_progress
from plantkeras.utils.files import PathLike, check_output_path, write_atomically
from plantkeras.utils.parallel import map_in_threads
from plantkeras.utils.text import truncate_stem

OUTPUT_SIDE, PREVIEW_SIDE = 768, 320


def explain(
    run: PathLike, photos: PathLike | Iterable[PathLike], *, method: str = "gradcam", out: PathLike | None = None
) -> Explanations:
    """Compute a saliency map for the label that `predict` gives each image.

    A multi-label model gets a map for each predicted label, and a model with grades one for any grade above the lowest.
    A model that was trained with masks also gets the outlines of the leaf and its lesions.

    Args:
        run: A finished run directory.
        photos: Image files, or directories of them.
        method: `gradcam`, `guided` (guided backpropagation) or `deconv` (deconvolution).
        out: A new directory, for a PNG file of each map and a page that shows them all. None writes nothing.

    Returns:
        An explanation for each map. An image with none of these gets one without a map, and so does an
        unreadable image, whose status is `error`.
    """
    if method not in LEGENDS:
        raise make_unknown_name_error("method", method, LEGENDS)
    directory = None if out is None else check_output_path(out)
    run = Run.open(run)
    run.require_keras_file()
    with suppress_native_logs():
        predictor = Predictor(run)
    # Unlike `predict`, this reports a TIFF file with several pages as an error.
    predictions = list(map_in_threads(predictor.predict_image, iterate_images(photos)))
    if not predictions or any(prediction.path is None for prediction in predictions):
        raise InputError("explain needs image files. Give their paths, or a directory of them.")

    with suppress_native_logs():
        explanations = list(_explain_predictions(run, predictor, predictions, method, directory))
    results = Explanations(method, explanations, [head.describe_status_limit({}) for head in predictor.heads])
    if directory:
        results.save(directory)
        log_info(f"Wrote the saliency maps, and a page that shows them all, to {directory}.")
    return results


def _explain_predictions(
    run: Run, predictor: Predictor, predictions: list[Prediction], method: str, directory: Path | None
) -> Iterator[Explanation]:
    """Yield an explanation for each of `predictions`. Only thumbnails are kept, which bounds the memory used."""
    get_explainer = cache(partial(_create_explainer, run, method))  # TensorFlow is loaded for the first map.
    render_saliency = render_heat_map if method == "gradcam" else render_gradients
    for prediction in track_progress(predictions, "Explaining"):
        if prediction.path is None or prediction.status == "error":
            yield Explanation(prediction)
            continue
        content = read_image_bytes(path := Path(prediction.path).expanduser())
        image = downscale_image(decode_image(content, min_side=OUTPUT_SIDE), OUTPUT_SIDE)
        inputs, rotation_count = predictor.preprocessor(content).inputs, -predictor.preprocessor.should_rotate(content)
        maps = []
        for subject, logit_weights in predictor.heads.list_explained_scores(prediction).items():
            saliency = np.rot90(get_explainer()(inputs, logit_weights), rotation_count)
            maps.append((subject, method, render_saliency(image, saliency)))
        maps += [overlay for head in predictor.heads for overlay in head.draw_overlays(predictor, content, image)]
        if not maps:
            yield Explanation(prediction, previews=(encode_thumbnail_uri(image, PREVIEW_SIDE),))
        for subject, kind, rendered in maps:
            file = _write_png(rendered, directory, path.stem, subject, kind) if directory else None
            previews = tuple(encode_thumbnail_uri(each, PREVIEW_SIDE) for each in (image, rendered))
            yield Explanation(prediction, file, previews, subject)


def _create_explainer(run: Run, method: str) -> Callable[[Any, Any], Any]:
    """Return the function from a model's inputs and the weights of its logits to a saliency map."""
    from plantkeras.explainability.grad_cam import GradCAM
    from plantkeras.explainability.guided_backprop import GuidedBackprop
    from plantkeras.models.loading import load_keras_model

    model = load_keras_model(run)
    explainer = GradCAM(model) if method == "gradcam" else GuidedBackprop(model, guided=method == "guided")
    if isinstance(explainer, GuidedBackprop) and not explainer.suits_architecture:
        log_info(f"{method} shows little of the leaf with this architecture. Try --method gradcam.")
    return explainer


def _write_png(image: RGBImage, directory: Path, stem: str, subject: str, method: str) -> Path:
    """Write `image` as STEM[-SUBJECT]-METHOD.png in `directory`, numbered if that file exists, and return its path."""
    stem = truncate_stem(f"{stem}-{re.sub(r'\W+', '_', subject)}" if subject else stem)
    names = (f"{stem}-{number}-{method}.png" if number > 1 else f"{stem}-{method}.png" for number in count(1))
    path = next(directory / name for name in names if not (directory / name).exists())
    directory.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as partial:
        partial.write_bytes(cv2.imencode(".png", image[..., ::-1])[1].tobytes())
    return path
