"""The training data set: sources scanned, grouped, split into train, val and test, and audited."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.errors import InputError
from plantkeras.evaluation.audit.summary import audit_manifest
from plantkeras.heads.masks.feature_layers import require_mask_support
from plantkeras.recipes import Recipe
from plantkeras.reports.audit_text import format_audit_summary, list_data_findings, list_shortcuts
from plantkeras.reports.findings import Findings, describe_independence
from plantkeras.reports.text import log_manifest_warnings
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions, Sources
from plantkeras.sources.loader import fingerprint_sources
from plantkeras.splitting.split_migration import recover_earlier_split
from plantkeras.splitting.training_data import TrainingData, read_training_data
from plantkeras.splitting.training_split import Splitter
from plantkeras.utils.console import log_info


@dataclass(frozen=True)
class Dataset:
    """A split and audited data set.

    Attributes:
        manifest: Every sample, with its group and split.
        findings: What the report and the model card say about the data.
        inherited: The training and validation samples of the runs in `init_from`.
        inherited_groups: The groups of `manifest` that those samples are related to.
        training_data: The training and validation samples with their fingerprints, including `inherited`.
        data_hash: The hash of the included samples' images, labels, groups, splits and masks.
        masked: The samples with masks, in the decoder's split. `manifest` omits unlabeled ones if it has labels.
    """

    manifest: Manifest
    findings: Findings
    inherited: list[Sample]
    inherited_groups: set[str]
    training_data: TrainingData
    data_hash: str
    masked: Manifest

    def get_plan(self, recipe: Recipe) -> dict[str, Any]:
        """Return the plan of a run that trains `recipe` on this data set."""
        return build_plan(recipe, self.data_hash)


def build_plan(recipe: Recipe, data_hash: str) -> dict[str, Any]:
    """Return the plan of a run, `recipe` and `data_hash`, as plan.json and config.json store it."""
    return dict(json.loads(msgspec.json.encode({"recipe": recipe, "data": data_hash})))


def read_dataset(
    source: Sources,
    options: SourceOptions,
    recipe: Recipe,
    *variants: Recipe,
    is_stored: Callable[[str], bool] | None = None,
) -> Dataset:
    """Read, group, split and audit `source`, and log the findings.

    Args:
        source: One source or several.
        options: How to read `source`.
        recipe: Supplies the seed and the split fractions.
        *variants: The recipes that will be trained on the split. The default is `recipe` alone.
        is_stored: When resuming, returns whether a data hash is the one that the interrupted work stored.

    Raises:
        InputError: If the data is invalid, or leaves no validation or test samples.
    """
    recipes = variants or (recipe,)
    earlier_runs = list(map(Run.open, sorted({each.init_from for each in recipes} - {""})))
    for each in recipes if options.masks is not None else ():
        require_mask_support(each)
    segmented = any("segmented" in each.views for each in recipes)
    ungrouped, fingerprints = fingerprint_sources(source, options, segmented=segmented)
    inherited = read_training_data(earlier_runs, fingerprints)

    splitter = Splitter(recipe, inherited, options.masks is not None, all(each.frozen for each in recipes))
    unsplit = group_related_samples(ungrouped, fingerprints)
    try:
        split = splitter.split_samples(unsplit, fingerprints)
    except InputError:
        log_manifest_warnings(unsplit)  # Excluded samples may be the cause of the error.
        raise
    if is_stored and not is_stored(split.data_hash):
        split = recover_earlier_split(ungrouped, fingerprints, splitter, split, is_stored) or split
    manifest, masked = split.manifest, split.masked
    lacks_test_masks = masked and all(sample.split == "train" for sample in masked)
    if lacks_test_masks or (manifest.classes and not (manifest.get_split("test") and manifest.get_split("val"))):
        log_manifest_warnings(manifest)
        raise InputError(
            "every test or validation image shares a group with one that was already trained on. "
            "With init_from, give that run's split.csv as the source; otherwise train again in a new --out."
        )
    log_manifest_warnings(manifest)
    audit = audit_manifest(unsplit, fingerprints)
    log_info(f"Audit: {format_audit_summary(audit)}")
    if manifest.classes:
        log_info("Split: " + ", ".join(f"{len(manifest.get_split(name)):,} {name}" for name in SPLITS) + ".")
    samples = [*manifest.get_split("train", "val"), *inherited.samples]
    if masked:
        test_count = sum(sample.split == "test" for sample in masked)
        log_info(f"Split of the masks: {len(masked) - test_count:,} train, {test_count:,} test.")
        samples += [sample for sample in masked if manifest.classes and not sample.label and sample.split == "train"]
    training_data = TrainingData(samples, {**inherited.fingerprints, **fingerprints})
    test_samples = [*manifest.get_split("test"), *Manifest(masked).get_split("test")]
    independence = describe_independence(test_samples, samples, split.prior_messages)
    audit_lines = [format_audit_summary(audit), *list_data_findings(audit)]
    findings = Findings(independence, list_shortcuts(audit), audit_lines, manifest.messages)
    return Dataset(
        manifest,
        findings,
        inherited.samples,
        set(split.prior_splits),
        training_data,
        split.data_hash,
        Manifest(masked),
    )
