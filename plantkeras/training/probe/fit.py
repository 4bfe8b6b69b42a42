"""The heads of a frozen backbone on some rows: fitted, blended, and calibrated on their out-of-fold logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from plantkeras.datasets.manifest import Sample
from plantkeras.heads import HeadList
from plantkeras.heads.calibration.held_out import Calibration, HeldOutOutputs, calibrate_verdict
from plantkeras.heads.calibration.ood import compute_ood_scores, fit_ood_detector
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.layers import Verdict
from plantkeras.splitting.folds import Fold, create_calibration_folds
from plantkeras.training.context import TrainingContext
from plantkeras.training.input_pipeline.pipeline import SampleRequest
from plantkeras.training.probe.blending import MIN_ERROR_COUNT, Blend, count_errors, select_blend
from plantkeras.training.probe.linear_head import LinearFit, fit_linear_head
from plantkeras.training.probe.patch_head import PatchFit
from plantkeras.training.probe.ridge import LinearKernel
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
    targets: Floats
    kernel: LinearKernel
    ood_features: Floats
    sources: SourceMasks

    @property
    def is_original(self) -> NDArray[np.bool]:
        """Whether each row is not augmented."""
        return np.array([request.augmentation_seed is None for request in self.requests])

    @property
    def is_calibrated(self) -> NDArray[np.bool]:
        """Whether each row is calibrated on, and in distribution. An augmented one resembles images that never were."""
        return self.is_original & ~self.sources.is_uncalibrated

    def get_samples(self, rows: Indices) -> list[Sample]:
        return [self.requests[row].sample for row in rows]

    def create_folds(self, heads: HeadList, seed: int) -> list[Fold]:
        groups = [request.sample.group for request in self.requests]
        return create_calibration_folds(heads.encode_strata(self.targets), groups, seed, self.sources.is_small)

    def detect_shift(self, heads: HeadList, seed: int) -> ProbeData:
        """Return this data with the roles of its small sources determined."""
        if not self.sources.is_small.any():
            return self
        return replace(self, sources=detect_source_shift(heads, self, self.create_folds(heads, seed)[0]))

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
        calibration: The out-of-fold predictions of the original rows, and the risk of those that are calibrated on.
    """

    folds: Sequence[Fold]
    linear: LinearFit
    patch: PatchFit | None
    patch_logits: Floats | None
    blend: Blend
    verdict: Verdict
    calibration: Calibration

    def predict_rows(
        self, data: ProbeData, rows: Indices, linear_logits: Floats, patch_logits: Floats | None
    ) -> LabeledPredictions:
        """Return the predictions of `rows` of `data`, given both heads' logits for them."""
        logits = self.blend.combine_logits(linear_logits, patch_logits)
        ood_scores = compute_ood_scores(self.verdict, data.ood_features[rows])
        return HeldOutOutputs(data.get_samples(rows), logits, ood_scores).predict_samples(self.verdict)


def fit_probe(
    context: TrainingContext,
    data: ProbeData,
    fit_patch_head: Callable[[Sequence[Fold]], tuple[PatchFit, Floats]] | None,
) -> ProbeFit:
    """Fit the linear head on `data`, blend it with the patch head if that helps, and calibrate the result.

    Args:
        context: Supplies the recipe and the heads.
        data: The rows to fit on.
        fit_patch_head: Takes folds of `data`, and returns `patch` and `patch_logits` of the result. It is called only
            if the linear head makes enough errors, and there are no shifted rows, which are too few to select a blend.
    """
    recipe, heads, targets, is_shifted = context.recipe, context.heads, data.targets, data.sources.is_shifted
    folds = scored_folds = data.create_folds(heads, recipe.seed)
    linear = fit_linear_head(recipe, heads, data.kernel, targets, folds, is_shifted)
    held_out, logits = np.concatenate([fold.held_out for fold in folds]), linear.held_out_logits

    blend, patch, patch_logits = Blend.create_linear(heads), None, None
    if fit_patch_head and context.distributed.all_reduce_any(
        not is_shifted.any() and count_errors(heads, logits, targets[held_out]) >= MIN_ERROR_COUNT
    ):
        candidate, candidate_logits = fit_patch_head(folds)
        has_patches = ~np.isnan(candidate_logits[held_out, 0])
        both_logits = logits[has_patches], candidate_logits[held_out[has_patches]]
        blend = select_blend(heads, *both_logits, targets[held_out[has_patches]])
        if blend.uses_patches:
            patch, patch_logits = candidate, candidate_logits
            held_out, logits = held_out[has_patches], blend.combine_logits(*both_logits)
            scored_folds = [Fold(train, np.intersect1d(rows, held_out)) for train, rows in folds]

    with threadpool_limits(1, "blas"):  # NumPy's and SciPy's idle BLAS threads would compete for the cores.
        ood_scores = np.concatenate(list(map(partial(_compute_fold_ood_scores, heads, data), scored_folds)))
        verdict = _fit_ood_detector(heads, data, np.arange(len(targets)))
    outputs = HeldOutOutputs(data.get_samples(held_out), logits, ood_scores)
    is_original, is_calibrated = data.is_original[held_out], data.is_calibrated[held_out]
    calibrated = outputs.select_rows(np.flatnonzero(is_calibrated))
    predictions, risk = calibrate_verdict(verdict, calibrated, recipe, is_shifted[held_out][is_calibrated])
    if (uncalibrated_rows := np.flatnonzero(is_original & ~is_calibrated)).size:
        uncalibrated = outputs.select_rows(uncalibrated_rows).predict_samples(verdict)
        predictions = LabeledPredictions.concatenate([predictions, uncalibrated])
    return ProbeFit(folds, linear, patch, patch_logits, blend, verdict, Calibration(predictions, risk))


def _fit_ood_detector(heads: HeadList, data: ProbeData, rows: Indices) -> Verdict:
    """Fit the detector on those of `rows` that are calibrated on, with the shifted rows weighted as in the head."""
    rows = rows[data.is_calibrated[rows]]
    rows = rows[oversample_rows(data.sources.is_shifted[rows])]
    return fit_ood_detector(heads, data.ood_features[rows], data.targets[rows])


def _compute_fold_ood_scores(heads: HeadList, data: ProbeData, fold: Fold) -> Floats:
    detector = _fit_ood_detector(heads, data, fold.train)
    return compute_ood_scores(detector, data.ood_features[fold.held_out])
