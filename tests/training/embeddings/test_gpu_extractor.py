"""The branch that computes embeddings with Keras, run on the CPU under the description of a GPU."""

from dataclasses import replace

import numpy as np
import pytest

import plantkeras
from plantkeras.training.distributed import strategy
from plantkeras.training.distributed.hardware import GPUInfo
from plantkeras.training.embeddings import cache
from plantkeras.training.probe import fit as probe_fit
from plantkeras.training.probe import frozen_features


def train_with_mock_gpu(recipe, output_directory, settings):
    with pytest.MonkeyPatch.context() as patch:
        gpu_context = replace(strategy.get_distributed_context(), gpus=(GPUInfo("GTX 1080", (6, 1)),))
        patch.setattr(strategy, "get_distributed_context", lambda: gpu_context)
        return plantkeras.train("sample", recipe, out=output_directory, **settings)


@pytest.mark.parametrize("precision", ["float32", "int8-weights", "int8"])
def test_gpu_run_is_calibrated_on_embeddings_of_shipped_backbone(tiny, tmp_path, monkeypatch, precision):
    settings, logits, runtimes = tiny | {"litert": precision, "penalty": 0.01}, [], []
    calibrate, compute = probe_fit.calibrate_verdict, cache.compute_outputs
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(probe_fit, "calibrate_verdict", lambda *args: logits.append(args[1].logits) or calibrate(*args))
    monkeypatch.setattr(cache, "compute_outputs", lambda *args: runtimes.append(args[0].runtime) or compute(*args))
    gpu_run = train_with_mock_gpu("apple", tmp_path / "gpu", settings)
    assert runtimes == (["cpu"] if precision == "int8" else ["keras"])  # No image is embedded twice.

    cpu_run = plantkeras.train("sample", "apple", out=tmp_path / "cpu", **settings)
    assert logits[0].shape == logits[1].shape  # The same rows are held out.
    assert np.corrcoef(*map(np.ravel, logits))[0, 1] > 0.9999
    assert gpu_run.metrics["test"]["errors"] == pytest.approx(cpu_run.metrics["test"]["errors"], abs=3)


@pytest.mark.slow
def test_gpu_run_fits_patch_head_on_same_patches_as_cpu_run(tmp_path, monkeypatch):
    patch_arrays, runtimes = [], []
    fit_patch_head, compute_outputs = frozen_features.fit_patch_head, cache.compute_outputs

    def record_patches(patches, heads, targets, *arguments):
        patch_arrays.append(patches.read_rows(np.arange(len(targets))).astype(np.float32))
        return fit_patch_head(patches, heads, targets, *arguments)

    def record_runtime(extractor, pipeline, requests):
        runtimes.extend([extractor.runtime] if requests else [])
        return compute_outputs(extractor, pipeline, requests)

    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(probe_fit, "MIN_ERROR_COUNT", 0)
    monkeypatch.setattr(frozen_features, "fit_patch_head", record_patches)
    monkeypatch.setattr(cache, "compute_outputs", record_runtime)
    gpu_run = train_with_mock_gpu("fast", tmp_path / "gpu", {"image_size": 64})
    cpu_run = plantkeras.train("sample", "fast", out=tmp_path / "cpu", image_size=64)

    assert runtimes == ["keras", "cpu"]  # One pass computes both the embeddings and the patches.
    np.testing.assert_allclose(*patch_arrays, rtol=1e-2, atol=1e-2)
    assert gpu_run.metrics["test"]["errors"] == pytest.approx(cpu_run.metrics["test"]["errors"], abs=1)
