import pytest

from plantkeras.recipes import Recipe
from plantkeras.training.optimizers import compute_learning_rate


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
