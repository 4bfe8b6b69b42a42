"""The audit of a data set: its duplicates, repeated views, label conflicts, leaks and shortcuts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.grouping import (
    CONFLICT,
    LEAK,
    find_conflicts,
    find_duplicate_sets,
    find_view_links,
    format_default_group,
    index_images,
)
from plantkeras.deduplication.index_sets import find_components
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.evaluation.audit.shortcut_probes import Probe, probe_shortcuts


@dataclass(frozen=True)
class Check:
    """The result of searching for one kind of link between images."""

    image_count: int
    """The number of images that have what the check needs, such as a capture time."""
    set_count: int
    """The number of sets of two or more images that it connected."""


@dataclass(frozen=True, repr=False)
class Audit:
    """The results of `audit_manifest`. `reports.audit_text` formats them.

    Attributes:
        manifest: The grouped samples.
        duplicates: Each set of duplicates, including excluded samples.
        repeated_views: Each set of views of one scene that is more than a set of duplicates.
        checks: By kind of link: `duplicates`, `pixels`, `capture_time`, `file_name` and `given_group`.
        background: The probe that predicts labels from the image border.
        size: The probe that predicts labels from the image size.
    """

    manifest: Manifest
    duplicates: list[list[Sample]]
    repeated_views: list[list[Sample]]
    checks: dict[str, Check]
    background: Probe
    size: Probe

    @property
    def count(self) -> int:
        """The number of included samples."""
        return len(self.manifest.included_samples)

    @property
    def classes(self) -> dict[str, int]:
        """The number of included samples, by individual label."""
        counts = Counter(name for sample in self.manifest.included_samples for name in sample.class_names)
        return {name: counts[name] for name in self.manifest.classes}

    @property
    def grades(self) -> dict[str, int]:
        """The number of included samples, by grade from the lowest."""
        counts = Counter(sample.severity for sample in self.manifest.included_samples)
        return {grade: counts[grade] for grade in self.manifest.grades}

    @property
    def label_sets(self) -> dict[str, int]:
        """The number of included multi-label samples by combination of labels, the most frequent first."""
        return dict(Counter(s.label for s in self.manifest.included_samples if s.labels is not None).most_common())

    def list_strata(self) -> list[tuple[str, list[Sample]]]:
        """Return the name and the included samples of each class, of the empty label set, and of each grade."""
        by_label = {name: list[Sample]() for name in self.manifest.classes}
        by_grade = {grade: list[Sample]() for grade in self.manifest.separate_grades}
        for sample in self.manifest.included_samples:
            for name in sample.class_names or [sample.label]:
                by_label.setdefault(name or "only a mask", []).append(sample)
            if sample.severity in by_grade:
                by_grade[sample.severity].append(sample)
        return [*by_label.items(), *((f"grade {grade}", samples) for grade, samples in by_grade.items())]

    @property
    def conflicts(self) -> list[list[Sample]]:
        """Each set of duplicates with more than one label or grade."""
        return [members for members in self.duplicates if any(find_conflicts(members))]

    @property
    def leaks(self) -> list[list[Sample]]:
        """Each group that spans more than one given split."""
        groups = defaultdict(list)
        for sample in self.manifest.samples:
            if sample.group and (not sample.excluded or sample.excluded.startswith((CONFLICT, LEAK))):
                groups[sample.group].append(sample)
        return [members for members in groups.values() if len({sample.split for sample in members} - {""}) > 1]

    @property
    def has_given_split(self) -> bool:
        """Whether the source assigns samples to more than one split."""
        return len({sample.split for sample in self.manifest.samples} - {""}) > 1

    def count_unchecked(self, kind: str) -> int:
        """Return the number of readable images that lack what `checks[kind]` needs."""
        return self.checks["duplicates"].image_count - self.checks[kind].image_count

    def count_excluded(self, reason: str) -> int:
        """Return the number of samples whose `excluded` starts with `reason`."""
        return sum(sample.excluded.startswith(reason) for sample in self.manifest.samples)


def audit_manifest(manifest: Manifest, fingerprints: FingerprintIndex) -> Audit:
    """Audit `manifest`, the result of `group_related_samples`, by its `fingerprints`. It reads no file."""
    samples = [sample for sample in manifest.samples if sample.sha256 in fingerprints]
    # One box represents each image. It is a conflicting one if there is any.
    samples.sort(key=lambda sample: sample.box is not None and not sample.excluded.startswith(CONFLICT))
    samples = [samples[index] for index in index_images(samples)]
    duplicates = find_duplicate_sets(samples, fingerprints)
    view_links = find_view_links(samples, fingerprints)

    def find_view_sets(links: Iterable[list[int]]) -> list[list[Sample]]:
        """Connect `links` with the duplicates, and drop the sets to which they add nothing."""
        components, known = find_components(len(samples), chain(duplicates, links)), set(map(tuple, duplicates))
        return [[samples[index] for index in members] for members in components if tuple(members) not in known]

    default_groups = {"", *map(format_default_group, samples)}
    given_groups = Counter(sample.group for sample in samples if sample.group not in default_groups)
    image_counts = {
        "pixels": sum(bool(fingerprints[sample.sha256].thumbnail) for sample in samples),
        "capture_time": sum(bool(fingerprints[sample.sha256].capture) for sample in samples),
        "file_name": len(samples),
    }
    checks = {
        "duplicates": Check(len(samples), len(duplicates)),
        **{kind: Check(image_counts[kind], len(find_view_sets(links))) for kind, links in view_links.items()},
        "given_group": Check(given_groups.total(), sum(size > 1 for size in given_groups.values())),
    }
    duplicate_sets = [[samples[index] for index in members] for members in duplicates]
    probes = probe_shortcuts([sample for sample in manifest.included_samples if sample.label], fingerprints)
    return Audit(manifest, duplicate_sets, find_view_sets(chain(*view_links.values())), checks, *probes)
