"""The rows of a survey: those of each input table, and one for each image that is given directly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.images.inputs import ImageInput, get_image_path, is_table, list_pages
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.image_list import read_image_list
from plantkeras.surveys.row_parts import iterate_row_parts
from plantkeras.utils.text import make_match_key, normalize_header


@dataclass(frozen=True)
class InputRow:
    """One image and its cells.

    Attributes:
        image: None if the row's path is blank or names a directory.
        cells: The text by column key. Empty for an image that is not from a table.
        has_path_cell: Whether the image's column is named `path`.
        problem: Why `image` must not be read, or "".
    """

    image: ImageInput | None
    cells: dict[str, str] = field(default_factory=dict)
    has_path_cell: bool = False
    problem: str = ""


def read_input_rows(inputs: Iterable[ImageInput], options: SourceOptions) -> tuple[dict[str, str], list[InputRow]]:
    """Return the headings by column key, and the rows, of the images and tables in `inputs`.

    A key is its heading, numbered if that repeats within a table. Columns of several tables are joined by key.
    """
    headings, rows = dict[str, str](), list[InputRow]()
    for each in inputs:
        if not is_table(each):
            rows += map(InputRow, list_pages(each))
            continue
        image_list = read_image_list(Path(get_image_path(each) or "").expanduser(), options)
        table = image_list.table
        keys = make_unique_names(table.header)
        headings |= zip(keys, table.header, strict=True)
        for row, image, problem in iterate_row_parts(image_list, options):
            cells = {key: row.get_cell(index) for index, key in enumerate(keys)}
            rows.append(InputRow(image, cells, make_match_key(keys[table.path_column]) == "path", problem))
    return headings, rows


def make_unique_names(names: Iterable[str], reserved: Iterable[str] = (), prefix: str = "") -> list[str]:
    """Return `names`, with `prefix` and then a number added to each that repeats or, in any case, is `reserved`."""
    reserved_keys, unique_names = set(map(make_match_key, reserved)), dict[str, None]()
    for name in names:
        candidates = chain([name, prefix + name], (f"{prefix}{name}_{number}" for number in count(2)))
        unused = (each for each in candidates if each not in unique_names and make_match_key(each) not in reserved_keys)
        unique_names[next(unused)] = None
    return list(unique_names)


def find_column_keys(names: str | Sequence[str], headings: dict[str, str], flag: str) -> list[str]:
    """Return the keys in `headings` of `names`, a list or comma-separated text, which is the value of `flag`."""
    keys = []
    for name in map(str.strip, names.split(",") if isinstance(names, str) else names):
        matches = [key for key, heading in headings.items() if heading == name]
        matches = matches or [key for key in headings if normalize_header(headings[key]) == normalize_header(name)]
        if not matches:
            raise InputError(f"{flag}: {make_unknown_name_error('column', name, headings.values())}")
        if len(matches) > 1:
            raise InputError(f'{flag}: several columns are named "{name}". Rename all but one.')
        keys += matches
    return list(dict.fromkeys(keys))
