"""Groups duplicates, repeated views and samples with one group id, so that no split separates them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

from plantkeras.datasets.group_ids import normalize_group_id
from plantkeras.datasets.manifest import SPLITS, Manifest, PixelBox, Sample
from plantkeras.deduplication.duplicate_names import find_named_duplicates
from plantkeras.deduplication.index_sets import find_components, index_by_key
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.deduplication.views.bursts import find_bursts
from plantkeras.deduplication.views.view_names import find_named_views
from plantkeras.utils.text import format_count

# Prefixes of `Sample.excluded`. split.csv and prepared records store them, so their wording is fixed.
CONFLICT = "a copy of it has another label"
LEAK = "a copy of it, or a photo of its group, is in"


def group_related_samples(
    manifest: Manifest, fingerprints: FingerprintIndex, *, repeated_views: bool = True
) -> Manifest:
    """Give every included sample a group that holds its duplicates, its repeated views and the samples with its id.

    Conflicts and leaks are excluded, with a message on each kind. `repeated_views=False` is the rule of format 1.
    """
    samples = manifest.included_samples
    pairs = fingerprints.near_duplicates if repeated_views else fingerprints.sketch_matches
    duplicate_sets = _connect_duplicates(samples, pairs)
    views = chain(*find_view_links(samples, fingerprints).values()) if repeated_views else ()
    for members in duplicate_sets:
        for index, conflict in zip(members, find_conflicts([samples[index] for index in members]), strict=True):
            if conflict:
                samples[index] = replace(samples[index], excluded=f"{CONFLICT}: {conflict}")
    conflict_count = sum(bool(sample.excluded) for sample in samples)

    leak_counts: Counter[str] = Counter()
    links = [*duplicate_sets, *views, *_link_equal_keys(sample.group for sample in samples)]
    links += _link_equal_keys(normalize_group_id(sample.group_id) for sample in samples)
    for members in find_components(len(samples), links, min_size=1):
        group = [samples[index] for index in members]
        # The name depends neither on the order of the samples nor on their directories.
        name = min([sample.group for sample in group if sample.group] or map(format_default_group, group))
        assigned = [sample for sample in group if sample.split and not sample.excluded]
        first = min(assigned, key=lambda sample: SPLITS.index(sample.split), default=None)
        for index, sample in zip(members, group, strict=True):
            samples[index] = replace(sample, group=name)
            if first and not sample.excluded and sample.split not in ("", first.split):
                samples[index] = replace(samples[index], excluded=f"{LEAK} {first.split}: {first.path.name}")
                leak_counts[sample.split] += 1

    grouped = iter(samples)
    samples = [sample if sample.excluded else next(grouped) for sample in manifest.samples]
    return Manifest(samples, manifest.messages + _describe_exclusions(conflict_count, leak_counts))


def find_conflicts(duplicates: Sequence[Sample]) -> list[str]:
    """Return for each of `duplicates` a phrase that names another with a different label or grade, or "".

    Different boxes do not conflict, nor does a sample that has only a mask.
    """
    by_box = defaultdict[PixelBox | None, dict[tuple[str, str], Sample]](dict)
    for sample in duplicates:
        by_box[sample.box][sample.label, sample.severity] = sample

    def describe_conflict(sample: Sample, other: Sample) -> str:
        if sample.label and other.label not in ("", sample.label):
            return f'{other.path.name} is "{other.label}"'
        has_other_grade = sample.severity and other.severity not in ("", sample.severity)
        return f'{other.path.name} has the grade "{other.severity}"' if has_other_grade else ""

    conflicts = ([describe_conflict(sample, other) for other in by_box[sample.box].values()] for sample in duplicates)
    return [next(filter(None, phrases), "") for phrases in conflicts]


def index_images(samples: Sequence[Sample]) -> list[int]:
    """Return the index of one of `samples` for each image: of its first box, if it has boxes."""
    keys = ((sample.path, sample.sha256) if sample.box else index for index, sample in enumerate(samples))
    return [indices[0] for indices in index_by_key(keys).values()]


def find_related_sets(samples: Sequence[Sample], fingerprints: FingerprintIndex) -> list[list[int]]:
    """Return the indices of each set of `samples` that duplicates and repeated views connect. It reads no file."""
    links = chain(find_duplicate_sets(samples, fingerprints), *find_view_links(samples, fingerprints).values())
    return find_components(len(samples), links)


def find_duplicate_sets(samples: Sequence[Sample], fingerprints: FingerprintIndex) -> list[list[int]]:
    """Return the indices of each set of duplicates in `samples`: by SHA-256, by pixels and by file name."""
    return _connect_duplicates(samples, fingerprints.near_duplicates)


def find_view_links(samples: Sequence[Sample], fingerprints: FingerprintIndex) -> dict[str, list[list[int]]]:
    """Return the sets of indices of repeated views in `samples`, by evidence: `pixels`, `capture_time`, `file_name`."""

    def find_burst_sets(images: Sequence[Sample]) -> list[list[int]]:
        captures = [fingerprints[image.sha256].capture if image.sha256 in fingerprints else None for image in images]
        return find_bursts(captures, [image.label for image in images])

    return {
        "pixels": _link_equal_keys(fingerprints.view_sets.get(sample.sha256, "") for sample in samples)
        + _link_images(fingerprints.find_overlapping_frames, samples),
        "capture_time": _link_images(find_burst_sets, samples),
        "file_name": _link_images(find_named_views, samples),
    }


def format_default_group(sample: Sample) -> str:
    """Return the group name that `sample` contributes if no group is given."""
    return f"{sample.path.stem}-{sample.sha256[:8]}"


def _connect_duplicates(samples: Sequence[Sample], pairs: Iterable[tuple[str, str]]) -> list[list[int]]:
    """Connect identical files, `pairs` of near-duplicates by SHA-256, and duplicates by file name."""
    indices = {sample.sha256: index for index, sample in enumerate(samples)}
    links = [(indices[first], indices[second]) for first, second in pairs if first in indices and second in indices]
    identical = _link_equal_keys(sample.sha256 for sample in samples)
    return find_components(len(samples), [*identical, *links, *_link_images(find_named_duplicates, samples)])


def _link_images(find_sets: Callable[[list[Sample]], list[list[int]]], samples: Sequence[Sample]) -> list[list[int]]:
    """Return the sets of indices that `find_sets` finds among the images of `samples`. One with boxes has no label."""
    indices = index_images(samples)
    images = [replace(samples[index], label="") if samples[index].box else samples[index] for index in indices]
    return [[indices[index] for index in members] for members in find_sets(images)]


def _link_equal_keys(keys: Iterable[str]) -> list[list[int]]:
    return [indices for key, indices in index_by_key(keys).items() if key]


def _describe_exclusions(conflict_count: int, leak_counts: Counter[str]) -> list[str]:
    messages = [
        f"Excluded {format_count(count, f'{split} image')} with a duplicate, or an image of the same group, "
        f"in {' or '.join(SPLITS[: SPLITS.index(split)])}."
        for split, count in sorted(leak_counts.items())
    ]
    if conflict_count:
        messages.append(f"Excluded {conflict_count:,} images that are duplicates with different labels.")
    return messages
