import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from plantkeras.heads.grades import metrics as severity_metrics
from plantkeras.heads.grades.metrics import compute_grade_intervals

GRADE_COUNT = 5


def simulate_grades(rng, count, error_rate, max_step, grade_probabilities):
    labels = rng.choice(GRADE_COUNT, count, p=grade_probabilities)
    steps = rng.choice([-1, 1], count) * rng.integers(1, max_step + 1, count) * (rng.random(count) < error_rate)
    return labels, (labels + steps).clip(0, GRADE_COUNT - 1)


def test_intervals_of_a_perfect_sample_have_a_width_that_shrinks_with_its_groups():
    def compute_intervals(count, group_size=1):
        groups = np.arange(count).repeat(group_size)
        return compute_grade_intervals(groups % GRADE_COUNT, groups % GRADE_COUNT, groups, GRADE_COUNT)

    small, large = compute_intervals(15), compute_intervals(1500)
    assert 0 < small["kappa"][0] < 0.8 < 0.98 < large["kappa"][0] < small["kappa"][1] == 1
    assert 0 == small["mean_absolute_error"][0] < large["mean_absolute_error"][1] < 0.02
    assert compute_intervals(15, group_size=7)["kappa"] == pytest.approx(small["kappa"])


@pytest.mark.parametrize("error_count", [0, 3, 20])
def test_mean_error_interval_of_two_grades_is_clopper_pearson(error_count):
    groups, expected = np.arange(20), binomtest(error_count, 20).proportion_ci()
    actual = compute_grade_intervals(groups % 2, (groups + (groups < error_count)) % 2, groups, 2)
    assert actual["mean_absolute_error"] == pytest.approx([expected.low, expected.high], abs=0.025)


@pytest.mark.parametrize(
    ("group_count", "max_group_size", "error_rate", "max_step", "grade_probabilities"),
    [
        (15, 1, 0.05, 1, None),
        (15, 1, 0.1, 4, None),
        (10, 12, 0.3, 2, None),
        (40, 1, 0.1, 4, [0.8, 0.1, 0.05, 0.03, 0.02]),
        (200, 1, 0.4, 2, None),
    ],
)
def test_intervals_cover_the_true_values(
    monkeypatch, group_count, max_group_size, error_rate, max_step, grade_probabilities
):
    monkeypatch.setattr(severity_metrics, "BOOTSTRAP_COUNT", 300)
    rng, model, covered = np.random.default_rng(0), (error_rate, max_step, grade_probabilities), []
    population = simulate_grades(rng, 200_000, *model)
    expected = {
        "kappa": cohen_kappa_score(*population, weights="quadratic"),
        "mean_absolute_error": abs(np.subtract(*population)).mean(),
    }
    for _ in range(200):
        groups = np.arange(group_count).repeat(rng.integers(1, max_group_size + 1, group_count))
        labels, predicted = simulate_grades(rng, group_count, *model)
        intervals = compute_grade_intervals(labels[groups], predicted[groups], groups, GRADE_COUNT)
        covered.append([intervals[name][0] <= value <= intervals[name][1] for name, value in expected.items()])
    assert np.mean(covered, axis=0).min() >= 0.95
