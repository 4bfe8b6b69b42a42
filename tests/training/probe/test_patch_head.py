import numpy as np
import pytest

import plantkeras
from plantkeras.splitting.folds import create_calibration_folds
from plantkeras.training.embeddings import cache, patch_file
from plantkeras.training.embeddings.patch_file import write_patch_file
from plantkeras.training.probe import blending, frozen_features
from plantkeras.training.probe import fit as probe_fit
from plantkeras.training.probe import inputs as probe_inputs
from plantkeras.training.probe.blending import select_blend
from plantkeras.training.probe.patch_head import fit_patch_head
from plantkeras.utils.files import get_cache_directory
from tests.synthetic_predictions import make_heads

LABELS = np.arange(160) % 2
FOLDS = create_calibration_folds(LABELS, list(map(str, range(160))), seed=0)


def count_out_of_fold_errors(patches):
    with write_patch_file(np.split(patches.astype(np.float16), 4), patches.shape[1:]) as file:
        fit = fit_patch_head(
            file, make_heads("ab"), np.eye(2, dtype=np.float32)[LABELS], np.ones(160, np.float32), FOLDS, 0
        )
    return sum(sum(fit.member_logits[rows, index].argmax(1) != LABELS[rows]) for index, (_, rows) in enumerate(FOLDS))


def test_patch_head_learns_pattern_that_leaves_means_unchanged():
    patches = np.random.default_rng(0).normal(size=(160, 6, 6, 8))
    patches[LABELS == 1, 0, :2, 0] += [8, -8]
    assert count_out_of_fold_errors(patches) < 16


def test_member_never_learns_its_held_out_rows():
    """Each image has a constant of its own, which a member can memorize but which says nothing of other images."""
    patches = np.random.default_rng(0).normal(size=(160, 1, 1, 64)).repeat(2, axis=1)
    assert count_out_of_fold_errors(patches) > 56


@pytest.mark.parametrize(("signal", "is_used"), [(0, False), (2, True)])
def test_blend_uses_patch_head_only_if_it_helps(signal, is_used):
    rng, labels = np.random.default_rng(0), np.arange(900) % 3
    linear, patch = (rng.normal(size=(900, 3)) + scale * np.eye(3)[labels] for scale in (2, signal))
    blend = select_blend(make_heads("abc"), linear, 100 * patch, np.eye(3)[labels])
    assert blend.patch_scale == pytest.approx(0.01 * is_used, rel=0.5)


def test_shipped_model_adds_patch_head_to_projected_head_within_disk_limit(tmp_path, monkeypatch):
    """The limits are lowered, so that `sample` takes the route of a large data set."""
    max_bytes, results = 10**6, {}

    def record_result(function):
        return lambda *arguments, **options: results.setdefault(function.__name__, function(*arguments, **options))

    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    for module in cache, patch_file:
        monkeypatch.setattr(module, "MAX_PATCH_BYTES", max_bytes)
    monkeypatch.setattr(probe_inputs.ridge, "MAX_RANK", 64)
    monkeypatch.setattr(probe_fit, "MIN_ERROR_COUNT", 0)
    monkeypatch.setattr(blending, "_select_fraction", lambda *_: (0.5, 0.7))
    monkeypatch.setattr(probe_fit, "fit_linear_head", record_result(probe_fit.fit_linear_head))
    for name in "fit_patch_head", "fit_probe_transform", "_select_patch_rows", "_list_requests":
        monkeypatch.setattr(frozen_features, name, record_result(getattr(frozen_features, name)))
    stale_file = get_cache_directory("patches", "other") / "cpu-0.npz"
    stale_file.write_bytes(bytes(max_bytes))
    run = plantkeras.train("sample", "fast", out=tmp_path / "run", image_size=64)

    rows, requests = results["_select_patch_rows"], results["_list_requests"]
    assert 0 < len(rows) < len(requests)
    assert not stale_file.exists()
    assert 0 < sum(path.stat().st_size for path in get_cache_directory("patches").rglob("*.npz")) <= max_bytes
    kernel, bias = results["fit_linear_head"].head
    expected = results["fit_probe_transform"][1].coordinates[rows] @ kernel + bias
    expected += 0.7 * results["fit_patch_head"].member_logits.mean(axis=1)
    predictions = run.predict([requests[row].sample.path for row in rows])
    actual = np.log([list(prediction.probabilities.values()) for prediction in predictions])
    centered = [(each - each.mean(axis=1, keepdims=True)).ravel() for each in (actual, expected)]
    assert np.corrcoef(*centered)[0, 1] > 0.9999
    assert run.config["head"]["patch_fraction"] == 0.5
