"""The command handlers. Each calls its workflow, prints the result and returns the exit code.

`--help` imports this module, so everything slow is imported on first use.
"""

import errno
import json
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import plantkeras

EXIT_SUCCESS, EXIT_FAILURE, EXIT_INPUT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130
_SURVEY_OPTIONS = ("group_by", "cluster_by", "path_column", "sheet", "boxes")
COLOR_NOTE = "Measuring by color alone, with no model: yellow, brown and red tissue counts as diseased. See --out."


def run_train(options: Namespace) -> int:
    from plantkeras.runs import Run

    settings = _parse_settings(options)
    recipe = plantkeras.recipes.load_recipe(options.recipe, settings)
    out = options.out if options.out or options.resume else Run.create_timestamped(recipe.name or recipe.model).path
    resume_flags = [*([] if options.out else ["--out", str(out)]), *([] if options.resume else ["--resume"])]
    keywords = settings | _get_source_options(options)  # `train` warns of the settings that have no effect.
    with _add_resume_hint(f"To resume: {shlex.join(['plantkeras', *options.argv, *resume_flags])}"):
        run = plantkeras.train(options.source, recipe, out=out, resume=options.resume, folds=options.folds, **keywords)
    return _print_result(run) if run else EXIT_SUCCESS


def run_evaluate(options: Namespace) -> int:
    result = plantkeras.evaluate(options.model, options.source, out=options.out, **_get_source_options(options))
    return _print_result(json.dumps(result.metrics) if options.json else result)


def run_predict(options: Namespace) -> int:
    """Print each prediction as soon as it is ready, and return `EXIT_FAILURE` if any image is unreadable."""
    from concurrent.futures import ThreadPoolExecutor

    from plantkeras.inference.model_file import load_model_file
    from plantkeras.utils.console import suppress_native_logs

    with suppress_native_logs():
        if _is_survey(options) or options.out is not None:
            keywords = _get_keywords(options, "per_leaf", "out", *_SURVEY_OPTIONS)
            results = plantkeras.predict(options.model, options.source, photos_directory=options.photos, **keywords)
            if any(each.severity not in (None, each.label) for each in results):
                _print_grade_note(options.model)
            return _print_survey(results, options)
        with ThreadPoolExecutor(1) as pool:  # ONNX Runtime releases the GIL, so the imports overlap with the loading.
            model_file = pool.submit(load_model_file, options.model)
            from plantkeras.inference.predictor import Predictor
            from plantkeras.inference.result_lists import create_prediction_columns
            from plantkeras.workflows.predict import stream_predictions
        predictor = Predictor(model_file.result())
        if predictor.grades and predictor.grades != predictor.classes:
            _print_grade_note(options.model)
        predictions = stream_predictions(predictor, options.source, per_leaf=options.per_leaf)
        leading = []  # The first prediction without an error shows which optional fields the model has.
        for prediction in predictions if options.csv else ():
            leading.append(prediction)
            if prediction.status != "error":
                break
        columns = create_prediction_columns(predictor.classes, leading, per_leaf=options.per_leaf)
        return _print_lines(chain(leading, predictions), options, columns)


def run_measure(options: Namespace) -> int:
    """Print each measurement as soon as it is ready, and return `EXIT_FAILURE` if any image is unreadable."""
    from plantkeras.inference.result_lists import create_measurement_columns
    from plantkeras.workflows.measure import open_measurement_stream

    keywords = _get_keywords(options, "model", "per_leaf", "out")
    if options.model is None:
        print(COLOR_NOTE, file=sys.stderr)
    if _is_survey(options):
        keywords |= _get_keywords(options, "photos", *_SURVEY_OPTIONS)
        return _print_survey(plantkeras.measure(options.source, **keywords), options)
    columns = create_measurement_columns(has_files=options.out is not None, per_leaf=options.per_leaf)
    with open_measurement_stream(options.source, **keywords) as measurements:
        return _print_lines(measurements, options, columns)


def run_explain(options: Namespace) -> int:
    result = plantkeras.explain(options.run, options.photos, method=options.method, out=options.out)
    return _print_result(result, EXIT_FAILURE if result.failed else EXIT_SUCCESS)


def run_export(options: Namespace) -> int:
    keywords = {"format": options.format, "int8": options.int8, "advice": options.advice, "out": options.out}
    return _print_result(plantkeras.export(options.run, **keywords))


def run_serve(options: Namespace) -> int:
    plantkeras.serve(options.model, host=options.host, port=options.port, advice=options.advice)
    return EXIT_SUCCESS


def run_suggest(options: Namespace) -> int:
    keywords = {"count": options.count, "model": options.model, "recipe": options.recipe, "out": options.out}
    return _print_result(plantkeras.suggest(options.photos, **keywords))


def run_review(options: Namespace) -> int:
    keywords = {name: value for name, value in vars(options).items() if name not in ("handler", "argv")}
    path = plantkeras.review(**keywords)
    return _print_result(path) if path.exists() else EXIT_SUCCESS


def run_audit(options: Namespace) -> int:
    result = plantkeras.audit(options.source, out=options.out, **_get_source_options(options))
    return _print_result(json.dumps(result.as_dict()) if options.json else result)


def run_prepare(options: Namespace) -> int:
    return _print_result(plantkeras.prepare(options.source, out=options.out, **_get_source_options(options)))


def run_compare(options: Namespace) -> int:
    return _print_result(plantkeras.compare(options.runs, out=options.out))


def run_search(options: Namespace) -> int:
    separator = re.compile(r",(?![^\[]*\])")  # A comma inside brackets belongs to one value: blocks=[4,5],[5].
    grid = {key: list(map(plantkeras.recipes.parse_setting, separator.split(text))) for key, text in options.grid}
    recipe = plantkeras.recipes.load_recipe(options.recipe, _parse_settings(options))
    with _add_resume_hint("To resume, repeat the same command."):
        result = plantkeras.search(options.source, recipe, grid=grid, out=options.out, **_get_source_options(options))
    return _print_result(result)


def run_recipes(options: Namespace) -> int:
    if options.name:
        plantkeras.recipes.load_recipe(options.name)  # Rejects an invalid file.
        print(plantkeras.recipes.read_recipe_text(options.name), end="")
    else:
        for name, recipe in plantkeras.recipes.load_built_in_recipes().items():
            print(f"{name:18} {recipe.description}")
    return EXIT_SUCCESS


def _print_grade_note(model: str) -> None:
    """Print that the status ignores the grade, with the grade's error rate if `model` is a run with its metrics."""
    from plantkeras.reports.text import describe_ok_grades
    from plantkeras.runs import Run

    run = Run(Path(model).expanduser())
    print(describe_ok_grades(run.metrics["test"] if run.metrics_file.is_file() else {}), file=sys.stderr)


def _is_survey(options: Namespace) -> bool:
    """Return whether the `options` of `predict` or `measure` read, group or write a table."""
    from plantkeras.images.inputs import is_table

    has_table = any(map(is_table, [*options.source, options.out or ""]))
    return has_table or options.group_by is not None or options.cluster_by is not None


def _get_keywords(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _print_survey(results: Any, options: Namespace) -> int:
    """Print `results`, a list with a `survey`. Return `EXIT_FAILURE` if any has the status `error`."""
    from plantkeras.cli.survey_output import print_survey
    from plantkeras.images.inputs import is_table

    print_survey(results, as_json=options.json, as_csv=options.csv, lists_results=not is_table(options.out or ""))
    return EXIT_FAILURE if any(result.status == "error" for result in results) else EXIT_SUCCESS


def _print_lines(results: Iterable[Any], options: Namespace, columns: Mapping[str, Callable[[Any], Any]]) -> int:
    """Print a line of text, JSON or CSV for each of `results`. Return `EXIT_FAILURE` if any has the status `error`.

    Args:
        results: Predictions or measurements.
        options: The parsed `source`, `json` and `csv`.
        columns: For each CSV column, the function that returns a result's cell.
    """
    from plantkeras.images.inputs import iterate_pages
    from plantkeras.inference.result_lists import add_page_column
    from plantkeras.utils.csv_io import stream_csv

    statuses = set[str]()

    def stream_results() -> Iterator[Any]:
        for result in results:
            statuses.add(result.status)
            yield result
            sys.stdout.flush()

    if options.csv:
        columns = add_page_column(columns, iterate_pages(options.source))
        rows = ([get_cell(result) for get_cell in columns.values()] for result in stream_results())
        stream_csv(sys.stdout, list(columns), rows)
    else:
        for result in stream_results():
            print(json.dumps(result.as_dict()) if options.json else result)
    return EXIT_FAILURE if "error" in statuses else EXIT_SUCCESS


def _print_result(result: object, exit_code: int = EXIT_SUCCESS) -> int:
    print(result)
    return exit_code


@contextmanager
def _add_resume_hint(hint: str) -> Iterator[None]:
    """Add `hint` as a note to an interrupt or an OSError, unless an unwritable path would cause it again."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if getattr(error, "errno", None) not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR):
            error.add_note(hint)
        raise


def _parse_settings(options: Namespace) -> dict[str, Any]:
    return {key: plantkeras.recipes.parse_setting(value) for key, value in options.set}


def _get_source_options(options: Namespace) -> dict[str, Any]:
    """Return the parsed `options` that are fields of `SourceOptions`, as keywords for a workflow."""
    from plantkeras.sources.options import extract_source_options

    return vars(extract_source_options(vars(options))[0])
