"""Selects what each row of a survey table stands for: its whole image, its box, or pages of a TIFF file."""

from collections.abc import Iterator

from plantkeras.datasets.manifest import Sample
from plantkeras.errors import InputError
from plantkeras.images.inputs import ImageInput, ImagePart, list_pages
from plantkeras.sources.boxes.geometry import attach_boxes
from plantkeras.sources.boxes.table_columns import BoxColumns, find_box_columns, read_boxes
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.formats.rows import Row, Table
from plantkeras.sources.tables.header_detection import is_missing_image
from plantkeras.sources.tables.image_list import ImageList
from plantkeras.utils.console import log_info
from plantkeras.utils.text import normalize_header, strip_zero_decimal

NO_IMAGE = "the row names no image file"
_FIRST_PAGE_NUMBERS = {"pageindex": 0, "page": 1, "pageno": 1, "pagenumber": 1}


def iterate_row_parts(image_list: ImageList, options: SourceOptions) -> Iterator[tuple[Row, ImageInput | None, str]]:
    """Yield each row with its image and "", or with any path and why it has no image. Pages repeat their row."""
    table, images = image_list
    samples = [Sample(path=image.path, label="", excluded=image.problem, origin="the row's image") for image in images]
    if options.boxes != "ignore" and (columns := _find_filled_box_columns(table)):
        if options.boxes is None and normalize_header(table.header[columns.values[0]]) in ("x", "left"):
            raise InputError(
                f"{table.name}: {table.quote_columns(columns.values)} could be a box in the image, or describe "
                "a plant or a plot. Give --boxes crop or --boxes ignore."
            )
        log_info(f"{table.name}: each row is cropped to its box in {table.quote_columns(columns.values)}. See --boxes.")
        samples, messages = attach_boxes(samples, read_boxes(table, columns))
        for message in messages:
            log_info(message)
    page_column = next(iter(table.rank_columns(list(_FIRST_PAGE_NUMBERS))), None)
    for row, sample in zip(table.rows, samples, strict=True):
        if sample.excluded:
            is_named = not (sample.path.is_dir() or is_missing_image(row.get_cell(table.path_column)))
            yield (row, sample.path, sample.excluded) if is_named else (row, None, NO_IMAGE)
        elif sample.box:
            yield row, ImagePart(sample.path, box=sample.box), ""
        elif len(pages := list_pages(sample.path)) == 1 or page_column is None or not row.get_cell(page_column).strip():
            yield from ((row, page, "") for page in pages)
        else:
            first = _FIRST_PAGE_NUMBERS[normalize_header(table.header[page_column])]
            cell = strip_zero_decimal(row.get_cell(page_column).strip())
            if page := {str(number): page for number, page in enumerate(pages, first)}.get(cell.lstrip("0") or "0"):
                yield row, page, ""
            else:
                yield row, sample.path, f'the page "{cell}" is not from {first} to {first + len(pages) - 1}'


def _find_filled_box_columns(table: Table) -> BoxColumns | None:
    """Return the box columns of `table`, unless all their cells are blank."""
    if table.has_canonical_cells and "box" in table.header:
        columns: BoxColumns | None = BoxColumns([table.header.index("box")], "xywh", [])
    else:
        columns = find_box_columns(table)
    return columns if columns and any(table.get_values(column) != {""} for column in columns.values) else None
