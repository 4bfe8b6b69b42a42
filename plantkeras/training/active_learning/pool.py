"""The pool that `suggest` selects from: its readable images, their groups, and which of them a run has labels for."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.deduplication.grouping import find_related_sets
from plantkeras.deduplication.index_sets import find_components, index_by_key
from plantkeras.deduplication.scan import FingerprintIndex, scan_images
from plantkeras.errors import InputError
from plantkeras.images.discovery import make_absolute
from plantkeras.images.inputs import ImageInput, get_image_path, iterate_images
from plantkeras.runs import Run
from plantkeras.sources.directories.group_directories import group_by_parent
from plantkeras.sources.tables.review_columns import EXCLUSION_REASON
from plantkeras.splitting.training_data import read_training_data
from plantkeras.utils.console import log_info
from plantkeras.utils.files import PathLike
from plantkeras.utils.text import format_count, make_printable

MAX_CANDIDATES, MAX_LABELED = 3000, 1000
"""A larger pool is subsampled to this many images of each kind, which bounds the time and memory of selection."""


class Pool(NamedTuple):
    """Distinct images. The `group` of each sample holds its duplicates and repeated views.

    Attributes:
        candidates: The images that may be selected.
        labeled: The images that the run has a label for, and their duplicates and views.
        sizes: The height and width of every readable image.
    """

    candidates: list[Sample]
    labeled: list[Sample]
    sizes: list[tuple[int, int]]


def read_pool(photos: PathLike | Iterable[PathLike], run: Run | None) -> Pool:
    """Fingerprint and group the files and directories `photos`, and match them to the labeled images of `run`.

    Raises:
        InputError: If no image is left to select.
    """
    if not (samples := list(dict.fromkeys(map(_create_sample, iterate_images(photos))))):
        raise InputError("photos is empty. Give image files, or a directory of them.")
    manifest, fingerprints = scan_images(Manifest(samples))
    if skipped := manifest.skipped:
        example = f"{skipped[0]['path']}: {skipped[0]['reason']}"
        if not manifest.included_samples:
            raise InputError(f"no image can be read. The first is {example}.")
        log_info(f"Left out {format_count(len(skipped), 'unreadable image')}. The first is {example}.")
    sizes = [(fingerprint.height, fingerprint.width) for fingerprint in fingerprints.values()]
    samples = group_by_parent(Manifest(manifest.included_samples)).samples
    known = _read_labeled_samples(run, fingerprints) if run else []

    # A directory such as leaf7 holds views of one leaf, unlike one such as tree7.
    directories = index_by_key(sample.group for sample in samples)
    links = [members for name, members in directories.items() if name.startswith("leaf")]
    # Bursts and derived names link only equal labels, and the pool has none.
    links += find_related_sets([*samples, *(replace(sample, label="") for sample in known)], fingerprints)
    candidates, labeled = list[Sample](), list[Sample]()
    for members in find_components(len(samples) + len(known), links, min_size=1):
        group = [replace(samples[index], group=str(members[0])) for index in members if index < len(samples)]
        (candidates if len(group) == len(members) else labeled).extend(group)
    if labeled:
        log_info(f"The run already has a label for {format_count(len(labeled), 'image')}, or for another view.")
    if not candidates:
        raise InputError("the run has a label for every image, or for another view of it. Give other images.")
    if len(candidates) > MAX_CANDIDATES:
        log_info(f"Selecting from a random {MAX_CANDIDATES:,} of {len(candidates):,} images.")
    return Pool(_subsample(candidates, MAX_CANDIDATES), _subsample(labeled, MAX_LABELED), sizes)


def _create_sample(image: ImageInput) -> Sample:
    if (name := get_image_path(image)) is None:
        raise InputError("suggest lists images by path, so it takes files and directories, not bytes or arrays.")
    if not os.path.lexists(path := make_absolute(Path(name))):
        raise InputError(f"{name} does not exist. Give image files, or a directory of them.")
    is_unicode = make_printable(str(path)) == str(path)
    return Sample(path=path, label="", excluded="" if is_unicode else "a table cannot hold its non-Unicode name")


def _read_labeled_samples(run: Run, fingerprints: FingerprintIndex) -> list[Sample]:
    """Return the samples of `run` that were labeled or excluded by hand, and add theirs to `fingerprints`."""
    training = read_training_data([run], fingerprints)
    fingerprints.update(training.fingerprints)
    samples = [each for each in read_run_manifest(run).samples if each.label or each.excluded == EXCLUSION_REASON]
    # A run stores no fingerprints of its test images or of its excluded ones.
    unscanned = [replace(sample, excluded="") for sample in samples if sample.sha256 not in fingerprints]
    scanned, scanned_fingerprints = scan_images(Manifest(unscanned))
    fingerprints.update(scanned_fingerprints)
    known = [*training.samples, *samples, *scanned.samples]
    return list({(sample.path, sample.sha256): sample for sample in known if sample.sha256}.values())


def _subsample(samples: Sequence[Sample], max_count: int) -> list[Sample]:
    """Return the `max_count` distinct images with the lowest hashes: a random subset that later rounds share."""
    distinct = {sample.sha256: sample for sample in reversed(samples)}
    return [distinct[sha256] for sha256 in sorted(distinct)[:max_count]]
