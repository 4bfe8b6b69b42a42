import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import plantkeras
from plantkeras.datasets.manifest import Sample, read_samples
from plantkeras.reports.findings import describe_independence
from plantkeras.runs import Run


@pytest.mark.parametrize("source", [None, "sample"])
def test_evaluate_reproduces_test_metrics_of_run(fast_run, source):
    metrics = plantkeras.evaluate(fast_run, source).metrics
    assert {key: metrics[key] for key in fast_run.metrics["test"]} == fast_run.metrics["test"]
    assert metrics["left_out"]["learned_from"] == (128 if source else 0)


def test_evaluate_excludes_training_duplicates_and_unknown_labels(fast_run, leaves, tmp_path):
    images = shutil.copytree(leaves, tmp_path / "images")
    (images / "healthy").rename(images / "blight")
    first, second, *_ = (p for p in read_samples(fast_run.split_file) if (p.label, p.split) == ("rust", "train"))
    shutil.copy(first.path, images / "rust" / "same.jpg")
    Image.open(second.path).resize((200, 200)).transpose(Image.Transpose.ROTATE_90).save(
        images / "rust" / "rotated.png"
    )

    evaluation = plantkeras.evaluate(fast_run, images, out=tmp_path / "out")
    assert evaluation.metrics["count"] == 24
    assert evaluation.metrics["left_out"] == {"learned_from": 2, "unknown_label": 8, "unusable": 0}
    assert "rust" in (tmp_path / "out" / "report.html").read_text()


INDEPENDENCE_CLAIM = "was kept out of it"


def test_evaluate_says_that_training_images_of_copied_model_file_are_unknown(fast_run, leaves, tmp_path):
    evaluation = plantkeras.evaluate(shutil.copy(fast_run.onnx_file, tmp_path), leaves, out=tmp_path / "out")
    page = " ".join((tmp_path / "out" / "report.html").read_text(encoding="utf-8").split())
    (unchecked,) = evaluation.metrics["unchecked"]
    assert unchecked.startswith("Not checked: whether the model was trained on these images.")
    assert unchecked in str(evaluation)
    assert page.index(unchecked) < page.index("was correct on")
    assert INDEPENDENCE_CLAIM not in page
    assert "not trained on" not in page


@pytest.mark.parametrize("model", ["run/model.onnx", "~/run/model.onnx", "run/exports/copy.onnx", "link.onnx"])
def test_evaluate_finds_run_of_model_file_by_content(fast_run, tmp_path, monkeypatch, model):
    run = Run(shutil.copytree(fast_run, tmp_path / "run"))
    (run.path / "exports").mkdir()
    shutil.copy(run.onnx_file, run.path / "exports" / "copy.onnx")
    (tmp_path / "link.onnx").symlink_to(run.onnx_file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert plantkeras.evaluate(model).metrics["count"] == run.metrics["test"]["count"]


def test_evaluate_does_not_attribute_other_model_file_to_enclosing_run(fast_run, trial_run, tmp_path):
    run = Run(shutil.copytree(fast_run, tmp_path / "run"))
    with pytest.raises(plantkeras.InputError, match="no test images of its own"):
        plantkeras.evaluate(shutil.copy(trial_run.onnx_file, run.path / "other.onnx"))


def test_evaluate_says_that_views_of_ungrouped_images_are_unchecked(fast_run, leaves):
    evaluation = plantkeras.evaluate(fast_run, leaves)
    assert INDEPENDENCE_CLAIM in evaluation._repr_html_()
    for text in str(evaluation), evaluation._repr_html_():
        assert text.count("Not checked: whether a test leaf was also photographed for training") == 1


def test_evaluate_counts_images_that_are_too_small_to_check(fast_run, leaves, tmp_path):
    images = shutil.copytree(leaves / "rust", tmp_path / "images" / "rust")
    Image.open(leaves / "healthy" / "healthy-0.jpg").resize((20, 20)).save(images / "small.png")
    expected = "Too small or narrow to check for repeated views: 1 image."
    assert expected in plantkeras.evaluate(fast_run, images.parent).metrics["unchecked"]
    assert plantkeras.audit(images.parent).summary.endswith(expected)


def test_independence_has_no_limit_only_with_groups_and_disjoint_images():
    test, training = (Sample(path=Path(f"{name}.jpg"), label="rust", group=name, sha256=name) for name in "ab")
    assert describe_independence([test], [training]).unchecked == []
    (unchecked,) = describe_independence([replace(training, label_mask_path=Path("b.png"))], [training]).unchecked
    assert "learned the labels, though not the masks, of 1 image" in unchecked


def test_evaluate_rejects_source_option_without_source(fast_run):
    with pytest.raises(plantkeras.InputError, match="--drop needs a SOURCE"):
        plantkeras.evaluate(fast_run, drop=["rust"])


def test_evaluate_suggests_rename_for_unknown_labels(fast_run, leaves, tmp_path):
    shutil.copytree(leaves / "rust", tmp_path / "images" / "orange spots")
    with pytest.raises(plantkeras.InputError, match="--rename"):
        plantkeras.evaluate(fast_run, tmp_path / "images")
    assert plantkeras.evaluate(fast_run, tmp_path / "images", rename={"orange spots": "rust"}).metrics["count"] == 8


def test_run_with_numeric_classes_ignores_class_name_map(leaves, tiny, tmp_path):
    rows = [f"{path},{int(path.parent.name == 'rust')}\n" for path in sorted(leaves.glob("*/*.jpg"))]
    (tmp_path / "train.csv").write_text("path,label\n" + "".join(rows))
    run = plantkeras.train(tmp_path / "train.csv", "apple", out=tmp_path / "run", **tiny)
    (tmp_path / "label_map.json").write_text('{"0": "other", "1": "rust"}')
    assert plantkeras.audit(tmp_path / "train.csv").classes.keys() == {"other", "rust"}
    assert plantkeras.evaluate(run, tmp_path / "train.csv").metrics["count"] == run.metrics["test"]["count"]
