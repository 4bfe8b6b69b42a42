"""Prints the result of `predict` or `measure` for a table."""

import json
import sys
from collections import Counter
from typing import Any

from plantkeras.inference.result_lists import ResultList
from plantkeras.surveys.survey import SurveyOutput
from plantkeras.utils.csv_io import escape_formula, stream_csv


def print_survey(results: ResultList[Any], *, as_json: bool, as_csv: bool, lists_results: bool) -> None:
    """Print the groups of `results` if it has any, or else its rows. The status counts go to standard error.

    Args:
        results: Predictions or measurements, with a `survey`.
        as_json: Whether to print a line of JSON for each row.
        as_csv: Whether to print CSV.
        lists_results: Whether plain text has a line for each result.
    """
    survey: SurveyOutput = results.survey
    if as_csv:
        table = survey.groups or survey.results
        stream_csv(sys.stdout, table.header, table.rows, escape_formula)
    elif as_json and survey.groups:
        for row in results.groups:
            print(json.dumps(row))
    elif as_json:
        for result, row in zip(results, results.rows, strict=True):
            cells = {key: row[key] for key in survey.results.headings}
            print(json.dumps(result.as_dict() | ({"row": cells} if cells else {})))
    elif survey.groups:
        from plantkeras.surveys.text import format_groups  # It needs SciPy, which the light install lacks.

        print(format_groups(survey.groups))
    elif lists_results:
        print(*results, sep="\n")
    counts = Counter(result.status for result in results).most_common()
    written = f" Wrote {' and '.join(map(str, survey.files))}." if survey.files else ""
    print(f"{', '.join(f'{count:,} {status}' for status, count in counts)}.{written}", file=sys.stderr)
