"""The training data set: sources scanned, grouped, split into train, val and test, and audited."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import msgspec

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.errors import InputError
from plantkeras.evaluation.audit.summary import audit_manifest
from plantkeras.heads import HeadList, create_heads
from plantkeras.heads.base import Annotations
from plantkeras.heads.masks.feature_layers import require_mask_support
from plantkeras.recipes import Recipe
from plantkeras.reports.audit_text import format_audit_summary, list_data_findings, list_shortcuts
from plantkeras.reports.findings import Findings, describe_independence
from plantkeras.reports.text import log_manifest_warnings
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions, Sources
from plantkeras.sources.loader import fingerprint_sources
from plantkeras.splitting.stored_split import encode_split, migrate_split, restore_split
from plantkeras.splitting.training_data import TrainingData, read_training_data
from plantkeras.splitting.training_split import TrainingSplit, split_samples
from plantkeras.utils.console import log_info


@dataclass(frozen=True)
class Dataset(TrainingSplit):
    """A split and audited data set.

    Attributes:
        findings: What the report and the model card say about the data.
        inherited: The training and validation samples of the runs in `init_from`.
        training_data: The training and validation samples with their fingerprints, including `inherited`.
    """

    findings: Findings
    inherited: list[Sample]
    training_data: TrainingData

    @property
    def inherited_groups(self) -> set[str]:
        """The groups of `manifest` that the samples of `inherited` are related to."""
        return set(self.prior_splits)

    @property
    def annotations(self) -> Annotations:
        return Annotations(self.manifest, self.masked)

    @cached_property
    def heads(self) -> HeadList:
        return create_heads(self.annotations)

    def get_plan(self, recipe: Recipe) -> dict[str, Any]:
        """Return the `recipe` and the `data` hash of a run on this data set, as config.json stores them."""
        return dict(json.loads(msgspec.json.encode({"recipe": recipe, "data": self.data_hash})))

    def write_plan(self, run: Run, recipe: Recipe) -> None:
        """Store the plan of `recipe` and the split in `run`, which makes it resumable."""
        run.write_plan(self.get_plan(recipe) | {"split": encode_split(self)})


def read_dataset(
    source: Sources, options: SourceOptions, recipe: Recipe, *variants: Recipe, plan: Mapping[str, Any] | None = None
) -> Dataset:
    """Read, group, split and audit `source`, and log the findings.

    Args:
        source: One source or several.
        options: How to read `source`.
        recipe: Supplies the seed and the split fractions.
        *variants: The recipes that will be trained on the split. The default is `recipe` alone.
        plan: The plan of the interrupted work, whose split is kept if `source` has not changed.

    Raises:
        InputError: If the data is invalid, or leaves no validation or test samples.
    """
    recipes, has_masks = variants or (recipe,), options.masks is not None
    earlier_runs = list(map(Run.open, sorted({each.init_from for each in recipes} - {""})))
    for each in recipes if has_masks else ():
        require_mask_support(each)
    segmented = any("segmented" in each.views for each in recipes)
    ungrouped, fingerprints = fingerprint_sources(source, options, segmented=segmented)
    inherited = read_training_data(earlier_runs, fingerprints)

    split_groups = partial(
        split_samples,
        fingerprints=fingerprints,
        inherited=inherited,
        recipe=recipe,
        has_masks=has_masks,
        keeps_small_sources=all(each.frozen for each in recipes),
    )
    unsplit = group_related_samples(ungrouped, fingerprints)
    try:
        split = split_groups(unsplit)
    except InputError:
        log_manifest_warnings(unsplit)  # Excluded samples may be the cause of the error.
        raise
    if plan and plan["data"] != split.data_hash:
        stored = plan.get("split") or migrate_split(ungrouped, fingerprints, split_groups, plan["data"])
        split = restore_split(split, stored, plan["data"]) if stored else split
    log_manifest_warnings(split.manifest)
    audit = audit_manifest(unsplit, fingerprints)
    log_info(f"Audit: {format_audit_summary(audit)}")

    labeled = Manifest([sample for sample in split.manifest.included_samples if sample.label])
    for title, manifest in ("Split", labeled), ("Split of the masks", split.masked):
        if counts := Counter(sample.split for sample in manifest.samples):
            log_info(f"{title}: {', '.join(f'{counts[name]:,} {name}' for name in SPLITS if name in counts)}.")
    unlabeled = [sample for sample in split.masked.get_split("train") if not sample.label]
    samples = [*labeled.get_split("train", "val"), *unlabeled, *inherited.samples]
    test_samples = [*labeled.get_split("test"), *split.masked.get_split("test")]
    independence = describe_independence(test_samples, samples, split.prior_messages)
    audit_lines = [format_audit_summary(audit), *list_data_findings(audit)]
    findings = Findings(independence, list_shortcuts(audit), audit_lines, split.manifest.messages)
    training_data = TrainingData(samples, {**inherited.fingerprints, **fingerprints})
    return Dataset(**vars(split), findings=findings, inherited=inherited.samples, training_data=training_data)
