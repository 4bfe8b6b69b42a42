"""The record of one model output, and the constants that every exported model shares."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MODEL_FORMAT = 2
STATUSES = ("ok", "uncertain", "unfamiliar")
"""A model's `status` output is an index into this."""
LABEL_SEPARATOR, NO_LABELS = " + ", "none"
"""The text of a list of labels, and that of an empty list."""
MIN_LEAF_FRACTION = 0.002
"""A model with a decoder finds no leaf in an image if its mask covers less of it than this."""
_OPTIONAL_FIELDS = (
    "page_index",
    "labels",
    "severity",
    "severity_probabilities",
    "percent_diseased",
    "ood_score",
    "reason",
)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A model's output for one image.

    Attributes:
        path: The image's path as provided. None for an array or encoded bytes.
        page_index: The page of a TIFF file with several, from 0.
        label: The most probable class, or `labels` as text, under every status but `error`. None from a model that
            was trained on masks alone.
        confidence: The probability of `label`. With `labels`, the probability that the whole list is correct.
        status: One of `STATUSES`, or `error` if the image cannot be read.
        probabilities: The calibrated probability of each class, in the model's order.
        labels: From a multi-label model, the classes whose independent probability reaches their threshold.
        severity: From a model with grades, the most probable one.
        severity_probabilities: The calibrated probability of each grade, from the lowest to the highest.
        percent_diseased: From a model trained with masks, the lesions' share of the leaves' area, from 0 to 100.
        ood_score: The OOD score over its threshold: above 1 the image is `unfamiliar`. None from a format-1 model.
        reason: The cause of an error, or of a status that was set outside the model.
        is_per_leaf: Whether it is for one leaf of the image. If no leaf was found, the next two are None.
        leaf_index: The leaf's position in reading order, from 0.
        box: The leaf's x, y, width and height in the upright image.
        mask: The label mask of the model's input. It is too large to keep, so only `predict_inputs` returns it.
        extra: The fields of any other head, by name.
    """

    path: str | None = None
    page_index: int | None = None
    label: str | None = None
    confidence: float | None = None
    status: str
    probabilities: dict[str, float] = field(default_factory=dict)
    labels: list[str] | None = None
    severity: str | None = None
    severity_probabilities: dict[str, float] | None = None
    percent_diseased: float | None = None
    ood_score: float | None = None
    reason: str | None = None
    is_per_leaf: bool = field(default=False, repr=False)
    leaf_index: int | None = None
    box: tuple[int, int, int, int] | None = None
    mask: NDArray[np.uint8] | None = field(default=None, repr=False, compare=False)
    extra: dict[str, Any] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `predict --json` prints."""
        names = ["path", "label", "confidence", "status", "probabilities"]
        names += [name for name in _OPTIONAL_FIELDS if getattr(self, name) is not None]
        leaf = {"leaf_index": self.leaf_index, "box": self.box and list(self.box)} if self.is_per_leaf else {}
        return {name: getattr(self, name) for name in names} | self.extra | leaf

    def __str__(self) -> str:
        label = f"{self.label} {format_confidence(self.confidence)}, " if self.label is not None else ""
        severity = f"severity {self.severity}, " if self.severity not in (None, self.label) else ""
        percent = "" if self.percent_diseased is None else f"{self.percent_diseased:.1f}% diseased, "
        name = format_leaf_name(self.path, self.leaf_index, self.page_index)
        return f"{name}: {label}{severity}{percent}{self.status}" + (f" ({self.reason})" if self.reason else "")


def format_confidence(probability: float | None) -> str:
    """Format a model's `probability` as '97.2%', and never as 100%, which only rounding or float32 produces."""
    return "" if probability is None else f"{min(probability, 0.999):.1%}"


def format_labels(labels: Iterable[str]) -> str:
    """Return `labels` as the text of one label, which is equal for equal sets."""
    return LABEL_SEPARATOR.join(sorted(labels)) or NO_LABELS


def format_leaf_name(path: str | None, leaf_index: int | None, page_index: int | None) -> str:
    """Return the name of the image at `path`, with any `page_index` and `leaf_index`."""
    page = "" if page_index is None else f", page {page_index}"
    return (path or "image") + page + ("" if leaf_index is None else f", leaf {leaf_index}")
