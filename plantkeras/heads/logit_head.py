"""A head on columns of the network's layer `logits`, which the probe or end-to-end training fits by its loss."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.base import Head, HeadResults, Tensors
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.predictions import Prediction
from plantkeras.utils.arrays import Floats

if TYPE_CHECKING:
    from plantkeras.heads.calibration.scaling import Scaling
    from plantkeras.inference.scoring import Scorer
    from plantkeras.layers import Verdict

MISSING = -1
"""The targets of a sample that lacks a head's annotation."""


@dataclass(frozen=True)
class LogitHead(Head):
    """By default, each logit is a yes-or-no question with a Platt scaling, and there is one."""

    logit_growth_exponent: ClassVar[float] = 0
    """The power of its sample count by which a linear head's logits on new images grow."""
    scaling_changes_decisions: ClassVar[bool] = True
    """Whether calibration can change what is predicted, so that it must not be scored on its own rows."""

    @property
    def logit_count(self) -> int:
        return 1

    @property
    def neutral_target(self) -> float:
        """The expected target when every logit is 0."""
        return 0.5

    @abstractmethod
    def encode_targets(self, samples: Sequence[Sample]) -> Floats:
        """Return 0 or 1 for each logit, shape (n, logit_count), or `MISSING` in a whole row."""

    def compute_sample_weights(self, targets: Floats, *, balance: bool) -> Floats:
        """Return loss weights of shape (n,), which are 0 for `MISSING` targets. `balance` favors rare targets."""
        return np.asarray(targets[:, 0] != MISSING, np.float32)

    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        """Return the loss and the correctness, 0 or 1, as float32 Keras tensors. Both reduce the last axis.

        A `MISSING` target has no loss, and counts as correct.
        """
        from keras import ops

        is_known = ops.cast(ops.not_equal(targets, MISSING), "float32")
        smoothed = targets * (1 - label_smoothing) + label_smoothing / 2
        losses = ops.softplus(logits) - smoothed * logits
        errors = ops.abs(ops.cast(logits > 0, "float32") - targets)
        return ops.sum(losses * is_known, axis=-1), 1 - ops.max(errors * is_known, axis=-1)

    def fit_scaling(self, logits: Floats, targets: Floats, group_count: int) -> Scaling:
        """Return the calibration of held-out `logits`, whose samples come from `group_count` independent groups."""
        from plantkeras.heads.calibration.scaling import compute_bernoulli_moments, fit_vector_scaling

        return fit_vector_scaling(logits, targets, group_count, compute_bernoulli_moments)

    @property
    def output_weights(self) -> dict[str, Floats]:
        """The initial value of each weight that it adds to `Verdict`. Stored models depend on their order."""
        return {f"{self.name}_scale": np.ones(self.logit_count), f"{self.name}_bias": np.zeros(self.logit_count)}

    def calibrate_outputs(self, verdict: Verdict, logits: Floats, targets: Floats, group_count: int) -> None:
        """Set its `output_weights` in `verdict`. The other arguments are those of `fit_scaling`."""
        scaling = self.fit_scaling(logits, targets, group_count)
        getattr(verdict, f"{self.name}_scale").assign(scaling.scale)
        getattr(verdict, f"{self.name}_bias").assign(scaling.bias)

    def scale_logits(self, verdict: Verdict, logits: Any) -> Any:
        """Return `logits`, shape (batch, logit_count), as `calibrate_outputs` has scaled them."""
        return logits * getattr(verdict, f"{self.name}_scale") + getattr(verdict, f"{self.name}_bias")

    @abstractmethod
    def compute_outputs(self, verdict: Verdict, logits: Any) -> Tensors:
        """Return its outputs of the model, in `keras.ops`, from its `logits` and its weights in `verdict`."""

    def get_calibrated_metadata(self, verdict: Verdict) -> dict[str, Any]:
        """Return what the model files state beyond `metadata`, once `verdict` is calibrated."""
        return {}

    def list_explained_scores(self, prediction: Prediction) -> dict[str, Floats]:
        """Return the weights on the logits, shape (logit_count,), of each score that `explain` draws, by its name."""
        return {}

    @abstractmethod
    def compute_metrics(self, predictions: LabeledPredictions) -> Metrics:
        """Return its part of a split's metrics, or nothing if no sample is annotated for it."""

    def score_split(self, scorer: Scorer) -> HeadResults | None:
        metrics = self.compute_metrics(scorer.predictions) if scorer.predictions else {}
        return HeadResults(self, metrics, scorer.predictions) if metrics else None
