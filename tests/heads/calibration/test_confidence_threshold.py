from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.calibration.confidence_threshold import RiskCoverageCurve
from plantkeras.heads.calibration.text import format_calibration
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.labels.metrics import compute_metrics
from plantkeras.heads.text import format_metrics
from plantkeras.predictions import Prediction
from tests.synthetic_predictions import make_heads


def simulate_predictions(rng, count, *, overconfidence=1.0, label_noise=0.0):
    confidence = 1 - 0.5 * rng.random(count) ** 6
    return confidence, rng.random(count) < overconfidence * (1 - confidence) + label_noise


def make_curve(confidence, is_error, group_size=1):
    samples = [Sample(path=Path(), label="ab"[int(x)], group=str(i // group_size)) for i, x in enumerate(is_error)]
    predictions = [Prediction(label="a", confidence=value, status="ok") for value in confidence]
    return RiskCoverageCurve(LabeledPredictions(samples, ["a", "b"], predictions), 0.0)


@pytest.mark.parametrize("faults", [{}, {"overconfidence": 3}, {"label_noise": 0.003}])
def test_max_error_holds_on_new_samples(faults):
    rng = np.random.default_rng(0)
    confidence, is_error = simulate_predictions(rng, 400_000, **faults)
    thresholds = [
        make_curve(*simulate_predictions(rng, 1500, **faults)).select_threshold(0.01).min_confidence for _ in range(200)
    ]
    ok_errors = [is_error[confidence >= threshold] for threshold in thresholds]
    assert np.mean([len(each) for each in ok_errors]) > 0.5 * len(is_error)
    excess_count = sum(bool(each.sum() > 0.01 * len(each)) for each in ok_errors)
    assert binomtest(excess_count, len(thresholds), 0.05, "greater").pvalue > 0.05  # The margin is a 95% bound.


def test_confident_errors_above_max_error_give_no_ok():
    curve = make_curve(np.linspace(0.999, 0.995, 1000), np.arange(1000) % 30 == 0)
    assert curve.select_threshold(0.01).min_confidence > 1
    text = format_calibration(curve, 0.01)
    assert "max_error=0.01 gives no ok predictions" in text
    assert "--set max_error=0.05 gives 100% ok, of which 3.4% are wrong" in text


@pytest.mark.parametrize(("count", "group_size", "ok_count"), [(99, 1, 0), (100, 1, 100), (200, 10, 0), (400, 10, 400)])
def test_error_free_samples_must_be_numerous_enough(count, group_size, ok_count):
    assert (
        make_curve(np.full(count, 0.999), np.zeros(count, bool), group_size).select_threshold(0.01).ok_count == ok_count
    )


def test_errors_in_one_group_widen_the_margin():
    confidence, indices = np.full(2000, 0.999), np.arange(2000)
    assert make_curve(confidence, indices % 200 == 0, 10).select_threshold(0.01).ok_count == 2000
    assert make_curve(confidence, indices < 10, 10).select_threshold(0.01).ok_count == 0


@pytest.mark.parametrize(
    ("status", "keys"), [("ok", []), ("uncertain", ["max_error"]), ("unfamiliar", ["familiar_share"])]
)
def test_summary_names_key_behind_abstentions(status, keys):
    samples = [Sample(path=Path(), label=label) for label in "ab"]
    predictions = [Prediction(label=label, confidence=0.9, status=status) for label in "ab"]
    text = format_metrics(make_heads("ab"), compute_metrics(LabeledPredictions(samples, ["a", "b"], predictions)))
    assert [key for key in ("max_error", "familiar_share") if key in text] == keys
