from pathlib import Path
from unittest import mock

import pytest

from plantkeras.datasets.manifest import Sample
from plantkeras.heads.masks import fitting
from plantkeras.recipes import load_recipe


@pytest.mark.parametrize(
    ("mask_count", "expected_count", "expected_steps"),
    [(10, 10, 800), (100, 100, 1200), (1200, 1200, 2400), (1500, 1200, 2400)],
)
def test_decoder_loads_at_most_1200_masks_whatever_their_order(monkeypatch, mask_count, expected_count, expected_steps):
    monkeypatch.setattr(fitting, "Preprocessor", mock.Mock())
    monkeypatch.setattr(fitting, "_load_masked_image", load_image := mock.Mock(side_effect=lambda sample, _: sample))
    monkeypatch.setattr(fitting, "fit_mask_decoder", fit_decoder := mock.Mock(return_value=(None, [])))
    samples = [Sample(path=Path(f"{index}.jpg"), label="", sha256=f"{index:04}"[::-1]) for index in range(mask_count)]
    for ordered in samples, samples[::-1]:
        fitting.fit_decoder(load_recipe("fast"), ordered, mock.Mock())
    (images, _, step_count, _), (other_images, *_) = (call.args for call in fit_decoder.call_args_list)
    assert (len(set(images)), step_count) == (expected_count, expected_steps)
    assert len(load_image.call_args_list) == 2 * expected_count
    assert images == other_images
