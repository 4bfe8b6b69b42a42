from functools import partial

import keras
import numpy as np
import pytest
from keras.optimizers import LossScaleOptimizer

from plantkeras.errors import TrainingError
from plantkeras.recipes import Recipe
from plantkeras.training.end_to_end.optimizers import compute_learning_rate
from tests.training.end_to_end.toy_model import fit_toy_model


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 1, 1, 1, 1, 1]),
        ({"warmup_epochs": 1}, [0.5, 1, 1, 1, 1, 1]),
        ({"warmup_epochs": 100}, [1 / 3, 2 / 3, 1, 1, 1, 1]),
        ({"schedule": "step", "decay_steps": 2}, [1, 1, 0.1, 0.1, 0.01, 0.01]),
        ({"schedule": "cosine", "warmup_epochs": 1}, [0.5, 1, 1, 0.85355, 0.5, 0.14645]),
    ],
)
def test_learning_rate_follows_schedule(settings, expected):
    recipe = Recipe(model="toy", epochs=3, learning_rate=1.0, **settings)
    assert [compute_learning_rate(recipe, step, 2) for step in range(6)] == pytest.approx(expected, rel=1e-4)


def test_float16_loses_no_step_while_loss_scale_falls(tmp_path, monkeypatch):
    monkeypatch.setattr(keras.optimizers, "LossScaleOptimizer", partial(LossScaleOptimizer, initial_scale=2.0**30))
    half, full = (
        fit_toy_model(tmp_path / precision, epochs=1, optimizer="sgd", precision=precision)
        for precision in ("mixed_float16", "float32")
    )
    assert half.model.optimizer.dynamic_scale.numpy() < 2**24
    assert half.model.optimizer.iterations.numpy() == 6
    np.testing.assert_allclose(half.weights, full.weights, atol=1e-3)


def test_gradients_that_overflow_at_every_scale_stop_training(tmp_path, monkeypatch):
    monkeypatch.setattr(LossScaleOptimizer, "scale_loss", lambda self, loss: loss * np.inf)
    with pytest.raises(TrainingError, match="gradients are not finite"):
        fit_toy_model(tmp_path, precision="mixed_float16")
