"""`evaluate` on a multi-label source that has the label `healthy`."""

import pytest

import plantkeras
from plantkeras.inference import predictor
from plantkeras.sources import get_sample_trial
from plantkeras.utils.csv_io import write_csv


@pytest.mark.parametrize(("first_class", "expected"), [("blight", "none"), ("healthy", "healthy")])
def test_healthy_is_a_label_only_for_a_model_with_that_class(trial_run, tmp_path, monkeypatch, first_class, expected):
    restore_heads = predictor.restore_heads
    classes = [first_class, *trial_run.classes[1:]]
    monkeypatch.setattr(predictor, "restore_heads", lambda metadata: restore_heads(metadata | {"classes": classes}))
    model = trial_run.onnx_file.copy_into(tmp_path)
    images = sorted(get_sample_trial().images.iterdir())
    write_csv(tmp_path / "test.csv", ["path", "label"], zip(images, ["healthy", classes[1]], strict=False))
    evaluation = plantkeras.evaluate(model, tmp_path / "test.csv")
    assert [sample.label for sample in evaluation.predictions.samples] == [expected, classes[1]]
