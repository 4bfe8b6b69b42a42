"""The split of a training run: of its labeled samples and its masks, apart from what earlier runs trained on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from plantkeras.datasets.manifest import OPTIONAL_COLUMNS, Manifest, list_optional_columns
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.errors import InputError
from plantkeras.recipes import Recipe
from plantkeras.sources.label_masks import require_valid_masks
from plantkeras.splitting.mask_split import assign_mask_splits
from plantkeras.splitting.small_sources import find_cross_validated_sources
from plantkeras.splitting.stratified import assign_splits
from plantkeras.splitting.training_data import TrainingData, exclude_leaked_samples, find_prior_splits


@dataclass(frozen=True)
class TrainingSplit:
    """The result of `split_samples`.

    Attributes:
        manifest: The labeled samples with their splits, or else those of `masked`, and the excluded samples.
        masked: The samples with masks, in the decoder's split.
        prior_splits: The split in which an earlier run used each group.
        prior_messages: The notes on how the earlier runs were matched.
        data_hash: The hash of the included samples' images, labels, groups, splits and masks.
        source_hash: The hash of what the sources provide. Unlike `data_hash`, no grouping or split rule changes it.
    """

    manifest: Manifest
    masked: Manifest
    prior_splits: dict[str, str]
    prior_messages: list[str]
    data_hash: str
    source_hash: str


def split_samples(
    unsplit: Manifest,
    fingerprints: FingerprintIndex,
    inherited: TrainingData,
    recipe: Recipe,
    *,
    has_masks: bool,
    keeps_small_sources: bool,
) -> TrainingSplit:
    """Split the grouped manifest `unsplit` by the seed and the split fractions of `recipe`.

    `inherited` is the training data of the runs in `init_from`. With `keeps_small_sources`, small sources go to train
    whole, to be cross-validated. Raises `InputError` if a mask is invalid or the groups are too few.
    """
    prior_splits, messages = find_prior_splits(unsplit, fingerprints, inherited)
    samples = [each for each in unsplit.samples if each.label or each.excluded or not has_masks]
    manifest = Manifest(samples, [*unsplit.messages, *messages])
    if (labeled := manifest.included_samples) or not has_masks:
        manifest = assign_splits(
            manifest,
            seed=recipe.seed,
            val_share=recipe.val_share,
            test_share=recipe.test_share,
            prior_splits=prior_splits,
            train_sources=find_cross_validated_sources(labeled) if keeps_small_sources else set(),
        )
        manifest = exclude_held_out_leaks(manifest, prior_splits)
    masked, digests, data_hash = unsplit.masked_samples, list[str](), compute_data_hash(manifest)
    if has_masks:
        digests = require_valid_masks(masked)
        masked = assign_mask_splits(masked, manifest.included_samples, prior_splits, recipe.seed, recipe.test_share)
        manifest = manifest if labeled else replace(manifest, samples=[*masked, *manifest.samples])
        rows = [f"{sample.sha256} {sample.split} {digest}" for sample, digest in zip(masked, digests, strict=True)]
        data_hash = _hash_text("\n".join([compute_data_hash(manifest), *rows]))
    provided = [(s.sample_id, s.label, s.labels, s.severity, s.group_id, s.split) for s in unsplit.samples if s.sha256]
    source_hash = _hash_text(json.dumps([provided, digests]))
    return TrainingSplit(manifest, Manifest(masked), prior_splits, messages, data_hash, source_hash)


def exclude_held_out_leaks(manifest: Manifest, prior_splits: Mapping[str, str]) -> Manifest:
    """Return the result of `exclude_leaked_samples`. Raise `InputError` if that leaves a split empty."""
    result = exclude_leaked_samples(manifest, prior_splits)
    if {sample.split for sample in manifest.included_samples} != {sample.split for sample in result.included_samples}:
        raise InputError(
            "every test or validation image shares a group with one that was already trained on. "
            "With init_from, give that run's split.csv as the source; otherwise train again in a new --out."
        )
    return result


def compute_data_hash(manifest: Manifest) -> str:
    """Return the `data` hash of a run: the SHA-256, annotations, group and split of each sample in `manifest`."""
    samples = manifest.included_samples
    getters = [OPTIONAL_COLUMNS[name] for name in list_optional_columns(samples)]
    rows = [(s.sha256, s.label, s.group, s.split, *(get_value(s) for get_value in getters)) for s in samples]
    return _hash_text(json.dumps(rows))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
