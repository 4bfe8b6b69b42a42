"""Calibration, decoding and metrics of several labels and of grades, on simulated logits."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.calibration.held_out import HeldOutOutputs, calibrate_verdict
from plantkeras.heads.calibration.ood import fit_ood_detector
from plantkeras.heads.labels.thresholds import select_label_thresholds
from plantkeras.layers import Verdict
from plantkeras.predictions import format_labels
from plantkeras.recipes import load_recipe
from tests.synthetic_predictions import make_heads

CLASSES, GRADES = ["miner", "phoma", "rust"], ["none", "low", "medium", "high"]
HEADS = make_heads(CLASSES, "multilabel", GRADES)


def simulate_outputs(seed, count=3000):
    """Return distorted logits with samples drawn from their true probabilities, and those of the labels and grades."""
    rng = np.random.default_rng(seed)
    label_logits = rng.normal([0, -6, 1], 6, (count, 3))
    log_odds = rng.normal(0, 3, (count, 1)) + np.array([2, 0, -2])
    grade_probabilities = softmax(np.cumulative_sum(log_odds, axis=1, include_initial=True), axis=1)
    label_sets = [tuple(np.compress(row, CLASSES).tolist()) for row in rng.random((count, 3)) < expit(label_logits)]
    samples = [
        Sample(path=Path(), label=format_labels(labels), labels=labels, severity=rng.choice(["", grade], p=[0.1, 0.9]))
        for labels, row in zip(label_sets, grade_probabilities, strict=True)
        for grade in [rng.choice(GRADES, p=row)]
    ]
    logits = np.hstack([label_logits * [3, 0.5, 1] + [4, -2, 0], log_odds * 2 - 1], dtype=np.float32)
    return HeldOutOutputs(samples, logits, np.zeros(count, np.float32)), expit(label_logits), grade_probabilities


@pytest.fixture(scope="module")
def calibrated():
    held_out, *_ = simulate_outputs(0)
    embeddings = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
    verdict = fit_ood_detector(HEADS, embeddings, HEADS.encode_targets(held_out.samples))
    calibrate_verdict(verdict, held_out, load_recipe("fast", {"max_error": 0.05}))
    outputs, *probabilities = simulate_outputs(1)
    return outputs.predict_samples(verdict), *probabilities


def test_probabilities_recover_those_of_each_label_and_grade(calibrated):
    labeled, label_probabilities, grade_probabilities = calibrated
    for field, expected in ("probabilities", label_probabilities), ("severity_probabilities", grade_probabilities):
        actual = [list(getattr(prediction, field).values()) for prediction in labeled.predictions]
        assert abs(actual - expected).mean() < 0.015


def test_confidence_is_probability_of_whole_list(calibrated):
    labeled = calibrated[0]
    assert labeled.confidence.mean() == pytest.approx(labeled.is_correct.mean(), abs=0.025)
    assert 0.2 < labeled.is_ok.mean() < 0.8
    assert labeled.is_correct[labeled.is_ok].mean() > 0.95 > labeled.is_correct.mean()


def test_held_out_prediction_does_not_depend_on_its_own_annotations():
    held_out, *_ = simulate_outputs(0, count=60)
    embeddings = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)

    def calibrate(labels, severity):
        first = Sample(path=Path(), label=format_labels(labels), labels=labels, severity=severity)
        samples = [first, *held_out.samples[1:]]
        verdict = fit_ood_detector(HEADS, embeddings, HEADS.encode_targets(samples))
        labeled, _ = calibrate_verdict(verdict, held_out._replace(samples=samples), load_recipe("fast"))
        return [(each.labels, each.probabilities, each.severity_probabilities) for each in labeled.predictions]

    healthy, diseased = calibrate((), "none"), calibrate(tuple(CLASSES), "high")
    assert healthy[0] == diseased[0]
    assert healthy[1] != diseased[1]


def test_confidence_is_bounded_by_the_least_certain_label():
    verdict = Verdict(**make_heads(CLASSES, "multilabel").metadata)
    inputs = [np.zeros((1, 4), np.float32), np.float32([[-9, -1, 9]])]
    verdict(inputs)
    verdict.confidence_bias.assign(5)
    assert verdict(inputs)["confidence"].numpy() == pytest.approx([expit(1) + 0.01])

    stored = Verdict.from_config({"classes": CLASSES, "task": "multilabel"})
    stored(inputs)
    stored.set_weights(verdict.get_weights())
    assert stored(inputs)["confidence"].numpy() > 0.99


def test_label_is_list_as_text(calibrated):
    texts = {tuple(prediction.labels): prediction.label for prediction in calibrated[0].predictions}
    assert (texts[()], texts["rust",], texts["miner", "rust"]) == ("none", "rust", "miner + rust")


def test_metrics_equal_scikit_learn(calibrated):
    labeled = calibrated[0]
    actual, pair = HEADS.compute_metrics(labeled), (labeled.has_label, labeled.is_predicted)
    assert actual["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert actual["macro_f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    for name, ((negatives, false_positives), (false_negatives, positives)) in zip(
        CLASSES, metrics.multilabel_confusion_matrix(*pair), strict=True
    ):
        assert actual["classes"][name]["sensitivity"] == pytest.approx(positives / (positives + false_negatives))
        assert actual["classes"][name]["specificity"] == pytest.approx(negatives / (negatives + false_positives))

    pairs = zip(labeled.samples, labeled.predictions, strict=True)
    ranks = np.transpose([[GRADES.index(each.severity) for each in pair] for pair in pairs if pair[0].severity])
    severity = actual["severity"]
    assert severity["count"] == ranks.shape[1] < 3000
    assert severity["confusion"] == metrics.confusion_matrix(*ranks).tolist()
    assert severity["accuracy"] == pytest.approx(metrics.accuracy_score(*ranks))
    assert severity["kappa"] == pytest.approx(metrics.cohen_kappa_score(*ranks, weights="quadratic"))
    assert severity["mean_absolute_error"] == pytest.approx(metrics.mean_absolute_error(*ranks))
    assert severity["kappa_interval"][0] < severity["kappa"] < severity["kappa_interval"][1]


def test_threshold_is_lower_for_label_that_is_hard_to_find():
    rng = np.random.default_rng(0)
    logits = rng.normal([0, -2], [20, 1.5], (5000, 2))
    easy, hard = select_label_thresholds(expit(logits), rng.random((5000, 2)) < expit(logits))
    assert easy == 0.5
    assert hard == pytest.approx(0.27, abs=0.03)


def test_missing_grade_adds_no_loss():
    samples = [Sample(path=Path(), label="none", labels=(), severity=grade) for grade in ("", "high")]
    losses, is_correct = HEADS.compute_loss(HEADS.encode_targets(samples), np.full((2, 6), -9, np.float32))
    assert losses.numpy() == pytest.approx([0, 27], abs=0.01)
    assert is_correct.numpy().tolist() == [1, 1]


def test_undetectable_label_is_not_always_predicted():
    rng = np.random.default_rng(0)
    thresholds = select_label_thresholds(rng.normal(0.35, 0.01, (500, 1)), rng.random((500, 1)) < 0.35)
    assert thresholds.tolist() == [0.5]
