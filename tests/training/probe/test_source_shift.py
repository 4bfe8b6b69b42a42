"""Heads on synthetic embeddings of a large `lab` source and a small `field` source."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.recipes import load_recipe
from plantkeras.splitting import folds as splitting
from plantkeras.training.input_pipeline.pipeline import SampleRequest
from plantkeras.training.probe import inputs as probe_inputs
from plantkeras.training.probe import outer_folds as probe_folds
from plantkeras.training.probe.fit import ProbeData, fit_probe
from plantkeras.training.probe.frozen_features import FrozenFeatures
from plantkeras.training.probe.ridge import LinearKernel
from plantkeras.training.probe.source_shift import SourceMasks, compute_source_weights
from tests.synthetic_predictions import make_heads

DIMENSION, HEADS = 32, make_heads(list("abcd"))
CENTERS = np.random.default_rng(0).normal(size=(2, 4, DIMENSION))
RECIPE = load_recipe("fast", {"max_error": 0.1, "penalty": 0.01})


def draw_rows(labels, source, *, is_shifted=False, noise=1.0, augmentation_seed=None, seed=0):
    """Return requests and embeddings. A shifted domain has an offset and other class centers."""
    rng = np.random.default_rng([seed, len(labels)])
    centers = CENTERS[int(is_shifted)][["abcd".index(label) for label in labels]] + 3 * is_shifted
    samples = [
        Sample(path=Path(), label=each, group=f"{source}{row}", source=source) for row, each in enumerate(labels)
    ]
    embeddings = np.float32(centers + noise * rng.normal(size=centers.shape))
    return [SampleRequest(sample, augmentation_seed) for sample in samples], embeddings


def create_data(*parts):
    requests, embeddings = [each for part in parts for each in part[0]], np.vstack([part[1] for part in parts])
    samples = [request.sample for request in requests]
    sources = SourceMasks.create_unshifted(np.array([sample.source == "field" for sample in samples]))
    kernel = LinearKernel(embeddings, [slice(0, DIMENSION)])
    return ProbeData(requests, HEADS.encode_targets(samples), kernel, embeddings, sources).detect_shift(HEADS, 0)


def fit_rows(*parts):
    data = create_data(*parts)
    return data, fit_probe(SimpleNamespace(recipe=RECIPE, heads=HEADS), data, None)


def predict_rows(probe, rows):
    """Return whether each prediction is correct, and its status."""
    outputs = probe.verdict([rows[1], probe.linear.head.compute_logits(rows[1])])
    expected = ["abcd".index(request.sample.label) for request in rows[0]]
    return np.argmax(outputs["probabilities"], axis=1) == expected, np.asarray(outputs["status"])


LAB = draw_rows("abc" * 100, "lab")


def test_shifted_source_teaches_new_class_and_calibrates_alone():
    data, probe = fit_rows(LAB, draw_rows("abd" * 14, "field", is_shifted=True))
    assert data.sources.is_shifted.sum() == probe.calibration.risk.sample_count == 42
    for rows in draw_rows("abd" * 99, "field", is_shifted=True, seed=1), draw_rows("abc" * 99, "lab", seed=1):
        is_correct, status = predict_rows(probe, rows)
        assert is_correct.mean() > 0.9
        assert np.mean(status == 0) > 0.5


def test_accurate_large_source_does_not_hide_errors_of_shifted_source():
    _, probe = fit_rows(LAB, draw_rows("abc" * 14, "field", is_shifted=True, noise=5))
    is_correct, status = predict_rows(probe, draw_rows("abc" * 300, "field", is_shifted=True, noise=5, seed=1))
    assert is_correct.mean() < 0.7
    assert np.sum(~is_correct & (status == 0)) <= 0.1 * np.sum(status == 0)


@pytest.mark.parametrize(("labels", "is_shifted"), [("abc" * 10, False), ("d" * 30, True)], ids=["alike", "new class"])
def test_source_without_measurable_shift_is_calibrated_with_the_rest(labels, is_shifted):
    data, probe = fit_rows(LAB, draw_rows(labels, "field", is_shifted=is_shifted))
    assert not data.sources.is_shifted.any()
    assert probe.calibration.risk.sample_count == 330


@pytest.mark.parametrize(
    "rows",
    [
        draw_rows("a" * 30, "field", is_shifted=True),
        draw_rows("abc" * 100, "lab", is_shifted=True, augmentation_seed=1),
    ],
    ids=["one known class", "augmented variants"],
)
def test_domain_without_measured_error_rate_stays_unfamiliar(rows):
    _, probe = fit_rows(LAB, rows)
    assert probe.calibration.risk.sample_count == 300
    assert (predict_rows(probe, draw_rows("abc" * 30, "field", is_shifted=True, seed=1))[1] == 2).all()


def test_augmented_variants_do_not_make_source_shifted():
    variants = draw_rows("abc" * 10, "field", is_shifted=True, augmentation_seed=1)
    assert not create_data(LAB, draw_rows("abc" * 10, "field"), variants).sources.is_shifted.any()


def test_fold_detects_shift_without_its_test_labels(monkeypatch):
    requests, embeddings = draw_rows("a" * 30, "field", is_shifted=True)

    def predict_first_fold(test_label):
        test_requests = [SampleRequest(replace(each.sample, label=test_label)) for each in requests[20:]]
        data = create_data(LAB, (requests[:20] + test_requests, embeddings))
        context = SimpleNamespace(recipe=RECIPE, heads=HEADS, manifest=Manifest([]))
        features = object.__new__(FrozenFeatures)
        vars(features).update(data=data, _context=context, _patch_rows=np.empty(0))
        monkeypatch.setattr(probe_folds, "load_frozen_features", lambda *_: features)
        model = SimpleNamespace(network=None, converted_backbone=None)
        (fold,) = probe_folds.predict_probe_folds(context, model, {each.sample: 0 for each in test_requests})
        return fold.predictions

    assert predict_first_fold("a") == predict_first_fold("b")


def test_target_and_other_rows_have_equal_total_weight():
    targets, is_shifted = np.eye(4, dtype=np.float32)[[0] * 30 + [1] * 10 + [0, 1, 1, 1]], np.arange(44) >= 40
    weights = compute_source_weights(HEADS.first, targets, is_shifted, balance=True)
    np.testing.assert_allclose(weights[[0, 30, 40, 41]], [2 / 30, 2 / 10, 2, 2 / 3], rtol=1e-6)


def test_small_source_is_held_out_whole_beyond_sample_limit(monkeypatch):
    monkeypatch.setattr(splitting, "CALIBRATION_SAMPLE_COUNT", 10)
    rows = np.arange(120)
    folds = splitting.create_calibration_folds(rows % 2, list(map(str, rows)), 0, rows >= 100)
    assert [len(fold.held_out) for fold in folds] == [24, 4, 4, 4, 4]
    assert set(rows[100:]) < set(np.concatenate([fold.held_out for fold in folds]))


def test_scale_groups_keep_ratios_between_columns():
    embeddings = np.float32(np.random.default_rng(0).normal(size=(4000, 5)) * [100, 1, 1, 1, 3])
    _, inputs = probe_inputs.fit_probe_transform(
        embeddings.__getitem__, 4000, [slice(0, 5)], 1, 0, scale_groups=[slice(0, 1), slice(1, 5)]
    )
    variances = inputs.coordinates.var(axis=0)
    np.testing.assert_allclose(variances / 5, [1 / 3, 1 / 18, 1 / 18, 1 / 18, 1 / 2], rtol=0.1)


def test_projection_preserves_basis_rows(monkeypatch):
    monkeypatch.setattr(probe_inputs.ridge, "MAX_RANK", 8)
    embeddings = np.float32(np.random.default_rng(0).normal(size=(100, 200)))
    transform, inputs = probe_inputs.fit_probe_transform(
        embeddings.__getitem__, 100, [slice(0, 200)], 1, 0, basis_rows=[98, 99]
    )
    expected = 8 * np.mean(((embeddings[98:] - transform.mean) / transform.std) ** 2, axis=1)
    np.testing.assert_allclose(np.sum(inputs.coordinates[98:] ** 2, axis=1), expected, rtol=0.01)
