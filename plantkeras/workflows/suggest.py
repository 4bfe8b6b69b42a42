"""`plantkeras suggest`: the images that are most worth labeling. TensorFlow is imported late."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.recipes import DEFAULT_RECIPE, Recipe, load_recipe
from plantkeras.runs import Run
from plantkeras.surveys.output_files import list_output_files, write_tables
from plantkeras.training.active_learning.pool import MAX_CANDIDATES, read_pool
from plantkeras.training.active_learning.suggestion_table import create_suggestion_table
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import format_count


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
        pool = read_pool(photos, run)
        from plantkeras.training.active_learning.pool_outputs import select_from_pool

        paths, predictions = select_from_pool(pool, count, recipe, run)
    if len(paths) < count:
        leaves = format_count(len(paths), "unlabeled leaf", "unlabeled leaves")
        log_info(f"The images show only {leaves}, so the table has fewer rows than --count {count}.")
    task = run.config.get("task", "") if run else ""
    table = create_suggestion_table(paths, predictions, task, make_absolute(output_path).parent)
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
