"""The headline metrics, on the images in ../shared/data."""

import pytest

import plantkeras


def compute_abstention_rate(run, directory):
    predictions = run.predict(directory)
    return sum(prediction.status != "ok" for prediction in predictions) / len(predictions)


def test_fast_learns_wheat_and_abstains_on_non_leaves(real_data, tmp_path):
    run = plantkeras.train(real_data / "wheat.csv", "fast", out=tmp_path / "run")
    assert run.metrics["test"]["count"] == 182
    assert run.metrics["test"]["errors"] <= 4
    assert compute_abstention_rate(run, real_data / "not_leaves") >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "errors"), [("apple", 1), ("fast", 2), ("accurate", 1)])
def test_frozen_recipes_meet_apple_targets(real_data, get_apple_run, recipe, errors):
    run = get_apple_run(recipe)
    assert run.metrics["test"]["errors"] <= errors
    assert run.metrics["test"]["statuses"]["ok"] >= 0.95
    assert compute_abstention_rate(run, real_data / "not_leaves") >= 0.95
