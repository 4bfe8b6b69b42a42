"""Records the training data of a run, and excludes it from later validation and test sets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from plantkeras.datasets.group_ids import normalize_group_id
from plantkeras.datasets.manifest import SPLITS, Manifest, Sample, read_samples, strip_source_prefix
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.deduplication.box_scan import scan_samples
from plantkeras.deduplication.fingerprint_file import read_fingerprints, write_fingerprints
from plantkeras.deduplication.grouping import find_related_sets
from plantkeras.deduplication.scan import Fingerprint, FingerprintIndex
from plantkeras.runs import Run
from plantkeras.sources.plantvillage.leaf_map import BLOCK_SEPARATOR, LEAF_SEPARATOR, regroup_leaves
from plantkeras.splitting.mask_split import read_masked_samples
from plantkeras.utils.csv_io import read_csv, write_csv
from plantkeras.utils.text import format_count

USED_IN_TRAINING = "the model learned from this image or its group"

type _GroupSplits = list[tuple[str, str]]


@dataclass(frozen=True)
class TrainingData:
    """The training and validation samples of some runs, with the fingerprints that are available."""

    samples: list[Sample]
    fingerprints: Mapping[str, Fingerprint]


def read_training_samples(run: Run) -> list[Sample]:
    """Return the training and validation samples of `run`, and of the runs that it was initialized from."""
    inherited = read_samples(run.inherited_file) if run.inherited_file.is_file() else []
    samples = [*read_run_manifest(run).get_split("train", "val"), *inherited]
    paths = {sample.path for sample in samples}
    samples += [sample for sample in read_masked_samples(run.masks_file, "train") if sample.path not in paths]
    if not run.group_ids_file.is_file():  # An earlier release wrote the run.
        return [replace(sample, group_id=strip_source_prefix(sample)) for sample in samples]
    ids = {(row["path"], row["sha256"]): row["group_id"] for row in read_csv(run.group_ids_file)}
    return [replace(sample, group_id=ids.get((str(sample.path), sample.sha256), "")) for sample in samples]


def read_training_data(runs: Iterable[Run], known: Mapping[str, Fingerprint]) -> TrainingData:
    """Return the training data of the finished `runs`.

    A sample whose fingerprint is neither stored nor in `known` is scanned, if its file has not moved or changed.
    """
    samples, fingerprints = list[Sample](), dict(known)
    for run in runs:
        samples += read_training_samples(run)
        if run.fingerprints_file.is_file():
            fingerprints = read_fingerprints(run.fingerprints_file) | fingerprints
    if unscanned := [sample for sample in samples if sample.sha256 not in fingerprints]:
        fingerprints |= scan_samples(Manifest(unscanned))[1]
    return TrainingData(samples, _select_fingerprints(fingerprints, samples))


def write_training_data(run: Run, data: TrainingData) -> None:
    """Store the group ids and fingerprints of `data` in `run`, for `read_training_data`."""
    rows = ([sample.path, sample.sha256, sample.group_id] for sample in data.samples if sample.group_id)
    write_csv(run.group_ids_file, ["path", "sha256", "group_id"], rows)
    write_fingerprints(run.fingerprints_file, _select_fingerprints(data.fingerprints, data.samples))


def _select_fingerprints(fingerprints: Mapping[str, Fingerprint], samples: list[Sample]) -> dict[str, Fingerprint]:
    return {sample.sha256: fingerprints[sample.sha256] for sample in samples if sample.sha256 in fingerprints}


def find_prior_splits(
    manifest: Manifest, fingerprints: FingerprintIndex, prior: TrainingData
) -> tuple[dict[str, str], list[str]]:
    """Find the groups of `manifest` that are in `prior`: by content, by fingerprint or by group id.

    Returns:
        The split, train or val, in which each such group was used, and notes for the user.
    """
    samples = manifest.included_samples
    matches, messages = match_group_ids(samples, prior.samples)
    matches += _match_fingerprints(samples, fingerprints, prior) + _match_shot_blocks(samples, prior.samples)
    if unchecked := {sample.sha256 for sample in prior.samples} - prior.fingerprints.keys():
        messages.append(
            f"{format_count(len(unchecked), 'training image')} of the earlier run could not be checked for "
            "near-duplicates and repeated views: the run stores no fingerprints of them, and their files have moved "
            "or changed. The metrics may be inflated. Restore the files, or train that run again."
        )
    return resolve_splits(matches), messages


def resolve_splits(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return a dictionary of (key, split) `pairs`. A key with several splits gets the first of them in `SPLITS`."""
    return dict(sorted(pairs, key=lambda pair: -SPLITS.index(pair[1])))


def match_group_ids(samples: Sequence[Sample], prior: Sequence[Sample]) -> tuple[_GroupSplits, list[str]]:
    """Return each group of `samples` whose id occurs in `prior`, with each split that the id has there.

    The second value has a note for each source in which that affects an image that is not in `prior`.
    """
    prior_hashes, prior_splits = {sample.sha256 for sample in prior}, defaultdict[str, set[str]](set)
    for sample in prior:
        prior_splits[normalize_group_id(sample.group_id)].add(sample.split)
    splits, ids_by_source = set[tuple[str, str]](), defaultdict[str, set[str]](set)
    for sample in samples:
        if (key := normalize_group_id(sample.group_id)) and key in prior_splits:
            splits.update((sample.group, split) for split in prior_splits[key])
            if sample.sha256 not in prior_hashes and LEAF_SEPARATOR not in key:
                ids_by_source[sample.source].add(sample.group_id)
    messages = [
        f'{source} shares {format_count(len(ids), "group id")} with the earlier training data, such as "{min(ids)}". '
        "Equal ids count as the same group, which is not scored. "
        f'If they denote different plants, give them new ids, such as "new-{min(ids)}", or use --group-column none.'
        for source, ids in ids_by_source.items()
    ]
    return sorted(splits), messages


def _match_fingerprints(samples: list[Sample], fingerprints: FingerprintIndex, prior: TrainingData) -> _GroupSplits:
    """Return the group and the earlier split of each of `samples` that is in `prior`, or is linked to it."""
    prior_splits = resolve_splits((sample.sha256, sample.split) for sample in prior.samples)
    known = {sample.sha256 for sample in samples}  # These are already grouped with their duplicates.
    absent = [sample for sample in prior.samples if sample.sha256 not in known and sample.sha256 in prior.fingerprints]
    if absent:
        combined = [*absent, *samples]
        for members in find_related_sets(combined, FingerprintIndex({**prior.fingerprints, **fingerprints})):
            hashes = [combined[index].sha256 for index in members]
            if splits := [prior_splits[sha256] for sha256 in hashes if sha256 in prior_splits]:
                prior_splits |= dict.fromkeys(hashes, min(splits, key=SPLITS.index))
    return [(sample.group, prior_splits[sample.sha256]) for sample in samples if sample.sha256 in prior_splits]


def _match_shot_blocks(samples: Sequence[Sample], prior_samples: Sequence[Sample]) -> _GroupSplits:
    """Match PlantVillage images without a leaf id, whose block names depend on which other images were present."""
    new = [replace(sample, split="test") for sample in samples if LEAF_SEPARATOR in sample.group_id]
    if not prior_samples or not any(BLOCK_SEPARATOR in sample.group_id for sample in (*new, *prior_samples)):
        return []
    groups = regroup_leaves([*new, *prior_samples])
    splits = resolve_splits(zip(groups[len(new) :], (sample.split for sample in prior_samples), strict=True))
    pairs = zip(new, groups, strict=False)
    return [(sample.group, splits[group]) for sample, group in pairs if group and group in splits]


def exclude_leaked_samples(manifest: Manifest, prior_splits: Mapping[str, str]) -> Manifest:
    """Exclude the samples whose split comes after `prior_splits[group]` in the order train, val, test."""
    samples = list(manifest.samples)
    for index, sample in enumerate(samples):
        if not sample.excluded and SPLITS.index(sample.split) > SPLITS.index(prior_splits.get(sample.group, "test")):
            samples[index] = replace(sample, excluded=USED_IN_TRAINING)
    return replace(manifest, samples=samples)
