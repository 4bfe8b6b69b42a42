"""One survey, from its validated inputs to its output tables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from plantkeras.errors import InputError
from plantkeras.images.inputs import ImageInput, ImagePart, get_image_path
from plantkeras.inference.result_lists import Columns, add_page_column
from plantkeras.sources.options import SourceOptions
from plantkeras.surveys.input_rows import InputRow, read_input_rows
from plantkeras.surveys.output_files import check_capacity, list_output_files, write_tables
from plantkeras.surveys.statistics import Statistic
from plantkeras.surveys.tables import OutputTable, create_output_table
from plantkeras.utils.console import track_progress
from plantkeras.utils.files import PathLike


class SurveyOutput(NamedTuple):
    """A row for each result, with `group_by` a row for each group and statistic, and the files that were written."""

    results: OutputTable
    groups: OutputTable | None
    files: list[Path]


class Survey:
    """The rows to predict or measure. Creating it reads every table and checks every option, but decodes no image.

    The keywords are those of `measure`, except that `out` can only be a .csv or .xlsx file.

    Raises:
        InputError: If a table, a column or `out` is invalid.
    """

    def __init__(
        self,
        inputs: Iterable[ImageInput],
        *,
        group_by: str | Sequence[str] | None,
        cluster_by: str | Sequence[str] | None,
        out: PathLike | None,
        **table_options: Any,
    ) -> None:
        if cluster_by is not None and group_by is None:
            raise InputError("--cluster-by needs --group-by, as in --group-by treatment --cluster-by plot.")
        self._out = None if out is None else Path(out).expanduser()
        if self._out:
            list_output_files(self._out, has_groups=group_by is not None)
        self._headings, self._rows = read_input_rows(inputs, SourceOptions(**table_options))
        if self._out:
            check_capacity(self._out, create_output_table(self._headings, (), "", ((r.cells, ()) for r in self._rows)))
        self._grouping = None
        if group_by is not None:
            from plantkeras.surveys.grouping import Grouping  # It needs SciPy, which the light install lacks.

            self._grouping = Grouping(self._headings, self._rows, group_by, cluster_by)
        self._joined: list[tuple[InputRow, Any]] = []

    @property
    def images(self) -> Iterable[ImageInput]:
        """The image of each row. Empty bytes, whose status is `error`, stand for a row without one."""
        return (b"" if row.image is None or row.problem else row.image for row in self._rows)

    def collect_results[T](self, results: Iterable[T]) -> list[T]:
        """Assign each of `results`, the predictions or measurements of `images`, to its row, and return them."""
        rows = iter(track_progress(self._rows, "Surveying"))
        result: Any
        for result in results:
            if not result.leaf_index:  # The first or only result of the next image.
                row = next(rows)
            self._joined.append((row, _adapt_result(result, row)))
        next(rows, None)  # Closes the progress bar.
        return [result for _, result in self._joined]

    def create_output(self, columns: Columns, statistics: Sequence[Statistic], prefix: str) -> SurveyOutput:
        """Build the tables of the collected results, and write them if the survey has `out`.

        Args:
            columns: The columns to add to each row.
            statistics: What to estimate for each group.
            prefix: Precedes the name of each of `columns` that an input table has too.
        """
        columns = add_page_column(columns, (row.image for row in self._rows if row.image is not None))
        if self._rows and all(row.has_path_cell for row in self._rows):
            columns = {name: get_cell for name, get_cell in columns.items() if name != "path"}
        rows = ((row.cells, [get_cell(result) for get_cell in columns.values()]) for row, result in self._joined)
        results = create_output_table(self._headings, columns, prefix, rows)
        groups = self._grouping.summarize_results(self._joined, statistics) if self._grouping else None
        return SurveyOutput(results, groups, write_tables(self._out, results, groups) if self._out else [])


def _adapt_result(result: Any, row: InputRow) -> Any:
    """Return `result` with the problem of its `row`, or with a leaf's box moved from the row's crop to its image."""
    if row.problem:
        return replace(result, reason=row.problem, path=None if row.image is None else get_image_path(row.image))
    if isinstance(row.image, ImagePart) and row.image.box and (box := result.box):
        return replace(result, box=box._replace(x=box.x + row.image.box[0], y=box.y + row.image.box[1]))
    return result
