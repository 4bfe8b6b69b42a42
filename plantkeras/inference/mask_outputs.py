"""Decodes all the outputs of a model: those of its task, and those of its mask decoder if it has one."""

from dataclasses import dataclass, field, replace

import numpy as np

from plantkeras.predictions import MIN_LEAF_FRACTION, Prediction
from plantkeras.segmentation.masks import LabelMask
from plantkeras.tasks.base import ModelOutputs, Task

NO_LEAF_IN_MASK = "the model finds no leaf"


@dataclass(frozen=True, kw_only=True)
class MaskPrediction(Prediction):
    """A prediction with the label `mask` of the model's input, which is too large to keep for every image."""

    mask: LabelMask = field(repr=False, compare=False)


def decode_model_outputs(task: Task, outputs: ModelOutputs) -> Prediction:
    """Return the prediction for one image's `outputs`, which is a `MaskPrediction` if they have a `mask`."""
    prediction = task.decode_outputs(outputs)
    if "mask" not in outputs:
        return prediction
    mask, percent = outputs["mask"].astype(np.uint8), round(float(outputs["percent_diseased"]), 3)
    reason = NO_LEAF_IN_MASK if np.count_nonzero(mask) < MIN_LEAF_FRACTION * mask.size else None
    return MaskPrediction(**vars(replace(prediction, percent_diseased=percent, reason=reason)), mask=mask)


def drop_mask(prediction: Prediction) -> Prediction:
    """Return `prediction` as a plain `Prediction`."""
    return Prediction(**{name: value for name, value in vars(prediction).items() if name != "mask"})
