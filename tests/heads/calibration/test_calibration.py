from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.calibration.held_out import HeldOutOutputs, calibrate_verdict
from plantkeras.heads.calibration.ood import compute_ood_scores, fit_ood_detector, select_ood_threshold
from plantkeras.heads.calibration.scaling import fit_temperature
from plantkeras.recipes import load_recipe
from tests.synthetic_predictions import make_heads

CLASSES = ["a", "b", "c"]


def make_calibrated_logits(count, std, seed=0):
    """Return logits, and labels sampled with exactly the probabilities that they imply."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, std, (count, 3)).astype(np.float32)
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def make_clustered_embeddings(labels, seed):
    return (np.eye(3, 60)[labels] * 8 + np.random.default_rng(seed).normal(size=(len(labels), 60))).astype(np.float32)


def fit_detector(labels, seed=0):
    return fit_ood_detector(make_heads(CLASSES), make_clustered_embeddings(labels, seed), np.eye(3)[labels])


def test_temperature_cancels_overconfidence():
    logits, labels = make_calibrated_logits(5000, 2)
    assert fit_temperature(4 * logits, np.eye(3)[labels], len(labels)).scale == pytest.approx(1 / 4, rel=0.07)


@pytest.mark.parametrize("count", [6, 600])
def test_temperature_without_errors_gives_laplace_confidence(count):
    labels = np.arange(count) % 3
    logits = 30 * np.eye(3, dtype=np.float32)[labels]
    confidence = softmax(fit_temperature(logits, np.eye(3)[labels], count).apply(logits), axis=1).max()
    assert confidence == pytest.approx((count + 1) / (count + 2), abs=1e-3)


def test_thresholds_hold_on_new_samples():
    logits, labels = make_calibrated_logits(4000, 5)
    verdict, samples = fit_detector(labels, 1), [Sample(path=Path(), label=CLASSES[label]) for label in labels]
    held_out = HeldOutOutputs(samples, logits, compute_ood_scores(verdict, make_clustered_embeddings(labels, 2)))
    calibrate_verdict(verdict, held_out, load_recipe("fast"))

    logits, labels = make_calibrated_logits(4000, 5, seed=1)
    embeddings = make_clustered_embeddings(labels, 3)
    status = verdict([embeddings, logits])["status"].numpy()
    assert np.mean(status == 2) == pytest.approx(0.025, abs=0.012)
    assert np.mean(logits.argmax(axis=1) != labels) > 0.1
    assert np.mean((logits.argmax(axis=1) != labels)[status == 0]) < 0.015
    assert np.mean(status == 0) > 0.4
    assert (verdict([embeddings + 2, logits])["status"].numpy() == 2).all()


def test_no_held_out_score_is_within_rounding_of_the_ood_threshold():
    scores = np.arange(1, 7, dtype=np.float32)
    threshold = select_ood_threshold(scores, 0.6)
    assert np.sum(scores * (1 + 1e-4) <= threshold) == np.sum(scores * (1 - 1e-4) <= threshold) == 5


def test_ood_detector_size_is_independent_of_sample_count():
    assert fit_detector(np.arange(6) % 3).count_params() == fit_detector(np.arange(3000) % 3).count_params()


def test_ood_score_is_residual_from_nearest_class_subspace():
    labels = np.arange(90) % 3
    verdict, embeddings = fit_detector(labels), make_clustered_embeddings(labels[:5], 1)
    offsets = ((embeddings - verdict.mean.numpy()) * verdict.scale.numpy())[:, None] - verdict.centres.numpy()
    subspaces = verdict.directions.numpy().reshape(3, verdict.rank, -1)
    residuals = offsets - np.einsum("ncd,crd,cre->nce", offsets, subspaces, subspaces)
    assert compute_ood_scores(verdict, embeddings) == pytest.approx((residuals**2).mean(axis=2).min(axis=1), rel=1e-3)
