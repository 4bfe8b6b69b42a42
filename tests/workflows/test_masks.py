import base64
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import plantkeras
from plantkeras.cli import main
from plantkeras.exporters.formats import FORMATS
from plantkeras.exporters.parity import ParityResult
from plantkeras.heads.masks.metrics import Overlap, compute_iou
from plantkeras.models.loading import load_keras_model
from plantkeras.predictions import Prediction
from plantkeras.sources import get_sample_trial
from plantkeras.utils.csv_io import read_csv
from tests.apps.server.running_server import serve_in_thread
from tests.drawn_leaves import create_paper
from tests.synthetic_predictions import make_heads


@pytest.fixture(scope="module")
def labeled_run(masked_leaves, leaves, tiny, tmp_path_factory):
    """A tiny run on images with only a label, and images with only a mask."""
    sources, masks = [leaves, masked_leaves / "train" / "images"], masked_leaves / "train" / "masks"
    out = tmp_path_factory.mktemp("runs") / "labeled"
    return plantkeras.train(sources, "apple", out=out, masks=masks, mask_steps=20, **tiny)


def compute_mask_iou(first, second, min_label):
    return compute_iou([Overlap.from_masks(np.asarray(first) >= min_label, np.asarray(second) >= min_label)])


def test_run_without_labels_trains_on_all_untested_masks(mask_run):
    splits = [row["split"] for row in read_csv(mask_run.split_file)]
    assert (splits.count("train"), splits.count("test")) == (12, 3)
    metrics = mask_run.metrics["test"]
    assert "accuracy" not in metrics
    assert metrics["segmentation"]["count"] == len(read_csv(mask_run.mask_scores_file)) == 3
    assert "Too few test masks" in str(mask_run)
    assert "Predicted against true percent diseased" in mask_run.report_file.read_text()
    assert f"{metrics['segmentation']['lesion_iou']:.3f}" in mask_run.model_card_file.read_text()


def test_evaluate_scores_new_masks_and_excludes_trained_ones(mask_run, masked_leaves, tmp_path):
    test, train = masked_leaves / "test", masked_leaves / "train"
    scores = plantkeras.evaluate(mask_run, test / "images", masks=test / "masks", out=tmp_path / "out").metrics
    assert scores["segmentation"]["leaf_iou"] > 0.9
    assert scores["segmentation"]["lesion_iou"] > 0.6
    assert scores["segmentation"]["concordance"] > 0.8
    assert (tmp_path / "out" / "charts" / "percent_diseased.svg").is_file()

    expected = mask_run.metrics["test"]["segmentation"]
    assert plantkeras.evaluate(mask_run).metrics["segmentation"] == expected
    metrics = plantkeras.evaluate(mask_run, train, masks=train / "masks").metrics
    assert (metrics["segmentation"], metrics["left_out"]["learned_from"]) == (pytest.approx(expected), 12)
    with pytest.raises(plantkeras.InputError, match="Give the masks of SOURCE"):
        plantkeras.evaluate(mask_run, test / "images")


@pytest.mark.parametrize("name", ["test0.png", "test1.png"], ids=["landscape", "portrait"])
def test_measure_writes_upright_mask_and_agrees_with_predict(mask_run, masked_leaves, tmp_path, capsys, name):
    image = masked_leaves / "test" / "images" / name
    assert main(["measure", str(image), "--model", str(mask_run.path), "--json", "--out", str(tmp_path / "out")]) == 0
    measurement = json.loads(capsys.readouterr().out)
    assert main(["predict", str(mask_run.path), str(image), "--json"]) == 0
    prediction = json.loads(capsys.readouterr().out)
    assert (prediction["label"], prediction["probabilities"], measurement["method"]) == (None, {}, "model")
    assert measurement["percent_diseased"] == pytest.approx(prediction["percent_diseased"], rel=0.1)
    assert compute_mask_iou(Image.open(measurement["mask"]), Image.open(image.parents[1] / "masks" / name), 2) > 0.5


def test_measure_abstains_without_leaf_and_flags_unfamiliar_leaf(mask_run, masked_leaves):
    leaf = np.array(Image.open(masked_leaves / "test" / "images" / "test0.png"))
    blank = np.full_like(leaf, leaf[0, 0])
    leaf[:, :40] = np.indices((96, 40)).sum(0)[..., np.newaxis] % 8 * (30, 0, 36)
    no_leaf, unfamiliar = plantkeras.measure([blank, leaf], model=mask_run)
    assert (no_leaf.status, no_leaf.percent_diseased, no_leaf.reason) == ("unfamiliar", None, "the model finds no leaf")
    assert (unfamiliar.status, unfamiliar.leaf_pixels > 0) == ("unfamiliar", True)
    assert "unlike the training images" in str(unfamiliar)


def test_measure_per_leaf_maps_masks_back_to_sheet(mask_run, masked_leaves, tmp_path):
    sheet, expected = create_paper((200, 200, 205), 200, 340), np.zeros((200, 340), np.uint8)
    for name, top, left in ("test0.png", 50, 20), ("test1.png", 30, 210):
        pixels, labels = (np.array(Image.open(masked_leaves / "test" / kind / name)) for kind in ("images", "masks"))
        slices = np.s_[top : top + labels.shape[0], left : left + labels.shape[1]]
        sheet[slices][labels > 0], expected[slices] = pixels[labels > 0], labels
    measurements = plantkeras.measure(sheet, model=mask_run, per_leaf=True, out=tmp_path / "out")
    assert [each.leaf_index for each in measurements] == [0, 1]
    assert compute_mask_iou(Image.open(measurements[0].mask), expected, 1) > 0.85
    assert compute_mask_iou(Image.open(measurements[0].mask), expected, 2) > 0.4


def test_server_returns_mask_on_request(mask_run, masked_leaves):
    image = masked_leaves / "test" / "images" / "test1.png"
    prediction, labels = plantkeras.load(mask_run).segment_image(image)
    with serve_in_thread(mask_run) as client:
        assert client.post("/predict", content=image.read_bytes()).json() == prediction.as_dict() | {"path": None}
        mask = client.post("/predict?mask=true", content=image.read_bytes()).json()["mask"]
        assert client.post("/predict?mask=true", content=b"text").status_code == 422
    np.testing.assert_array_equal(Image.open(io.BytesIO(base64.b64decode(mask))), labels)


def test_run_with_labels_and_masks_has_both_outputs(labeled_run, leaves, masked_leaves, tmp_path):
    metrics, image = labeled_run.metrics["test"], leaves / "rust" / "rust-0.jpg"
    assert labeled_run.classes == sorted(path.name for path in leaves.iterdir())
    assert (metrics["count"], metrics["segmentation"]["count"]) == (len(read_csv(labeled_run.predictions_file)), 3)
    assert all(text in labeled_run.report_file.read_text() for text in ("Confusion matrix", "Lesion IoU"))
    (prediction,) = labeled_run.predict(image)
    _, mask = plantkeras.load(labeled_run).segment_image(image)
    pixels = plantkeras.load(labeled_run).preprocessor(image.read_bytes()).inputs["photo"]
    expected = load_keras_model(labeled_run)(pixels[np.newaxis])["probabilities"][0]
    np.testing.assert_allclose(list(prediction.probabilities.values()), expected, atol=1e-4)
    assert prediction.percent_diseased == pytest.approx(100 * np.sum(mask == 2) / np.count_nonzero(mask), abs=1e-3)
    explanations = plantkeras.explain(labeled_run, image, out=tmp_path / "out").photos
    assert [each.file.name for each in explanations] == ["rust-0-gradcam.png", "rust-0-leaf_and_lesions-outlines.png"]
    train = masked_leaves / "train"
    assert plantkeras.evaluate(labeled_run, train, masks=train / "masks").metrics["left_out"]["learned_from"] == 12


def test_every_model_file_returns_same_mask(labeled_run, masked_leaves):
    predictor = plantkeras.load(labeled_run)
    inputs = predictor.preprocessor((masked_leaves / "test" / "images" / "test0.png").read_bytes()).inputs
    expected = predictor.predict_inputs(inputs)
    assert 0 < expected.mask.mean() < 1
    for name, path in ("litert", labeled_run.litert_file), ("savedmodel", labeled_run.saved_model):
        actual = FORMATS[name].load(path, predictor.heads)(inputs)
        assert ParityResult.from_predictions(predictor.heads, [expected], [actual]).rates["masks"] == 1
    outputs = load_keras_model(labeled_run)(inputs["photo"][np.newaxis])
    assert (np.asarray(outputs["mask"][0]) == expected.mask).mean() > 0.99


@pytest.mark.parametrize(("percent", "label"), [(12, 1), (10, 2)])
def test_parity_fails_if_percentages_or_masks_differ(percent, label):
    expected = Prediction(status="ok", percent_diseased=10, mask=np.uint8([[1, 1]]))
    actual = Prediction(status="ok", percent_diseased=percent, mask=np.uint8([[1, label]]))
    heads = make_heads([], "segmentation")
    assert ParityResult.from_predictions(heads, [expected] * 9, [expected] * 9).passed
    assert not ParityResult.from_predictions(heads, [expected] * 9, [actual] * 9).passed


def test_compare_tests_errors_on_shared_masks(mask_run, labeled_run, fast_run, tmp_path):
    text = str(plantkeras.compare([labeled_run, mask_run], out=tmp_path / "out"))
    assert "On 3 shared test masks, the mean error of run is" in text
    labeled, unlabeled = read_csv(tmp_path / "out" / "comparison.csv")
    assert (labeled["count"], labeled["labels_count"]) == ("3", str(labeled_run.metrics["test"]["count"]))
    assert (float(unlabeled["lesion_iou"]) > 0, unlabeled["accuracy"]) == (True, "")
    assert all(title in plantkeras.compare([labeled_run, fast_run])._repr_html_() for title in ("Macro F1", "Leaf IoU"))
    with pytest.raises(plantkeras.InputError, match="share no metric"):
        plantkeras.compare([mask_run, fast_run])


def test_invalid_mask_stops_train_and_is_listed_by_audit(masked_leaves, tmp_path):
    source = shutil.copytree(masked_leaves / "test", tmp_path / "source")
    Image.new("L", (10, 20)).save(source / "masks" / "test2.png")
    with pytest.raises(plantkeras.InputError, match=r"test2\.png: it is 10 × 20 pixels, but its image is 144 × 96"):
        plantkeras.train(source, masks=source / "masks", out=tmp_path / "run")
    audit = plantkeras.audit(source, masks=source / "masks").as_dict()
    assert (audit["classes"], audit["masks"], len(audit["skipped"])) == ({}, 5, 1)


def test_resume_rejects_changed_mask(mask_run, masked_leaves, tmp_path):
    masks = shutil.copytree(masked_leaves / "train" / "masks", tmp_path / "masks")
    settings = {"masks": masks, "out": mask_run.path, "resume": True, "image_size": 112, "mask_steps": 100}
    plantkeras.train(masked_leaves / "train" / "images", "fast", **settings)
    shutil.copy(masks / "train0.png", masks / "train2.png")
    with pytest.raises(plantkeras.InputError, match="began with other images"):
        plantkeras.train(masked_leaves / "train" / "images", "fast", **settings)


def test_unsupported_recipe_and_model_without_decoder_are_rejected(masked_leaves, fast_run, tmp_path):
    with pytest.raises(plantkeras.InputError, match="not model=alexnet"):
        plantkeras.train(masked_leaves / "test", "alexnet", masks=masked_leaves / "test", out=tmp_path / "run")
    with pytest.raises(plantkeras.InputError, match="was trained without masks"):
        plantkeras.measure(masked_leaves / "test" / "images", model=fast_run)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_export_passes_parity_check_of_masks(mask_run, tmp_path, name, int8):
    assert plantkeras.export(mask_run, format=name, int8=int8, out=tmp_path / "model").agreement.rates["masks"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("accurate", {"image_size": 96}),
        ("apple", {"image_size": 50, "network.width": 1 / 16, "pretrained": False}),
        ("fast", {"image_size": 64, "model": "mobilenet_v3"}),
        ("resnet34", {"image_size": 50, "network.width": 1 / 16, "epochs": 2}),
    ],
)
def test_decoder_trains_beside_labels_and_grades(tmp_path, recipe, settings):
    masks = get_sample_trial().masks
    run = plantkeras.train("sample:trial", recipe, out=tmp_path / "run", masks=masks, mask_steps=100, **settings)
    assert run.metrics["test"]["segmentation"]["leaf_iou"] > 0.8
    assert "severity" in run.metrics["test"]
    assert plantkeras.export(run, format="litert", out=tmp_path / "model.tflite").agreement.rates["masks"] == 1
