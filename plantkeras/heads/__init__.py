"""What a model predicts. A model is a backbone and a list of heads, and each kind of head has a directory."""

from collections.abc import Mapping
from typing import Any

from plantkeras.heads.base import Annotations, Head
from plantkeras.heads.grades.head import GradeHead, GradeLabelHead
from plantkeras.heads.head_list import HeadList
from plantkeras.heads.labels.multilabel import MultilabelHead
from plantkeras.heads.labels.single_label import SingleLabelHead
from plantkeras.heads.masks.head import MaskHead
from plantkeras.runs import Run

HEAD_TYPES: list[type[Head]] = [SingleLabelHead, MultilabelHead, GradeLabelHead, GradeHead, MaskHead]
"""The registry. Stored models have their logits and weights in this order, so a new head goes last."""


def create_heads(annotations: Annotations) -> HeadList:
    """Return the heads that `annotations` can train."""
    return HeadList(tuple(filter(None, (each.from_annotations(annotations) for each in HEAD_TYPES))))


def restore_heads(metadata: Mapping[str, Any]) -> HeadList:
    """Return the heads of a stored model, given its `metadata`."""
    return HeadList(tuple(filter(None, (each.from_metadata(metadata) for each in HEAD_TYPES))))


def restore_run_heads(run: Run) -> HeadList:
    """Return the heads of a finished run. An early config.json of format 2 lacks `has_decoder`."""
    return restore_heads({"has_decoder": run.masks_file.is_file(), **run.config})
