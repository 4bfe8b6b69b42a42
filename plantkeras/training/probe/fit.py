"""The heads of a frozen backbone on some rows: fitted, blended, and calibrated on their out-of-fold logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.labeled_predictions import LabeledPredictions
from plantkeras.heads.calibration.confidence_threshold import RiskCoverageCurve
from plantkeras.heads.calibration.ood import compute_ood_scores
from plantkeras.layers import Verdict
from plantkeras.tasks.base import HeldOutOutputs, Targets, Task
from plantkeras.training.context import TrainingContext
from plantkeras.training.input_pipeline.pipeline import SampleRequest
from plantkeras.training.probe.blending import MIN_ERROR_COUNT, Blend, count_errors, select_blend
from plantkeras.training.probe.cross_validation import Fold, make_grouped_folds
from plantkeras.training.probe.kernel_ridge import LinearKernel
from plantkeras.training.probe.linear_head import LinearFit, fit_linear_head
from plantkeras.training.probe.patch_head import PatchFit
from plantkeras.training.probe.source_shift import SourceMasks, detect_source_shift
from plantkeras.utils.arrays import Floats, Indices
from plantkeras.utils.sampling import oversample_rows


@dataclass(frozen=True)
class ProbeData:
    """What heads are fitted on, in n rows.

    Attributes:
        requests: The sample and augmentation of each row.
        targets: Shape (n, logits).
        kernel: The solver's coordinates.
        ood_features: Shape (n, OOD dimension).
        sources: The role of each row, by its source.
    """

    requests: Sequence[SampleRequest]
    targets: Targets
    kernel: LinearKernel
    ood_features: Floats
    sources: SourceMasks

    @property
    def is_original(self) -> NDArray[np.bool]:
        """Whether each row is not augmented."""
        return np.array([request.augmentation_seed is None for request in self.requests])

    @property
    def is_measured(self) -> NDArray[np.bool]:
        """Whether each row is calibrated on, and in distribution. An augmented one resembles images that never were."""
        return self.is_original & ~self.sources.is_unmeasured

    def get_samples(self, rows: Indices) -> list[Sample]:
        return [self.requests[row].sample for row in rows]

    def make_folds(self, task: Task, seed: int) -> list[Fold]:
        groups = [request.sample.group for request in self.requests]
        return make_grouped_folds(task.encode_strata(self.targets), groups, seed, self.sources.is_small)

    def detect_shift(self, task: Task, seed: int) -> ProbeData:
        """Return this data with the roles of its small sources determined."""
        if not (is_small := self.sources.is_small).any():
            return self
        names, fold = [request.sample.source for request in self.requests], self.make_folds(task, seed)[0]
        sources = detect_source_shift(task, self.ood_features, self.targets, names, is_small, self.is_original, fold)
        return replace(self, sources=sources)

    def select_rows(self, rows: Indices) -> ProbeData:
        kernel, ood_features = self.kernel.select_rows(rows), self.ood_features[rows]
        requests, sources = [self.requests[row] for row in rows], self.sources.select_rows(rows)
        return ProbeData(requests, self.targets[rows], kernel, ood_features, sources)


@dataclass(frozen=True)
class ProbeFit:
    """Calibrated heads.

    Attributes:
        folds: Those of the cross-validation that selected and calibrated the heads.
        linear: The linear head.
        patch: The patch head, if `blend` uses it.
        patch_logits: Its out-of-fold logits of every row, with NaN where it has none.
        blend: The weight of the patch head.
        verdict: The output layer.
        held_out: The out-of-fold predictions of the rows that are not augmented.
        risk: The error rate at each confidence threshold of those that `verdict` is calibrated on.
    """

    folds: Sequence[Fold]
    linear: LinearFit
    patch: PatchFit | None
    patch_logits: Floats | None
    blend: Blend
    verdict: Verdict
    held_out: LabeledPredictions
    risk: RiskCoverageCurve

    def predict_rows(
        self, task: Task, data: ProbeData, rows: Indices, linear_logits: Floats, patch_logits: Floats | None
    ) -> LabeledPredictions:
        """Return the predictions of `rows` of `data`, given both heads' logits for them."""
        logits = self.blend.combine_logits(linear_logits, patch_logits)
        ood_scores = compute_ood_scores(self.verdict, data.ood_features[rows])
        return task.predict_held_out(self.verdict, HeldOutOutputs(data.get_samples(rows), logits, ood_scores))


def fit_probe(
    context: TrainingContext,
    data: ProbeData,
    fit_patch_head: Callable[[Sequence[Fold]], tuple[PatchFit, Floats]] | None,
) -> ProbeFit:
    """Fit the linear head on `data`, blend it with the patch head if that helps, and calibrate the result.

    Args:
        context: Supplies the recipe and the task.
        data: The rows to fit on.
        fit_patch_head: Takes folds of `data`, and returns `patch` and `patch_logits` of the result. It is called only
            if the linear head makes enough errors, and there are no target rows, which are too few to select a blend.
    """
    recipe, task, targets, is_target = context.recipe, context.task, data.targets, data.sources.is_target
    folds = scored_folds = data.make_folds(task, recipe.seed)
    linear = fit_linear_head(recipe, task, data.kernel, targets, folds, is_target)
    held_out, logits = np.concatenate([fold.held_out for fold in folds]), linear.held_out_logits

    blend, patch, patch_logits = Blend.create_linear(task), None, None
    if fit_patch_head and context.distributed.all_reduce_any(
        not is_target.any() and count_errors(task, logits, targets[held_out]) >= MIN_ERROR_COUNT
    ):
        candidate, candidate_logits = fit_patch_head(folds)
        has_patches = ~np.isnan(candidate_logits[held_out, 0])
        both_logits = logits[has_patches], candidate_logits[held_out[has_patches]]
        blend = select_blend(task, *both_logits, targets[held_out[has_patches]])
        if blend.uses_patches:
            patch, patch_logits = candidate, candidate_logits
            held_out, logits = held_out[has_patches], blend.combine_logits(*both_logits)
            scored_folds = [Fold(train, np.intersect1d(rows, held_out)) for train, rows in folds]

    with threadpool_limits(1, "blas"):  # NumPy's and SciPy's idle BLAS threads would compete for the cores.
        ood_scores = np.concatenate(list(map(partial(_compute_fold_ood_scores, task, data), scored_folds)))
        verdict = _fit_ood_detector(task, data, np.arange(len(targets)))
    outputs = HeldOutOutputs(data.get_samples(held_out), logits, ood_scores)
    is_original, is_measured = data.is_original[held_out], data.is_measured[held_out]
    measured = outputs.select_rows(np.flatnonzero(is_measured))
    predictions, risk = task.calibrate(verdict, measured, recipe, is_target[held_out][is_measured])
    if (unmeasured_rows := np.flatnonzero(is_original & ~is_measured)).size:
        unmeasured = task.predict_held_out(verdict, outputs.select_rows(unmeasured_rows))
        predictions = LabeledPredictions.concatenate([predictions, unmeasured])
    return ProbeFit(folds, linear, patch, patch_logits, blend, verdict, predictions, risk)


def _fit_ood_detector(task: Task, data: ProbeData, rows: Indices) -> Verdict:
    """Fit the detector on those of `rows` that are measured, with the target rows weighted as in the head."""
    rows = rows[data.is_measured[rows]]
    rows = rows[oversample_rows(data.sources.is_target[rows])]
    return task.fit_ood_detector(data.ood_features[rows], data.targets[rows])


def _compute_fold_ood_scores(task: Task, data: ProbeData, fold: Fold) -> Floats:
    detector = _fit_ood_detector(task, data, fold.train)
    return compute_ood_scores(detector, data.ood_features[fold.held_out])
