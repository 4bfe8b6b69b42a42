"""The options that control how any source is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.utils.files import PathLike

TASKS = ("multiclass", "multilabel")
BOX_MODES = ("crop", "ignore")


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The source options of the Python API. Each is also a command-line flag."""

    rename: Mapping[str, str] = field(default_factory=dict)
    """Maps old labels to new ones. Labels with the same new name become one class."""
    drop: Sequence[str] = ()
    """Labels to remove, by their old or new name."""
    label_depth: int | None = None
    """The number of directory levels in a label: 2 for crop/disease."""
    photos: PathLike | None = None
    """The root directory of a table's images. The default is the table's directory."""
    path_column: str | None = None
    label_column: str | None = None
    """A column's name, or those of one-hot columns with commas. With grades or masks, "none" reads no labels."""
    group_column: str | None = None
    """A column's name, or "none" to take no groups from columns or directories."""
    sheet: str | None = None
    keep_class_ids: bool = False
    """Whether numeric labels stay numbers when a class-name map is present."""
    task: str | None = None
    """One of `TASKS`. The default is inferred from the labels."""
    label_separator: str | None = None
    """The text between the labels of one image. It implies the multilabel task, unless `task` is set."""
    severity_column: str | None = None
    """The name of a table's column of grades."""
    rename_grade: Mapping[str, str] = field(default_factory=dict)
    """Maps the cells of that column to other grades, or to "NA" for no grade."""
    keep_healthy: bool = False
    """Whether `healthy` and its synonyms stay labels in a multi-label source. By default they mean no label."""
    boxes: str | None = None
    """With "crop", a directory is read by its boxes even if it has classes. With "ignore", they label whole images."""
    masks: PathLike | None = None
    """A directory of leaf and lesion masks, with the file stems of their images."""

    def __post_init__(self) -> None:
        if self.label_depth is not None and self.label_depth < 1:
            raise InputError(f"--label-depth must be 1 or more, not {self.label_depth}.")
        if self.task not in (None, *TASKS):
            raise make_unknown_name_error("task", str(self.task), TASKS)
        if self.boxes not in (None, *BOX_MODES):
            raise make_unknown_name_error("value of boxes", str(self.boxes), BOX_MODES)
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give the text between two labels, such as ' ' or ';'.")
        for old, new in self.rename.items():
            if not new.strip():
                raise InputError(f'--rename gives "{old}" an empty name. To leave it out, use --drop.')

    @property
    def has_table_options(self) -> bool:
        """Whether an option is set that only a table can use."""
        group_column = None if self.disables_groups else self.group_column
        columns = self.path_column, self.label_column, group_column, self.severity_column
        return any((self.photos, self.sheet, self.rename_grade, *columns))

    @property
    def is_multilabel(self) -> bool:
        """Whether `task` or `label_separator` selects the multilabel task."""
        return self.task == "multilabel" if self.task else self.label_separator is not None

    @property
    def disables_labels(self) -> bool:
        """Whether `label_column` is "none", and there are `masks` and no grades to learn instead."""
        return self.masks is not None and not self.severity_column and (self.label_column or "").lower() == "none"

    @property
    def disables_groups(self) -> bool:
        """Whether `group_column` is "none"."""
        return (self.group_column or "").lower() == "none"


def extract_source_options(keywords: Mapping[str, Any]) -> tuple[SourceOptions, dict[str, Any]]:
    """Return the source options among `keywords`, and the remaining keywords."""
    names = {each.name for each in fields(SourceOptions)}
    options = SourceOptions(**{key: value for key, value in keywords.items() if key in names})
    return options, {key: value for key, value in keywords.items() if key not in names}
