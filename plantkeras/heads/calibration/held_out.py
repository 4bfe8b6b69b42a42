"""Calibration of a model's output layer on held-out samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import encode_groups
from plantkeras.heads.calibration.confidence_threshold import RiskCoverageCurve
from plantkeras.heads.calibration.ood import select_ood_threshold
from plantkeras.heads.calibration.scaling import compute_label_smoothing
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.layers import Verdict
from plantkeras.predictions import Prediction
from plantkeras.recipes import Recipe
from plantkeras.utils.arrays import Floats, Indices, Mask
from plantkeras.utils.sampling import oversample_rows

SCALING_FOLD_COUNT = 5


class HeldOutOutputs(NamedTuple):
    """Uncalibrated outputs for n samples that the heads were not fitted on: logits (n, logits) and OOD scores (n,)."""

    samples: Sequence[Sample]
    logits: Floats
    ood_scores: Floats

    def select_rows(self, rows: Indices) -> HeldOutOutputs:
        return HeldOutOutputs([self.samples[row] for row in rows], self.logits[rows], self.ood_scores[rows])

    def predict_samples(self, verdict: Verdict) -> LabeledPredictions:
        """Return the predictions that `verdict` gives."""
        batch = verdict.apply_thresholds(self.logits, self.ood_scores)
        rows = (dict(zip(batch, row, strict=True)) for row in zip(*map(np.asarray, batch.values()), strict=True))
        return LabeledPredictions(self.samples, verdict.heads.first.classes, [*map(verdict.heads.decode_outputs, rows)])


class Calibration(NamedTuple):
    """The held-out `predictions`, and their error rate at each confidence threshold if they have a confidence."""

    predictions: LabeledPredictions
    risk: RiskCoverageCurve | None


def calibrate_verdict(
    verdict: Verdict, held_out: HeldOutOutputs, recipe: Recipe, is_shifted: Mask | None = None
) -> Calibration:
    """Set the OOD threshold of `verdict`, the weights of each of its heads, and its confidence threshold.

    If any rows are from a shifted domain, the scaling and the risk are theirs. Each threshold is then set on them and
    on the other rows separately, and the higher value applies, so that the larger set cannot hide the other's errors.
    """
    is_shifted = np.zeros(len(held_out.samples), bool) if is_shifted is None or is_shifted.all() else is_shifted
    domains = [mask for mask in (is_shifted, ~is_shifted) if mask.any()]
    ood_thresholds = (select_ood_threshold(held_out.ood_scores[mask], recipe.familiar_share) for mask in domains)
    verdict.max_distance.assign(max(ood_thresholds))
    cross_fitted = _cross_fit_heads(verdict, held_out, is_shifted)
    smoothing = compute_label_smoothing(_calibrate_heads(verdict, held_out, is_shifted))
    scaled = cross_fitted or held_out.predict_samples(verdict)
    if scaled.predictions[0].confidence is None:
        return Calibration(scaled, None)
    curves = [RiskCoverageCurve(scaled.select(mask), smoothing) for mask in domains]
    verdict.min_confidence.assign(max(each.select_threshold(recipe.max_error).min_confidence for each in curves))
    is_uncertain = scaled.is_ok & (scaled.confidence < verdict.min_confidence.numpy())
    pairs = zip(scaled.predictions, is_uncertain, strict=True)
    predictions = [replace(each, status="uncertain") if uncertain else each for each, uncertain in pairs]
    return Calibration(replace(scaled, predictions=predictions), curves[0])


def _calibrate_heads(verdict: Verdict, held_out: HeldOutOutputs, is_shifted: Mask) -> int:
    """Set each head's weights, for the rows `is_shifted` if there are any. Return the group count of those rows."""
    domain = held_out.select_rows(np.flatnonzero(is_shifted)) if is_shifted.any() else held_out
    group_count = int(encode_groups(domain.samples).max()) + 1
    # A scale for each logit needs labels that the domain may lack. One temperature does not.
    samples, logits, _ = held_out.select_rows(oversample_rows(is_shifted)) if _changes_decisions(verdict) else domain
    for head, columns in verdict.heads.logit_heads:
        head.calibrate_outputs(verdict, logits[:, columns], head.encode_targets(samples), group_count)
    return group_count


def _cross_fit_heads(verdict: Verdict, held_out: HeldOutOutputs, is_shifted: Mask) -> LabeledPredictions | None:
    """Return predictions whose scaling and label thresholds are fitted on other groups than their own.

    Returns None if the scaling cannot change a decision, or if there is one group.
    """
    folds = encode_groups(held_out.samples) % SCALING_FOLD_COUNT
    if not (_changes_decisions(verdict) and folds.any()):
        return None
    predictions: dict[int, Prediction] = {}
    for fold in np.unique(folds):
        others, rows = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        _calibrate_heads(verdict, held_out.select_rows(others), is_shifted[others])
        predicted = held_out.select_rows(rows).predict_samples(verdict)
        predictions.update(zip(rows.tolist(), predicted.predictions, strict=True))
    return LabeledPredictions(held_out.samples, predicted.classes, [predictions[row] for row in range(len(folds))])


def _changes_decisions(verdict: Verdict) -> bool:
    return any(head.scaling_changes_decisions for head, _ in verdict.heads.logit_heads)
