from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from plantkeras.sources import build_manifest, get_sample_trial, load_dataset, sample_trial, synthetic
from plantkeras.utils.cache import ensure_cache_entry


def test_sample_dataset_has_no_duplicates():
    manifest, _ = load_dataset("sample")
    assert Counter(sample.label for sample in manifest.included_samples) == dict.fromkeys(synthetic.LABELS, 40)
    assert len({sample.group for sample in manifest.included_samples}) == 160
    assert "synthetic" in manifest.messages[0]


@pytest.mark.parametrize("label", synthetic.LABELS)
def test_draw_leaf_is_determined_by_seed(label):
    first, again, other = (synthetic.draw_leaf(label, np.random.default_rng(seed), 48) for seed in (0, 0, 1))
    assert (first.shape, first.dtype) == ((48, 48, 3), np.uint8)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_trial_masks_agree_with_labels_and_grades():
    manifest, trial = build_manifest("sample:trial"), get_sample_trial()
    assert (manifest.classes, manifest.grades) == (list(synthetic.DISEASES), list(sample_trial.GRADES))
    assert {len(sample.labels) for sample in manifest.samples} == {0, 1, 2}
    for sample in manifest.included_samples:
        _, leaf_count, lesion_count = np.bincount(
            np.ravel(Image.open(trial.masks / f"{sample.path.stem}.png")), minlength=3
        )
        assert bool(lesion_count) == bool(sample.labels) == (sample.severity != "0%")
        assert (lesion_count > 0.25 * (leaf_count + lesion_count)) == (sample.severity == ">25%")


def test_cache_entry_is_written_once_after_a_crash(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path))
    abandoned = tmp_path / "sources/.partial-00000000-leaves"
    abandoned.mkdir(parents=True)
    writes = []
    with ThreadPoolExecutor(4) as pool:
        directories = set(pool.map(lambda _: ensure_cache_entry("leaves", writes.append), range(4)))
    assert (len(writes), directories) == (1, {tmp_path / "sources/leaves"})
    assert not abandoned.exists()
