import shutil

import keras
import numpy as np
import pytest

import plantkeras
from plantkeras.datasets.manifest import read_samples
from plantkeras.images.codec import decode_image, resize_image
from plantkeras.splitting.training_data import read_training_samples
from plantkeras.training.embeddings import cache
from plantkeras.utils.csv_io import read_csv


@pytest.fixture(scope="module")
def trained(leaves, tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "fine-tuned"
    return plantkeras.train(leaves, "apple", out=out, frozen=False, epochs=2, batch_size=4, **tiny)


def test_run_directory_holds_documented_files(fast_run):
    assert {path.name for path in fast_run.path.iterdir()} == {
        *("config.json", "split.csv", "metrics.json", "costs.json", "history.csv", "predictions.csv"),
        *("model.keras", "saved_model", "model.tflite", "report.html", "charts", "group_ids.csv", "fingerprints.bin"),
        *("model.onnx", "model_card.html", "label_issues.csv"),
    }
    assert fast_run.config["format"] == 2
    assert fast_run.recipe.image_size == 128
    assert list(read_csv(fast_run.split_file)[0]) == ["path", "label", "group", "split", "source", "sha256", "excluded"]


def test_accuracy_matches_predict_on_test_images(fast_run):
    test = [sample for sample in read_samples(fast_run.split_file) if sample.split == "test"]
    predictions = fast_run.predict([sample.path for sample in test])
    is_correct = [prediction.label == sample.label for prediction, sample in zip(predictions, test, strict=True)]
    assert (fast_run.metrics["test"]["accuracy"], fast_run.metrics["test"]["count"]) == (np.mean(is_correct), 32)
    assert np.mean(is_correct) > 0.85


def test_keras_model_agrees_with_predict(fast_run, leaves):
    images = np.array(
        [resize_image(decode_image(path.read_bytes()), 128, 128) for path in sorted(leaves.glob("*/*-0.jpg"))]
    )
    expected = [list(prediction.probabilities.values()) for prediction in fast_run.predict(images)]
    actual = keras.models.load_model(fast_run.keras_file)(images)["probabilities"]
    assert actual.numpy() == pytest.approx(np.array(expected), abs=2e-3)


def test_second_run_reuses_cached_embeddings(leaves, tiny, tmp_path, monkeypatch):
    images, computed, compute = shutil.copytree(leaves, tmp_path / "images"), [], cache.compute_outputs

    def count_requests(extractor, pipeline, requests):
        computed.extend(request.sample.sample_id for request in requests)
        return compute(extractor, pipeline, requests)

    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "compute_outputs", count_requests)
    held_back = (images / "rust" / "rust-0.jpg").rename(tmp_path / "later.jpg")
    plantkeras.train(images, "apple", out=tmp_path / "first", **tiny)
    first = len(computed)
    held_back.rename(images / "rust" / "later.jpg")
    (images / "rust" / "empty.jpg").touch()
    run = plantkeras.train(images, "apple", out=tmp_path / "second", **tiny)
    assert len(set(computed)) == len(computed) < 1.5 * first
    assert run.metrics["skipped"] == [{"path": str(images / "rust" / "empty.jpg"), "reason": "the file is empty"}]


def test_prepared_records_train_without_image_files(leaves, tiny, tmp_path):
    images = shutil.copytree(leaves, tmp_path / "images")
    direct = plantkeras.train(images, "apple", out=tmp_path / "direct", **tiny)
    prepared = plantkeras.prepare(images, out=tmp_path / "records")
    shutil.rmtree(images)
    run = plantkeras.train(prepared.path.rename(tmp_path / "moved"), "apple", out=tmp_path / "run", **tiny)
    assert run.predictions_file.read_text() == direct.predictions_file.read_text()
    assert plantkeras.evaluate(run).metrics["count"] == run.metrics["test"]["count"]


def test_init_from_copies_backbone_to_other_classes(trained, leaves, tiny, tmp_path):
    run = plantkeras.train(leaves, "apple", out=tmp_path / "run", init_from=trained, seed=3, drop=["rust"], **tiny)
    before, after = (keras.models.load_model(each.keras_file) for each in (trained, run))
    np.testing.assert_equal(*(model.get_layer("block3_conv1").get_weights() for model in (before, after)))
    assert after.get_layer("logits").units == 3

    trained_hashes = {sample.sha256 for sample in read_samples(trained.split_file) if sample.split != "test"}
    tested = {
        sample.sha256 for sample in read_samples(run.split_file) if sample.split == "test" and not sample.excluded
    }
    assert tested
    assert not tested & trained_hashes
    assert trained_hashes <= {sample.sha256 for sample in read_training_samples(run)}


@pytest.mark.parametrize(("recipe", "settings"), [("alexnet", {}), ("apple", {"pretrained": False})])
def test_init_from_rejects_other_architecture(trained, leaves, tmp_path, recipe, settings):
    with pytest.raises(plantkeras.InputError, match="--recipe apple, image_size=32"):
        plantkeras.train(leaves, recipe, out=tmp_path / "run", init_from=trained, **settings)
    assert not (tmp_path / "run").exists()


def test_end_to_end_history_has_row_for_each_epoch(trained):
    history = read_csv(trained.history_file)
    assert [row["epoch"] for row in history] == ["1", "2"]
    assert trained.metrics["val"]["accuracy"] == pytest.approx(max(float(row["val_accuracy"]) for row in history))


def test_train_never_overwrites_out(fast_run, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for out in (fast_run.path, tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(plantkeras.InputError, match="already exists"):
            plantkeras.train("sample", "fast", out=out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
