"""A mask of the leaf and its lesions, and the percent diseased, from a decoder on the backbone's feature maps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.errors import InputError
from plantkeras.evaluation.intervals import MIN_GROUPS, Metrics
from plantkeras.heads.base import Annotations, FittedLayers, Head, HeadResults, ModelOutputs, Tensors
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.masks.metrics import compute_segmentation_metrics
from plantkeras.images.codec import RGBImage
from plantkeras.predictions import MIN_LEAF_FRACTION, STATUSES, Prediction
from plantkeras.reports.text import format_score
from plantkeras.runs import Run
from plantkeras.segmentation.mask_files import draw_outlines
from plantkeras.utils.text import format_count

if TYPE_CHECKING:
    import keras

    from plantkeras.heads.masks.scoring import MaskScores
    from plantkeras.inference.predictor import Predictor
    from plantkeras.inference.scoring import Scorer
    from plantkeras.recipes import Recipe
    from plantkeras.reports.comparison import ComparisonTable
    from plantkeras.sources import SourceOptions
    from plantkeras.training.context import TrainedModel

NO_LEAF_IN_MASK = "the model finds no leaf"
MIN_EQUAL_PIXEL_FRACTION = 0.99
PERCENT_TOLERANCE = {"abs_tol": 0.5, "rel_tol": 0.05}
"""Two masks agree if enough of their pixels are equal, and their diseased percentages are this close."""


@dataclass(frozen=True)
class MaskHead(Head):
    """It adds the outputs `mask` and `percent_diseased`. `is_first` if the model has no labels."""

    is_first: bool = False

    name, noun, templates = "segmentation", "masks", ("masks/sections.html",)
    min_agreement = 0.98
    terms = (
        "Percent diseased is the lesions' share of the leaf's area, and its errors are in percentage points. "
        "Intersection over union (IoU) is the area that both the mask and the model mark, over the area that either "
        "marks. Lin's concordance is 1 only if the model's percent diseased always equals the mask's."
    )

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> Self | None:
        return cls(not annotations.manifest.classes) if annotations.masked.samples else None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self | None:
        is_first = metadata.get("task") == "segmentation"
        return cls(is_first) if is_first or metadata.get("has_decoder") else None

    @property
    def metadata(self) -> dict[str, Any]:
        """Every model file has `classes` and `probabilities`. Without labels they are `leaf` and 1."""
        return {"has_decoder": True} | ({"classes": ["leaf"], "task": "segmentation"} if self.is_first else {})

    def extract_features(self, network: keras.Model) -> Tensors:
        from plantkeras.heads.masks.decoder import extract_feature_maps

        return dict(extract_feature_maps(network))

    def fit_layers(self, recipe: Recipe, annotations: Annotations, model: TrainedModel) -> FittedLayers:
        from plantkeras.heads.masks.fitting import fit_decoder

        return fit_decoder(recipe, annotations.masked.samples, model)

    def decode_outputs(self, outputs: ModelOutputs) -> dict[str, Any]:
        if "mask" not in outputs:  # Calibration precedes the decoder.
            return {}
        mask, percent = outputs["mask"].astype(np.uint8), round(float(outputs["percent_diseased"]), 3)
        reason = NO_LEAF_IN_MASK if np.count_nonzero(mask) < MIN_LEAF_FRACTION * mask.size else None
        return {"mask": mask, "percent_diseased": percent, "reason": reason}

    def match_predictions(self, expected: Prediction, actual: Prediction) -> bool:
        is_close = math.isclose(expected.percent_diseased or 0, actual.percent_diseased or 0, **PERCENT_TOLERANCE)
        return is_close and bool(np.mean(expected.mask == actual.mask) >= MIN_EQUAL_PIXEL_FRACTION)

    def draw_overlays(self, predictor: Predictor, content: bytes, image: RGBImage) -> list[tuple[str, str, RGBImage]]:
        from plantkeras.reports.explanations import LESIONS_SUBJECT

        return [(LESIONS_SUBJECT, "outlines", draw_outlines(image, predictor.segment_image(content)[1]))]

    def adapt_options(self, options: SourceOptions) -> SourceOptions:
        if self.is_first and options.masks is None:
            raise InputError("the model was trained on masks alone. Give the masks of SOURCE with --masks DIRECTORY.")
        return replace(options, task=options.task or "multiclass")

    def match_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        if not self.is_first:
            return list(samples)
        return [replace(each, label="", labels=None) for each in samples if each.label_mask_path or each.excluded]

    def describe_unscored(self, manifest: Manifest, options: SourceOptions) -> str:
        is_unscored = options.masks is not None and not manifest.masked_samples
        return "No mask is scored: each is outside the test split, or was trained on." if is_unscored else ""

    def score_split(self, scorer: Scorer) -> HeadResults | None:
        from plantkeras.heads.masks.scoring import score_masks

        if not scorer.annotations.masked.samples:
            return None
        details = score_masks(scorer)
        statuses = [score.status for score in details.scores]
        counts = {"count": len(statuses), "statuses": {name: statuses.count(name) / len(statuses) for name in STATUSES}}
        return HeadResults(self, counts | {self.name: compute_segmentation_metrics(details.scores)}, details)

    def write_results(self, details: MaskScores, files: Run, held_out: LabeledPredictions | None) -> None:
        details.write_scores(files.mask_scores_file)

    def build_section(self, results: HeadResults, held_out: LabeledPredictions | None) -> dict[str, Any]:
        from plantkeras.heads.masks.chart import plot_percent_agreement

        chart = plot_percent_agreement(results.details.scores)
        return {"charts": {"percent_diseased": chart}, "worst": results.details.worst}

    def format_metrics(self, metrics: Metrics) -> list[str]:
        scores = metrics[self.name]
        lesion, leaf, concordance = (format_score(scores[key]) for key in ("lesion_iou", "leaf_iou", "concordance"))
        lines = [
            f"Masks: lesion IoU {lesion} and leaf IoU {leaf}, on {format_count(scores['count'], 'image')}.",
            f"Percent diseased: concordance {concordance}, mean error {scores['mean_absolute_error']:.2f} points.",
        ]
        warning = (
            f"Too few test masks to judge (under {MIN_GROUPS} independent ones). Score more with `evaluate --masks`."
        )
        return [*lines, warning] if scores["too_few"] else lines

    @classmethod
    def compare_runs(cls, runs: Mapping[str, Run], split: str) -> ComparisonTable | None:
        from plantkeras.heads.masks.comparison import compare_masks

        return compare_masks(runs)
