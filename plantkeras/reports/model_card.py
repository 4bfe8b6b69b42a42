"""model_card.html: what a model predicts, what it was trained on, its test metrics, its limits and its license.

The card is published with a web export, so it holds no image and no image's name.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

from plantkeras.datasets.manifest import SPLITS, read_samples
from plantkeras.reports.findings import Findings, describe_independence
from plantkeras.reports.html_pages import render_template
from plantkeras.reports.paths import PathShortener
from plantkeras.runs import Run
from plantkeras.splitting.mask_split import read_masked_samples

if TYPE_CHECKING:
    from plantkeras.heads import HeadList


class PretrainedWeights(NamedTuple):
    """A Hugging Face repository, the license on its model card, and whether it was trained on ImageNet."""

    repository: str
    license: str
    uses_imagenet: bool


_DINOV2 = PretrainedWeights("facebook/dinov2-{variant}", "Apache 2.0", False)
_MOBILENET = PretrainedWeights("timm/mobilenetv3_large_100.ra_in1k", "Apache 2.0", True)
_VGG16 = PretrainedWeights("timm/vgg16.tv_in1k", "BSD 3-Clause", True)
WEIGHTS_BY_MODEL = {
    "dinov2": [_DINOV2],
    "mobilenet_dinov2": [_MOBILENET, _DINOV2],
    "mobilenet_dinov2_peaks": [_MOBILENET, _DINOV2],
    "mobilenet_v3": [_MOBILENET],
    "mobilenet_v3_wide": [_MOBILENET],
    "vgg16": [_VGG16],
    "vgg16_gap": [_VGG16],
}


def list_pretrained_weights(model: str, variant: str = "small") -> list[PretrainedWeights]:
    """Return the weights that the builder `model` loads, for its argument `variant`. Empty if they are unknown."""
    templates = WEIGHTS_BY_MODEL.get(model, [])
    return [each._replace(repository=each.repository.format(variant=variant)) for each in templates]


def render_model_card(
    run: Run,
    config: Mapping[str, Any],
    heads: HeadList,
    training_date: date | None = None,
    findings: Findings | None = None,
) -> str:
    """Return the model card of `run` as a self-contained HTML page.

    Args:
        run: A run whose split.csv and metrics.json are written.
        config: The contents of its config.json.
        heads: Those of its model.
        training_date: The day on which training ended, if known.
        findings: What `train` found in the data, if known. Its `messages` may name files, and are not shown.
    """
    samples = [sample for sample in read_samples(run.split_file) if not sample.excluded]
    split_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        split_counts[sample.source][sample.split] += 1
    test_samples = [*(each for each in samples if each.split == "test"), *read_masked_samples(run.masks_file, "test")]
    training_samples = [sample for sample in samples if sample.split != "test"]
    metrics, recipe = run.metrics["test"], config["recipe"]
    weights = list_pretrained_weights(recipe["model"], recipe["network"].get("variant", "small"))
    return render_template(
        "model_card.html",
        title=f"Model card: {run.path.resolve().name}",
        paths=PathShortener.from_samples(samples),
        sections=[(head, {}) for head in heads],
        scored_sections=[(head, {}) for head in heads.select_scored(metrics)],
        recipe=recipe,
        parent_name=PureWindowsPath(recipe["init_from"]).name,  # It splits at either platform's separator.
        version=config["versions"]["plantkeras"],
        training_date=training_date,
        splits=SPLITS,
        split_counts=split_counts,
        training_counts=Counter(name for each in samples if each.split == "train" for name in each.class_names),
        metrics=metrics,
        small_sources=run.metrics.get("small_sources", {}),
        findings=findings or Findings(describe_independence(test_samples, training_samples)),
        all_weights=weights if recipe["pretrained"] else [],
    )


def read_model_card(run: Run, heads: HeadList) -> str:
    """Return the stored model card of `run`. For a run without one, return a card without the date and the audit."""
    if run.model_card_file.is_file():
        return run.model_card_file.read_text(encoding="utf-8")
    return render_model_card(run, run.config, heads)
