from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from plantkeras import sources
from plantkeras.datasets.manifest import Sample, replace_labels
from plantkeras.deduplication.scan import Fingerprint, FingerprintIndex
from plantkeras.deduplication.sketches import compute_sketch
from plantkeras.evaluation.audit.shortcut_probes import Probe, probe_shortcuts

BLANK = compute_sketch(np.zeros((8, 8, 3), np.uint8))


def run_probes(labels, *, colors=None, widths=None, groups=None, annotate=lambda sample: sample):
    rng = np.random.default_rng(0)
    count = len(labels)
    colors = rng.integers(0, 256, (count, 3)) if colors is None else colors
    widths = rng.integers(100, 900, count) if widths is None else widths
    groups = range(count) if groups is None else groups
    samples, fingerprints = [], FingerprintIndex()
    for label, color, width, group in zip(labels, colors, widths, groups, strict=True):
        samples.append(Sample(path=Path(), label=str(label), group=str(group), sha256=rng.bytes(8).hex()))
        fingerprints[samples[-1].sha256] = Fingerprint(
            100, width, replace(BLANK, border=np.full_like(BLANK.border, color))
        )
    return probe_shortcuts(list(map(annotate, samples)), fingerprints)


def test_each_probe_flags_only_its_own_shortcut():
    labels = np.repeat([0, 1, 2], [100, 30, 20])
    assert [probe.flagged for probe in run_probes(labels, colors=100 + 30 * labels)] == [True, False]
    assert [probe.flagged for probe in run_probes(labels, widths=200 + labels)] == [False, True]


@pytest.mark.parametrize("counts", [[600, 60], [40] * 28], ids=["imbalanced", "many"])
def test_unrelated_labels_score_chance(counts):
    chance = 1 / len(counts)
    for probe in run_probes(np.repeat(range(len(counts)), counts)):
        assert probe == Probe(pytest.approx(chance, rel=0.15, abs=0.02), chance, False, is_conclusive=True)


def test_probe_names_the_individual_label_or_grade_with_a_shortcut():
    codes = np.arange(240) % 12

    def annotate_sample(sample):
        code = int(sample.label)
        return replace_labels(replace(sample, severity=str(code // 4)), ["rust"] * (code % 2) + ["scab"] * (code & 2))

    probes = run_probes(codes, colors=100 + 30 * (codes & 2), widths=200 + codes // 4, annotate=annotate_sample)
    assert [(probe.flagged, probe.target) for probe in probes] == [(True, 'the label "scab"'), (True, "the grade")]


def test_constant_size_scores_exactly_chance():
    assert run_probes([0] * 30 + [1] * 5, widths=[256] * 35)[1] == Probe(0.5, 0.5, is_conclusive=True)


def test_shortcut_probe_excludes_neighbors_in_same_group():
    leaves = np.repeat(range(60), 20)
    widths = np.random.default_rng(1).integers(100, 9000, 60)[leaves]
    assert run_probes(leaves % 2, widths=widths)[1].flagged
    assert not run_probes(leaves % 2, widths=widths, groups=leaves)[1].flagged


def test_small_sample_is_not_flagged():
    assert run_probes([0, 0, 1, 1], widths=[100, 100, 900, 900])[1] == Probe(1, 0.5, False, is_conclusive=False)


@pytest.mark.parametrize("labels", [[], [0], [0, 0, 0], [0, 0, 1]])
def test_probes_require_two_classes_with_two_groups(labels):
    assert run_probes(labels) == (Probe(None, None), Probe(None, None))


@pytest.mark.parametrize(("source", "flags"), [("crops28.csv", [True, False]), ("wheat", [True, True])])
def test_real_shortcuts_are_not_flagged_with_shuffled_labels(real_data, source, flags):
    manifest, fingerprints = sources.load_dataset(real_data / source)
    assert [probe.flagged for probe in probe_shortcuts(manifest.included_samples, fingerprints)] == flags
    for seed in range(5):
        labels = np.random.default_rng(seed).permutation([sample.label for sample in manifest.included_samples])
        shuffled = [
            replace(sample, label=label) for sample, label in zip(manifest.included_samples, labels, strict=True)
        ]
        assert not any(probe.flagged for probe in probe_shortcuts(shuffled, fingerprints))
