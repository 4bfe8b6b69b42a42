import shutil

import pytest
from PIL import Image

import plantkeras
from plantkeras.datasets.manifest import read_samples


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
