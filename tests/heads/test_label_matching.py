"""`Head.match_samples`, which `evaluate` applies to another source."""

from dataclasses import replace
from pathlib import Path

import pytest

from plantkeras.datasets.manifest import Sample, replace_labels
from plantkeras.heads.grades.head import GradeHead
from tests.synthetic_predictions import make_heads

CLASSES, GRADES = ["Rust", "Scab"], ["Mild", "Severe"]


def create_sample(labels, severity=""):
    sample = Sample(path=Path(), label=labels[0] if labels else "", severity=severity)
    return sample if len(labels) == 1 else replace_labels(sample, labels)


@pytest.mark.parametrize(
    ("task_name", "expected"),
    [
        ("multiclass", ["Rust", "", "", "", ""]),
        ("multilabel", ["Rust", "", "Rust + Scab", "", "none"]),
    ],
)
def test_labels_match_apart_from_case(task_name, expected):
    samples = list(map(create_sample, (["RUST"], ["rot"], ["rust", "scab"], ["rust", "rot"], [])))
    assert [sample.label for sample in make_heads(CLASSES, task_name).first.match_samples(samples)] == expected


def test_unknown_grade_is_kept_with_known_label():
    samples = [create_sample(["rust"], "mild"), create_sample(["rust"], "dead")]
    matched = make_heads(CLASSES).first.match_samples(GradeHead(tuple(GRADES)).match_samples(samples))
    assert [(sample.label, sample.severity) for sample in matched] == [("Rust", "Mild"), ("Rust", "dead")]


@pytest.mark.parametrize(("severity", "expected"), [("severe", ["Severe", ""]), ("", ["", "Mild"])])
def test_severity_task_matches_labels_only_without_grades(severity, expected):
    matched = make_heads(GRADES, "severity").first.match_samples(
        [create_sample(["rust"], severity), create_sample(["mild"])]
    )
    assert [sample.label for sample in matched] == [sample.severity for sample in matched] == expected


def test_grades_match_in_another_spelling():
    samples = [create_sample(["rust"], grade) for grade in ("5.0", "20MS", "7")]
    matched = GradeHead(("5%", "20")).match_samples(samples)
    assert [sample.severity for sample in matched] == ["5%", "20", "7"]


def test_masks_alone_keep_only_samples_with_a_mask_and_no_label():
    samples = [create_sample(["rust"]), replace(create_sample(["rust", "scab"]), label_mask_path=Path("a.png"))]
    (matched,) = make_heads([], "segmentation").first.match_samples(samples)
    assert (matched.label, matched.labels, matched.label_mask_path) == ("", None, Path("a.png"))
