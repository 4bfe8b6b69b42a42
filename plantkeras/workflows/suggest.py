"""`plantkeras suggest`: the images that are most worth labeling. TensorFlow is imported late."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.images.inputs import get_image_path, iterate_images
from plantkeras.recipes import DEFAULT_RECIPE, Recipe, load_recipe
from plantkeras.runs import Run
from plantkeras.surveys.output_files import list_output_files, write_tables
from plantkeras.tasks import restore_task
from plantkeras.training.active_learning.pool import MAX_CANDIDATES, Pool, read_pool
from plantkeras.training.active_learning.suggestion_table import create_suggestion_table
from plantkeras.training.aspect_ratio import choose_aspect_ratio
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import format_count

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Suggestions:
    """The table at `path`, and the paths of its `photos`, best first."""

    path: Path
    photos: list[Path]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        command = shlex.join(["plantkeras", "review", str(self.path)])
        return f"Listed {format_count(len(self.photos), 'image')} in {self.path}. To label them: {command}"


def suggest(
    photos: PathLike | Iterable[PathLike],
    *,
    count: int,
    out: PathLike,
    model: PathLike | None = None,
    recipe: PathLike | Recipe | None = None,
) -> Suggestions:
    """Select varied and typical images, with at most one view of each leaf, and list them in a table for labeling.

    Args:
        photos: Image files and directories.
        count: How many to select. There are fewer if the images show fewer leaves.
        out: A new .csv or .xlsx file. It has `path` and an empty `label`, and is a source once that is filled in.
        model: A run. Images that it is uncertain of are favored, and those that it has labels for are left out.
        recipe: Without `model`, the recipe whose pretrained backbone embeds the images. The default is that of `train`.

    Raises:
        InputError: If an argument is invalid, or no image is left to select.
    """
    if not 1 <= count <= MAX_CANDIDATES:
        raise InputError(f"--count must be from 1 to {MAX_CANDIDATES:,}, not {count}.")
    (output_path,) = list_output_files(Path(out).expanduser(), has_groups=False)
    run = None if model is None else Run.open(model)
    recipe = _choose_recipe(run, recipe)
    with suppress_native_logs():
        pool = read_pool(_list_paths(photos), run)
        from plantkeras.models.factory import list_scale_groups
        from plantkeras.models.loading import load_keras_model
        from plantkeras.training.active_learning.pool_outputs import compute_pool_outputs
        from plantkeras.training.active_learning.selection import select_images
        from plantkeras.training.distributed.error_translation import translate_tensorflow_errors

        samples = pool.samples
        with translate_tensorflow_errors(recipe):
            network = load_keras_model(run) if run else _build_untrained_network(recipe, pool)
            embeddings, outputs = compute_pool_outputs(network, recipe, samples)

    task_name = run.config.get("task", "multiclass") if run else ""
    has_labels = task_name not in ("", "segmentation")
    rows = select_images(
        embeddings,
        count,
        probabilities=np.array([each["probabilities"] for each in outputs]) if has_labels else None,
        groups=[sample.group for sample in samples],
        labeled=range(len(pool.labeled)),
        is_multilabel=task_name == "multilabel",
        scale_groups=list_scale_groups(network, recipe),
    )
    if len(rows) < count:
        leaves = format_count(len(rows), "unlabeled leaf", "unlabeled leaves")
        log_info(f"The images show only {leaves}, so the table has fewer rows than --count {count}.")
    paths = [samples[row].path for row in rows]
    predictions = list(map(restore_task(run.config).decode_outputs, (outputs[row] for row in rows))) if run else []
    table = create_suggestion_table(paths, predictions, task_name, make_absolute(output_path).parent)
    write_tables(output_path, table, None)
    return Suggestions(output_path, paths)


def _choose_recipe(run: Run | None, recipe: PathLike | Recipe | None) -> Recipe:
    if run:
        if recipe is not None:
            raise InputError("--recipe does not apply with --model, whose own backbone embeds the images. Give one.")
        run.require_keras_file()
        return run.recipe
    recipe = load_recipe(recipe or DEFAULT_RECIPE)
    if not recipe.pretrained or recipe.init_from:
        raise InputError("--recipe needs pretrained=true and no init_from. For a trained backbone, give --model.")
    return recipe


def _list_paths(photos: PathLike | Iterable[PathLike]) -> list[Path]:
    paths = []
    for image in iterate_images(photos):
        if (path := get_image_path(image)) is None:
            raise InputError("suggest lists images by path, so it takes files and directories, not bytes or arrays.")
        if not os.path.lexists(absolute := make_absolute(Path(path))):
            raise InputError(f"{path} does not exist. Give image files, or a directory of them.")
        paths.append(absolute)
    if not paths:
        raise InputError("photos is empty. Give image files, or a directory of them.")
    return paths


def _build_untrained_network(recipe: Recipe, pool: Pool) -> keras.Model:
    """Return the network that `train` would begin with on the images of `pool`, so that they share embeddings."""
    from plantkeras.conversion.tracing import round_kernels
    from plantkeras.models.factory import build_network
    from plantkeras.models.registry import get_max_aspect_ratio

    max_ratio = get_max_aspect_ratio(recipe.model, recipe.image_size)
    network = build_network(
        replace(recipe, aspect_ratio=recipe.aspect_ratio or choose_aspect_ratio(pool.sizes, max_ratio)), 2
    )
    round_kernels(network)
    return network
