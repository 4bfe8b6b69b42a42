"""`Task.match_labels`, which `evaluate` applies to another source."""

from pathlib import Path

import pytest

from plantkeras.datasets.manifest import Sample, replace_labels
from plantkeras.tasks import create_task

CLASSES, GRADES = ["Rust", "Scab"], ["Mild", "Severe"]


def create_sample(labels, severity=""):
    sample = Sample(path=Path(), label=labels[0] if labels else "", severity=severity)
    return sample if len(labels) == 1 else replace_labels(sample, labels)


@pytest.mark.parametrize(
    ("task_name", "expected"),
    [
        ("multiclass", ["Rust", "", "", "", ""]),
        ("multilabel", ["Rust", "", "Rust + Scab", "", "none"]),
        ("segmentation", [""] * 5),
    ],
)
def test_labels_match_apart_from_case(task_name, expected):
    samples = list(map(create_sample, (["RUST"], ["rot"], ["rust", "scab"], ["rust", "rot"], [])))
    assert [sample.label for sample in create_task(CLASSES, task_name).match_labels(samples)] == expected


def test_unknown_grade_is_kept_with_known_label():
    samples = [create_sample(["rust"], "mild"), create_sample(["rust"], "dead")]
    matched = create_task(CLASSES, grades=GRADES).match_labels(samples)
    assert [(sample.label, sample.severity) for sample in matched] == [("Rust", "Mild"), ("Rust", "dead")]


@pytest.mark.parametrize(("severity", "expected"), [("severe", ["Severe", ""]), ("", ["", "Mild"])])
def test_severity_task_matches_labels_only_without_grades(severity, expected):
    matched = create_task(GRADES, "severity").match_labels([create_sample(["rust"], severity), create_sample(["mild"])])
    assert [sample.label for sample in matched] == [sample.severity for sample in matched] == expected


def test_grades_match_in_another_spelling():
    samples = [create_sample(["rust"], grade) for grade in ("5.0", "20MS", "7")]
    matched = create_task(CLASSES, grades=["5%", "20"]).match_labels(samples)
    assert [sample.severity for sample in matched] == ["5%", "20", "7"]
