"""The split of a training run: of its labeled samples and its masks, apart from what earlier runs trained on."""

import hashlib
import json
from dataclasses import dataclass, replace

from plantkeras.datasets.manifest import OPTIONAL_COLUMNS, Manifest, Sample, list_optional_columns
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.recipes import Recipe
from plantkeras.sources.label_masks import require_valid_masks
from plantkeras.splitting.mask_split import assign_mask_splits, extend_data_hash
from plantkeras.splitting.small_sources import find_cross_validated_sources
from plantkeras.splitting.stratified import assign_splits
from plantkeras.splitting.training_data import TrainingData, exclude_leaked_samples, find_prior_splits


@dataclass(frozen=True)
class TrainingSplit:
    """The result of `Splitter.split_samples`.

    Attributes:
        unsplit: Its input.
        manifest: The samples with their splits. It omits unlabeled ones if it has labels.
        masked: The samples with masks, in the decoder's split.
        prior_splits: The split in which an earlier run used each group.
        prior_messages: The notes on how the earlier runs were matched.
        data_hash: The hash of the included samples' images, labels, groups, splits and masks.
    """

    unsplit: Manifest
    manifest: Manifest
    masked: list[Sample]
    prior_splits: dict[str, str]
    prior_messages: list[str]
    data_hash: str


@dataclass(frozen=True)
class Splitter:
    """The settings of a split.

    Attributes:
        recipe: Supplies the seed and the split fractions.
        inherited: The training data of the runs in `init_from`.
        has_masks: Whether the samples' masks are used.
        keeps_small_sources: Whether small sources go to train whole, to be cross-validated.
    """

    recipe: Recipe
    inherited: TrainingData
    has_masks: bool
    keeps_small_sources: bool

    def split_samples(self, unsplit: Manifest, fingerprints: FingerprintIndex) -> TrainingSplit:
        """Split the grouped manifest `unsplit`. Raise `InputError` if a mask is invalid or the groups are too few."""
        prior_splits, messages = find_prior_splits(unsplit, fingerprints, self.inherited)
        samples = [each for each in unsplit.samples if each.label or each.excluded or not self.has_masks]
        manifest = replace(unsplit, samples=samples, messages=[*unsplit.messages, *messages])
        seed, test_share = self.recipe.seed, self.recipe.test_share
        if manifest.classes or not self.has_masks:
            labeled = [sample for sample in unsplit.included_samples if sample.label]
            manifest = assign_splits(
                manifest,
                seed=seed,
                val_share=self.recipe.val_share,
                test_share=test_share,
                prior_splits=prior_splits,
                train_sources=find_cross_validated_sources(labeled) if self.keeps_small_sources else set(),
            )
            manifest = exclude_leaked_samples(manifest, prior_splits)
        if not self.has_masks:
            return TrainingSplit(unsplit, manifest, [], prior_splits, messages, compute_data_hash(manifest))
        mask_digests = require_valid_masks(unsplit.masked_samples)
        masked = assign_mask_splits(unsplit.masked_samples, manifest.included_samples, prior_splits, seed, test_share)
        manifest = manifest if manifest.classes else replace(manifest, samples=[*masked, *manifest.samples])
        data_hash = extend_data_hash(compute_data_hash(manifest), masked, mask_digests)
        return TrainingSplit(unsplit, manifest, masked, prior_splits, messages, data_hash)


def compute_data_hash(manifest: Manifest) -> str:
    """Return the `data` hash of a run: the SHA-256, annotations, group and split of each sample in `manifest`."""
    samples = manifest.included_samples
    getters = [OPTIONAL_COLUMNS[name] for name in list_optional_columns(samples)]
    rows = [(s.sha256, s.label, s.group, s.split, *(get_value(s) for get_value in getters)) for s in samples]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
