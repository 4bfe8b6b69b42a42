import numpy as np
import pytest

from plantkeras.recipes import load_recipe
from plantkeras.splitting.folds import create_calibration_folds
from plantkeras.training.probe.linear_head import fit_linear_head
from plantkeras.training.probe.ridge import LinearKernel
from tests.synthetic_predictions import make_heads


def test_penalty_of_recipe_applies_to_the_mean_loss():
    labels, recipe = np.arange(200) % 2, load_recipe("field")
    kernel = LinearKernel(np.random.default_rng(0).normal(size=(200, 10)).astype(np.float32), [slice(0, 10)])
    folds, targets = create_calibration_folds(labels, list(map(str, range(200))), 0), np.float32(np.eye(2)[labels])
    fit = fit_linear_head(recipe, make_heads("ab"), kernel, targets, folds, np.zeros(200, bool))
    assert fit.settings[0]["penalty"] == pytest.approx(recipe.penalty * 200 / 10)


def test_out_of_fold_logits_have_the_scale_of_the_final_head_on_new_samples():
    """A temperature that is fitted on the former is applied to the latter. Unscaled, the ratio is 6% higher."""
    rng, heads, labels = np.random.default_rng(0), make_heads("abcdefghij"), np.arange(3300) % 10
    embeddings = (rng.normal(size=(3300, 4000)) + 0.3 * rng.normal(size=(10, 4000))[labels]).astype(np.float32)
    folds, kernel = create_calibration_folds(labels[:300], list(map(str, range(300))), 0), embeddings[:300]
    targets, is_shifted = np.eye(10, dtype=np.float32)[labels[:300]], np.zeros(300, bool)
    fit = fit_linear_head(
        load_recipe("fast"), heads, LinearKernel(kernel, [slice(0, 4000)]), targets, folds, is_shifted
    )

    def compute_margin(logits, true_labels):
        return np.mean(logits[np.arange(len(logits)), true_labels] - logits.mean(axis=1))

    held_out_margin = compute_margin(fit.held_out_logits, labels[np.concatenate([each.held_out for each in folds])])
    new_margin = compute_margin(fit.head.compute_logits(embeddings[300:]), labels[300:])
    assert new_margin / held_out_margin == pytest.approx(1, abs=0.03)
