"""`predict` and `measure`: a line for each result as soon as it is ready, or the tables of a survey.

`output_format` is "text", "json" or "csv". Each function returns whether no result has the status `error`.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import plantkeras
from plantkeras.images.inputs import is_table, iterate_images, iterate_pages
from plantkeras.inference import result_lists
from plantkeras.utils.console import suppress_native_logs
from plantkeras.utils.csv_io import escape_formula, stream_csv

COLOR_NOTE = "Measuring by color alone, with no model: yellow, brown and red tissue counts as diseased. See --out."


@suppress_native_logs()
def print_predictions(model: str, source: list[str], output_format: str = "text", **options: Any) -> bool:
    from plantkeras.inference.model_file import load_model_file
    from plantkeras.workflows.predict import predict, stream_predictions

    model_file: Any = load_model_file(model)
    predictor, per_leaf = plantkeras.load(model_file), "per_leaf" in options
    metrics = run.metrics.get("test", {}) if (run := predictor.run) and run.metrics_file.is_file() else {}
    for note in filter(None, (head.describe_status_limit(metrics) for head in predictor.heads)):
        print(note, file=sys.stderr)
    if "out" in options or _is_survey(source, options):
        options["photos_directory"] = options.pop("photos", None)
        return _print_survey(predict(model_file, source, **options), output_format, options.get("out", ""))
    images = list(iterate_images(source))
    predictions = stream_predictions(predictor, images, per_leaf=per_leaf)
    leading = []  # The first prediction without an error shows which optional fields the model has.
    for prediction in predictions if output_format == "csv" else ():
        leading.append(prediction)
        if prediction.status != "error":
            break
    columns = result_lists.create_prediction_columns(predictor.classes, leading, per_leaf=per_leaf)
    return _print_lines(chain(leading, predictions), output_format, columns, images)


def print_measurements(source: list[str], output_format: str = "text", **options: Any) -> bool:
    from plantkeras.workflows.measure import measure, open_measurement_stream

    model, out, per_leaf = options.get("model"), options.get("out"), "per_leaf" in options
    if model is None:
        print(COLOR_NOTE, file=sys.stderr)
    if _is_survey(source, options):
        return _print_survey(measure(source, **options), output_format, out or "")
    images = list(iterate_images(source))  # Before any file is written, since `out` may be inside `source`.
    columns = result_lists.create_measurement_columns(has_files=out is not None, per_leaf=per_leaf)
    with open_measurement_stream(images, model=model, per_leaf=per_leaf, out=out) as measurements:
        return _print_lines(measurements, output_format, columns, images)


def _is_survey(source: list[str], options: dict[str, Any]) -> bool:
    """Return whether the command reads, groups or writes a table."""
    return any(map(is_table, [*source, options.get("out", "")])) or "group_by" in options or "cluster_by" in options


def _print_lines(results: Iterable[Any], output_format: str, columns: result_lists.Columns, images: list[Any]) -> bool:
    if output_format == "csv":
        columns = result_lists.add_page_column(columns, iterate_pages(images))
        stream_csv(sys.stdout, [columns])
    statuses = set()
    for result in results:
        statuses.add(result.status)
        if output_format == "csv":
            stream_csv(sys.stdout, [[get_cell(result) for get_cell in columns.values()]])
        else:
            print(json.dumps(result.as_dict()) if output_format == "json" else result)
    return "error" not in statuses


def _print_survey(results: result_lists.ResultList[Any], output_format: str, out: str) -> bool:
    """Print the groups of `results` if it has any, or else its rows. The status counts go to standard error."""
    table, groups, files = results.survey
    if output_format == "csv":
        stream_csv(sys.stdout, [(groups or table).header, *(groups or table).rows], escape_formula)
    elif output_format == "json" and groups:
        print(*map(json.dumps, results.groups), sep="\n")
    elif output_format == "json":
        for result, row in zip(results, results.rows, strict=True):
            cells = {key: row[key] for key in table.headings}
            print(json.dumps(result.as_dict() | ({"row": cells} if cells else {})))
    elif groups:
        from plantkeras.surveys.text import format_groups  # It needs SciPy, which the light install lacks.

        print(format_groups(groups))
    elif not is_table(out):
        print(*results, sep="\n")
    counts = Counter(result.status for result in results)
    written = f" Wrote {' and '.join(map(str, files))}." if files else ""
    print(f"{', '.join(f'{count:,} {status}' for status, count in counts.most_common())}.{written}", file=sys.stderr)
    return "error" not in counts
