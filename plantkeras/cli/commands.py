"""Calls the Python function of a command with the parsed options as keywords, and prints its result.

`--help` imports this module, so everything slow is imported on first use.
"""

import errno
import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import plantkeras


def run_command(argv: list[str], command: str, **options: Any) -> bool:
    """Run `command` with the `options` that were parsed from `argv`. Return whether every image was readable."""
    if command in ("predict", "measure"):
        from plantkeras.cli import results

        return results.print_predictions(**options) if command == "predict" else results.print_measurements(**options)
    as_json = options.pop("json", False)
    result: Any
    match command:
        case "train":
            result = _run_train(argv, _parse_settings(options.pop("set")), **options)
        case "search":
            result = _run_search(_parse_settings(options.pop("set")), **options)
        case "recipes":
            result = _format_recipes(**options)
        case "review":
            result = path if (path := plantkeras.review(**options)).exists() else None
        case _:
            result = getattr(plantkeras, command)(**options)
    if as_json:
        print(json.dumps(result.metrics if command == "evaluate" else result.as_dict()))
    elif result is not None:
        print(result)
    return not (command == "explain" and result.failed)


def _run_train(argv: list[str], settings: dict[str, Any], recipe: str, out: str = "", **options: Any) -> object:
    from plantkeras.runs import Run

    loaded = plantkeras.recipes.load_recipe(recipe, settings)  # Rejects a key such as out.
    resume_flags = [] if "resume" in options else ["--resume"]
    if not out and "resume" not in options:
        out = str(Run.create_timestamped(loaded.name or loaded.model).path)
        resume_flags = ["--out", out, "--resume"]
    with _add_resume_hint(f"To resume: {shlex.join(['plantkeras', *argv, *resume_flags])}"):
        return plantkeras.train(recipe=recipe, out=out or None, **settings, **options)


def _run_search(settings: dict[str, Any], recipe: str, grid: dict[str, str], **options: Any) -> object:
    separator = re.compile(r",(?![^\[]*\])")  # A comma inside brackets belongs to one value: blocks=[4,5],[5].
    values = {key: list(map(plantkeras.recipes.parse_setting, separator.split(text))) for key, text in grid.items()}
    plantkeras.recipes.load_recipe(recipe, settings)  # Rejects a key such as out.
    with _add_resume_hint("To resume, repeat the same command."):
        return plantkeras.search(recipe=recipe, grid=values, **settings, **options)


def _format_recipes(name: str = "") -> str:
    if not name:
        recipes = plantkeras.recipes.load_built_in_recipes()
        return "\n".join(f"{key:18} {recipe.description}" for key, recipe in recipes.items())
    plantkeras.recipes.load_recipe(name)  # Rejects an invalid file.
    return str(plantkeras.recipes.read_recipe_text(name)).removesuffix("\n")


def _parse_settings(texts: dict[str, str]) -> dict[str, Any]:
    return {key: plantkeras.recipes.parse_setting(text) for key, text in texts.items()}


@contextmanager
def _add_resume_hint(hint: str) -> Iterator[None]:
    """Add `hint` as a note to an interrupt or an OSError, unless an unwritable path would cause it again."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if getattr(error, "errno", None) not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR):
            error.add_note(hint)
        raise
