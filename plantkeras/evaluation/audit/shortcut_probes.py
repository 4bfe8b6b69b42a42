"""Detects shortcuts: k-nearest-neighbor probes predict the label from the image border, and from the image size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.utils.arrays import Indices

type Features = NDArray[np.floating]

_MAX_SAMPLES = 3000
MAX_LABELS = 12
"""Only this many of the most frequent individual labels are probed."""
_MIN_PER_CLASS = 10
_MIN_LIFT = 0.2
"""A flagged probe closes at least this fraction of the gap between chance and perfect accuracy."""
_MIN_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Probe:
    """The result of one probe. It is `flagged` if `accuracy` is significantly and substantially above `chance`."""

    accuracy: float | None
    """Balanced over the classes. None if fewer than two classes have two groups."""
    chance: float | None
    flagged: bool = False
    is_conclusive: bool = False
    """Whether there were enough groups for even a perfect shortcut to be flagged."""
    target: str = ""
    """What was predicted, unless it is the class: one individual label, or the grade."""


def probe_shortcuts(samples: Sequence[Sample], fingerprints: FingerprintIndex) -> tuple[Probe, Probe]:
    """Return how well the grouped `samples` are classified by the border alone, and by the size alone.

    Each individual label of multi-label samples is probed separately, and so is a grade. The result is for the first
    of those that is flagged, or else for the first that is conclusive.
    """
    manifest = Manifest(list(samples))
    targets = {
        f'the label "{name}"': {sample: str(name in sample.class_names) for sample in samples}
        for name, _ in manifest.independent_labels.most_common(MAX_LABELS)
    } or {"": {sample: sample.label for sample in samples}}
    if manifest.separate_grades:
        targets["the grade"] = {sample: sample.severity for sample in samples if sample.severity}
    results = [[replace(p, target=name) for p in _probe_target(each, fingerprints)] for name, each in targets.items()]
    border, size = (max(probes, key=attrgetter("flagged", "is_conclusive")) for probes in zip(*results, strict=True))
    return border, size


def _probe_target(target: Mapping[Sample, str], fingerprints: FingerprintIndex) -> tuple[Probe, Probe]:
    """Run both probes on the keys of `target`, whose values are their classes."""
    subset = _subsample(target)
    classes, labels = np.unique([target[sample] for sample in subset], return_inverse=True)
    if len(classes) < 2:
        return Probe(None, None), Probe(None, None)
    _, groups = np.unique([sample.group for sample in subset], return_inverse=True)
    border, size = _extract_features(subset, fingerprints)
    return _run_probe(border, labels, groups), _run_probe(size, labels, groups)


def _subsample(target: Mapping[Sample, str]) -> list[Sample]:
    """Cap each class equally, in order of SHA-256. Drop the classes with one group, which cannot be held out."""
    classes: dict[str, list[Sample]] = {}
    for sample in sorted(target, key=lambda sample: sample.sha256):
        classes.setdefault(target[sample], []).append(sample)
    limit = max(_MIN_PER_CLASS, _MAX_SAMPLES // max(1, len(classes)))
    capped = [members[:limit] for members in classes.values()][: _MAX_SAMPLES // _MIN_PER_CLASS]
    subset = [sample for members in capped if len({sample.group for sample in members}) > 1 for sample in members]
    return sorted(subset, key=lambda sample: sample.sha256)


def _extract_features(samples: list[Sample], fingerprints: FingerprintIndex) -> tuple[Features, Features]:
    """Return the border features, of shape (samples, 9), and the size features, of shape (samples, 3)."""
    red, green, blue = np.stack(list(map(fingerprints.get_border, samples))).astype(np.float32).transpose(2, 0, 1)
    channels = np.stack([red + green + blue, red - green, blue - green], axis=1)
    # Quartiles of brightness and chroma are robust to a leaf that touches the border.
    quartiles = np.quantile(channels, [0.25, 0.5, 0.75], axis=2).swapaxes(0, 1)
    height, width = np.log(list(map(fingerprints.get_size, samples))).T
    return quartiles.reshape(len(samples), -1), np.column_stack([height, width, height - width])


def _run_probe(features: Features, labels: Indices, groups: Indices) -> Probe:
    group_counts = np.bincount(np.unique([labels, groups], axis=1)[0])
    chance = 1 / len(group_counts)
    if np.all(features == features[0]):
        return Probe(chance, chance, is_conclusive=True)
    is_correct = _predict_labels(features, labels, groups) == labels
    accuracy = float(np.mean(np.bincount(labels, is_correct) / np.bincount(labels)))
    standard_error = chance * np.sqrt(np.sum(chance * (1 - chance) / group_counts))
    margin = max(_MIN_STANDARD_ERRORS * standard_error, _MIN_LIFT * (1 - chance))
    return Probe(accuracy, chance, bool(accuracy > chance + margin), is_conclusive=bool(chance + margin < 1))


def _predict_labels(features: Features, labels: Indices, groups: Indices) -> Indices:
    """Predict each label by a class-balanced vote of the sample's nearest neighbors in other groups."""
    scaled = ((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-3)).astype(np.float32)
    class_sizes = np.bincount(labels)
    weights = np.diag(1 / class_sizes)[labels]
    neighbor_count = int(np.sqrt(class_sizes.mean()))
    predictions = []
    for rows in np.array_split(np.arange(len(labels)), 1 + len(labels) // 128):
        distances = sum((column[rows, None] - column) ** 2 for column in np.ascontiguousarray(scaled.T))
        is_eligible = groups[rows, None] != groups
        nearest = np.argpartition(np.where(is_eligible, distances, np.inf), neighbor_count)[:, :neighbor_count]
        votes = weights[nearest] * np.take_along_axis(is_eligible, nearest, axis=1)[..., None]
        predictions.append(votes.sum(axis=1).argmax(axis=1))
    return np.concatenate(predictions)
