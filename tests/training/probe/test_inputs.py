import numpy as np
import pytest

from plantkeras.training.probe import inputs as probe_inputs

PARTS = [slice(0, 10), slice(10, 200)]


def test_large_set_is_projected_in_batches_without_losing_its_span(monkeypatch):
    monkeypatch.setattr(probe_inputs.ridge, "MAX_RANK", 32)
    monkeypatch.setattr(probe_inputs, "_BATCH_SIZE", 25)
    rng, batch_sizes = np.random.default_rng(0), []
    factors = rng.normal(size=(110, 6))
    embeddings = (factors @ rng.normal(size=(6, 200)) + 5).astype(np.float32)

    def load_embeddings(rows):
        batch_sizes.append(len(rows))
        return embeddings[rows]

    transform, inputs = probe_inputs.fit_probe_transform(load_embeddings, 110, PARTS, 10, seed=0)
    standardized = (embeddings - transform.mean) / transform.std
    assert max(batch_sizes) == 32
    assert inputs.coordinates.shape == (110, 32)
    assert inputs.ood_features == pytest.approx(standardized[:, :10], abs=1e-5)
    assert np.mean(inputs.coordinates**2) == pytest.approx(1, rel=0.3)
    centered = standardized[:, :3]
    kernel = np.linalg.lstsq(inputs.coordinates, centered, rcond=1e-3)[0]
    assert standardized @ transform.restore_kernel(kernel) == pytest.approx(centered, abs=1e-2)
