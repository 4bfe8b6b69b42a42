from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from plantkeras.images.preprocessing import Preprocessor
from plantkeras.sources import load_dataset
from plantkeras.training.input_pipeline.pipeline import InputPipeline, SampleRequest
from plantkeras.training.input_pipeline.records import ensure_records
from tests.synthetic_predictions import make_heads

PREPROCESSOR = Preprocessor((48, 48), ["photo", "segmented"])


@pytest.fixture
def sample(leaves, tmp_path):
    left_half = Image.new("RGB", (64, 64))
    left_half.paste((200, 0, 0), (0, 0, 32, 64))
    left_half.save(tmp_path / "mask.png")
    return replace(load_dataset(leaves)[0].included_samples[0], mask_path=tmp_path / "mask.png")


def read_inputs(sample, directory, seeds, augment=()):
    pipeline = InputPipeline(ensure_records([sample], directory), PREPROCESSOR, augment, [sample])
    return list(pipeline.build_dataset([SampleRequest(sample, seed) for seed in seeds]).as_numpy_iterator())


def test_request_without_seed_matches_prediction_inputs(sample, tmp_path):
    (inputs,) = read_inputs(sample, tmp_path, [None], ["geometric"])
    np.testing.assert_equal(inputs, PREPROCESSOR(sample.path.read_bytes()).inputs)


def test_augmentation_is_determined_by_seed(sample, tmp_path):
    first, other, repeated = (inputs["photo"] for inputs in read_inputs(sample, tmp_path, [1, 3, 1], ["geometric"]))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_training_requests_use_provided_and_computed_masks(sample, tmp_path):
    provided, computed, served = read_inputs(sample, tmp_path, [0, 1, None])
    assert np.array_equal(provided["segmented"][:, :24], provided["photo"][:, :24])
    assert not provided["segmented"][:, 24:].any()
    assert np.array_equal(computed["segmented"], served["segmented"])
    assert served["segmented"][:, 24:].any()


def test_balanced_weights_sum_equally_per_class():
    heads, labels = make_heads(["common", "rare"]), np.array([0] * 9 + [1])
    assert np.bincount(labels, heads.compute_sample_weights(np.eye(2)[labels], balance=True)) == pytest.approx([5, 5])
    assert heads.compute_sample_weights(np.eye(2)[labels], balance=False).tolist() == [1] * 10
