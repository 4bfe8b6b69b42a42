import numpy as np
import pytest
from sklearn.metrics import f1_score

from reproduce.effects import Estimate, OutOfFold, estimate_metrics, format_verdict

IMAGES = np.arange(400)
LABELS, FOLDS = IMAGES % 3, IMAGES // 200


def make_experiment(*error_masks):
    return OutOfFold(np.array([(LABELS + mask) % 3 for mask in error_masks]), FOLDS)


def measure_interval_width(experiment, groups=IMAGES):
    return np.ptp(estimate_metrics("accuracy", LABELS, groups, {"a": experiment})["a"].interval)


def test_macro_f1_matches_scikit_learn():
    experiment = make_experiment(IMAGES % 6 == 0, IMAGES < 30)
    expected = f1_score(np.tile(LABELS, 2), experiment.predicted.ravel(), average="macro")
    assert estimate_metrics("macro_f1", LABELS, IMAGES, {"a": experiment})["a"].value == pytest.approx(expected)


@pytest.mark.parametrize("group_size", [1, 4])
def test_interval_matches_binomial_over_groups(group_size):
    expected = 2 * 1.96 * np.sqrt(0.8 * 0.2 / (400 / group_size))
    assert measure_interval_width(make_experiment(IMAGES < 80), IMAGES // group_size) == pytest.approx(
        expected, rel=0.1
    )


def test_interval_includes_variation_between_seeds():
    assert measure_interval_width(make_experiment(IMAGES < 0, IMAGES < 200)) > 0.4


def test_effect_is_paired():
    experiments = {"a": make_experiment(IMAGES < 200), "b": make_experiment(IMAGES < 208)}
    estimates = estimate_metrics("accuracy", LABELS, IMAGES, experiments)
    effect = estimates["a"] - estimates["b"]
    assert effect.value == pytest.approx(0.02)
    assert 0 < effect.interval[0] < effect.interval[1] < 0.04


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (0.001, 0.1, "**holds**"),
        (-0.1, -0.001, "**fails**"),
        (-0.01, 0.012, "no gain above 1.2 points"),
        (-0.01, 0.03, "undecided"),
    ],
)
def test_verdict_follows_interval(lower, upper, expected):
    assert format_verdict(Estimate(0, np.repeat([lower, upper], 100))) == expected
