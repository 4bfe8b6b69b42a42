"""The interface between a task and training, prediction and evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import encode_groups
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.evaluation.metrics import compute_metrics
from plantkeras.heads.calibration.confidence_threshold import RiskCoverageCurve
from plantkeras.predictions import STATUSES, Prediction
from plantkeras.utils.arrays import Indices
from plantkeras.utils.sampling import oversample_rows

if TYPE_CHECKING:
    from plantkeras.heads.calibration.scaling import Scaling
    from plantkeras.layers import Verdict
    from plantkeras.recipes import Recipe

type Targets = NDArray[np.float32]
"""0 or 1 for each logit, shape (n, logit_count). `MISSING` fills the columns of an annotation that a sample lacks."""
type ModelOutputs = Mapping[str, NDArray[Any]]
"""One image's outputs by name, without a batch axis."""

MISSING = -1
SCALING_FOLD_COUNT = 5


class HeldOutOutputs(NamedTuple):
    """Uncalibrated outputs for n samples that the head was not fitted on: logits (n, logits) and OOD scores (n,)."""

    samples: Sequence[Sample]
    logits: NDArray[np.float32]
    ood_scores: NDArray[np.float32]

    def select_rows(self, rows: Indices) -> HeldOutOutputs:
        return HeldOutOutputs([self.samples[row] for row in rows], self.logits[rows], self.ood_scores[rows])


@dataclass(frozen=True)
class Task(ABC):
    """`decode_outputs` must work without Keras and SciPy, which the other methods therefore import themselves.

    Attributes:
        classes: The name of each of the output `probabilities`.
    """

    classes: list[str]
    scaling_changes_labels: ClassVar[bool] = True
    """Whether calibration can change a predicted label or grade, so that it must not be scored on its own rows."""

    @property
    def metadata(self) -> dict[str, Any]:
        """The arguments of `create_task` and of `Verdict` that give this task."""
        return {"classes": self.classes}

    @property
    def logit_count(self) -> int:
        return len(self.classes)

    @property
    def neutral_target(self) -> float:
        """The expected target when every logit is 0."""
        return 0.5

    @property
    def subtasks(self) -> list[tuple[Task, slice]]:
        """Each task that gets a head of its own, with its columns of the logits and targets."""
        return [(self, slice(0, self.logit_count))]

    @cached_property
    def _classes_by_casefold(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.classes}

    def find_class(self, name: str) -> str:
        """Return the one of `classes` that equals `name` apart from case, or "" if there is none."""
        return self._classes_by_casefold.get(name.casefold(), "")

    def match_labels(self, samples: Sequence[Sample]) -> list[Sample]:
        """Return another source's `samples`, annotated as this task's. One that it cannot score has no `label`."""
        return [
            replace(each, label=self.find_class(*each.class_names) if len(each.class_names) == 1 else "", labels=None)
            for each in samples
        ]

    @abstractmethod
    def encode_targets(self, samples: Sequence[Sample]) -> Targets:
        """Return the targets of `samples`."""

    @abstractmethod
    def encode_strata(self, targets: Targets) -> Indices:
        """Return an index for each sample, shape (n,), which stratifies folds and selects its OOD subspace."""

    def compute_sample_weights(self, targets: Targets, *, balance: bool) -> NDArray[np.float32]:
        """Return loss weights of shape (n,), which are 0 for `MISSING` targets. `balance` favors rare targets."""
        return np.asarray(targets[:, 0] != MISSING, np.float32)

    @abstractmethod
    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        """Return the loss and the correctness, 0 or 1, as float32 Keras tensors. Both reduce the last axis."""

    @abstractmethod
    def fit_scaling(self, logits: NDArray[np.floating], targets: Targets, group_count: int) -> Scaling:
        """Return the calibration of held-out `logits`, whose samples come from `group_count` independent groups."""

    @abstractmethod
    def assign_scaling(
        self, verdict: Verdict, logits: NDArray[np.floating], targets: Targets, group_count: int
    ) -> None:
        """Store the result of `fit_scaling` in `verdict`."""

    def fit_ood_detector(self, embeddings: NDArray[np.float32], targets: Targets) -> Verdict:
        """Return the output layer, fitted to `embeddings` of shape (n, dimension) and not yet calibrated."""
        from plantkeras.heads.calibration.ood import fit_class_subspaces

        return fit_class_subspaces(embeddings, self.encode_strata(targets), self.metadata)

    def calibrate(
        self, verdict: Verdict, held_out: HeldOutOutputs, recipe: Recipe, is_target: NDArray[np.bool] | None = None
    ) -> tuple[LabeledPredictions, RiskCoverageCurve]:
        """Set the scaling and thresholds of `verdict`, and return the held-out predictions and their risk.

        If any rows are `is_target`, the scaling and the risk are theirs. Each threshold is then set on them and on the
        other rows separately, and the higher value applies, so that the larger set cannot hide the other's errors.
        """
        from plantkeras.heads.calibration.ood import select_ood_threshold
        from plantkeras.heads.calibration.scaling import compute_label_smoothing

        is_target = np.zeros(len(held_out.samples), bool) if is_target is None or is_target.all() else is_target
        domains = [mask for mask in (is_target, ~is_target) if mask.any()]
        ood_thresholds = (select_ood_threshold(held_out.ood_scores[mask], recipe.familiar_share) for mask in domains)
        verdict.max_distance.assign(max(ood_thresholds))
        cross_fitted = self._cross_fit_scaling(verdict, held_out, is_target)
        smoothing = compute_label_smoothing(self._assign_domain_scaling(verdict, held_out, is_target))
        scaled = cross_fitted or self.predict_held_out(verdict, held_out)
        curves = [RiskCoverageCurve(scaled.select(mask), smoothing) for mask in domains]
        verdict.min_confidence.assign(max(each.select_threshold(recipe.max_error).min_confidence for each in curves))
        is_uncertain = scaled.is_ok & (scaled.confidence < verdict.min_confidence.numpy())
        pairs = zip(scaled.predictions, is_uncertain, strict=True)
        predictions = [replace(each, status="uncertain") if uncertain else each for each, uncertain in pairs]
        return replace(scaled, predictions=predictions), curves[0]

    def _assign_domain_scaling(self, verdict: Verdict, held_out: HeldOutOutputs, is_target: NDArray[np.bool]) -> int:
        """Fit the scaling of `verdict`, for the rows `is_target` if there are any. Return their group count."""
        domain = scaled = held_out
        if is_target.any():
            domain = held_out.select_rows(np.flatnonzero(is_target))
            scaled = held_out.select_rows(self.select_scaling_rows(is_target))
        group_count = int(encode_groups(domain.samples).max()) + 1
        self.assign_scaling(verdict, scaled.logits, self.encode_targets(scaled.samples), group_count)
        return group_count

    def _cross_fit_scaling(
        self, verdict: Verdict, held_out: HeldOutOutputs, is_target: NDArray[np.bool]
    ) -> LabeledPredictions | None:
        """Return predictions whose scaling and label thresholds are fitted on other groups than their own.

        Returns None if the scaling cannot change a label, or if there is one group.
        """
        folds = encode_groups(held_out.samples) % SCALING_FOLD_COUNT
        if not (self.scaling_changes_labels and folds.any()):
            return None
        predictions: dict[int, Prediction] = {}
        for fold in np.unique(folds):
            others, rows = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            self._assign_domain_scaling(verdict, held_out.select_rows(others), is_target[others])
            predicted = self.predict_held_out(verdict, held_out.select_rows(rows))
            predictions.update(zip(rows.tolist(), predicted.predictions, strict=True))
        return LabeledPredictions(held_out.samples, self.classes, [predictions[row] for row in range(len(folds))])

    def select_scaling_rows(self, is_target: NDArray[np.bool]) -> Indices:
        """Return the rows to fit the scaling on. A scale for each logit needs labels that the target may lack."""
        return oversample_rows(is_target)

    def predict_held_out(self, verdict: Verdict, held_out: HeldOutOutputs) -> LabeledPredictions:
        """Return the predictions that `verdict` gives for `held_out`."""
        batch = verdict.apply_thresholds(held_out.logits, held_out.ood_scores)
        rows = (dict(zip(batch, row, strict=True)) for row in zip(*map(np.asarray, batch.values()), strict=True))
        return LabeledPredictions(held_out.samples, self.classes, list(map(self.decode_outputs, rows)))

    def decode_outputs(self, outputs: ModelOutputs) -> Prediction:
        """Return the prediction for one image, whose label is by default the most probable class."""
        probabilities = dict(zip(self.classes, outputs["probabilities"].tolist(), strict=True))
        label = max(probabilities, key=probabilities.__getitem__)
        return Prediction(
            label=label,
            confidence=probabilities[label],
            status=STATUSES[outputs["status"]],
            probabilities=probabilities,
            ood_score=float(outputs["ood_score"]) if "ood_score" in outputs else None,
        )

    @abstractmethod
    def list_explained_scores(self, prediction: Prediction) -> dict[str, NDArray[np.float32]]:
        """Return the weights on the logits, shape (logit_count,), of each score that `explain` draws, by its name."""

    def compute_metrics(self, predictions: LabeledPredictions) -> dict[str, Any]:
        """Return the object that metrics.json stores for a split."""
        return compute_metrics(predictions)
