import subprocess
import sys

import cv2
import numpy as np
import pytest

import plantkeras
from plantkeras.errors import InputError
from plantkeras.explainability.grad_cam import GradCAM
from plantkeras.explainability.guided_backprop import GuidedBackprop
from plantkeras.images.codec import decode_image, resize_image
from plantkeras.models.loading import load_keras_model
from plantkeras.predictions import Prediction
from plantkeras.reports.explanations import (
    LESIONS_SUBJECT,
    Explanation,
    Explanations,
    render_gradients,
    render_heat_map,
)
from plantkeras.sources.synthetic import LABELS, draw_leaf


def write_leaf(path, label=LABELS[1], seed=0, shape=(48, 48)):
    path.parent.mkdir(parents=True, exist_ok=True)
    leaf = resize_image(draw_leaf(label, np.random.default_rng(seed), 96), *shape)
    path.write_bytes(cv2.imencode(".png", leaf[..., ::-1])[1].tobytes())
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("explain")
    for seed in range(24):
        write_leaf(directory / "images" / LABELS[seed % 2] / f"{seed}.png", LABELS[seed % 2], seed)
    tiny = {"image_size": 64, "pretrained": False, "network": {"width": 1 / 16, "blocks": [1, 3]}}
    return plantkeras.train(directory / "images", "apple", out=directory / "run", **tiny)


@pytest.mark.parametrize("method", ["gradcam", "guided", "deconv"])
def test_explain_renders_predicted_class_at_image_size(run, tmp_path, method):
    paths = [write_leaf(tmp_path / f"{label}.png", label, seed=100, shape=(60, 90)) for label in LABELS[:2]]
    results = plantkeras.explain(run, paths, method=method, out=tmp_path / "out")
    assert [explanation.diagnosis for explanation in results.photos] == plantkeras.predict(run, paths)
    class_indices = [run.classes.index(explanation.diagnosis.label) for explanation in results.photos]
    assert sorted(class_indices) == [0, 1]
    assert not results.failed

    model, preprocessor = load_keras_model(run), plantkeras.load(run).preprocessor
    explainer = GradCAM(model) if method == "gradcam" else GuidedBackprop(model, guided=method == "guided")
    render_saliency = render_heat_map if method == "gradcam" else render_gradients
    for class_index, path in zip(class_indices, paths, strict=True):
        image, inputs = decode_image(path.read_bytes()), preprocessor(path.read_bytes()).inputs
        actual = decode_image((tmp_path / "out" / f"{path.stem}-{method}.png").read_bytes()).astype(int)
        assert actual.shape == (60, 90, 3)
        assert (actual - image).std() > 5
        assert actual.std() > 5
        logit_weights = np.eye(2, dtype=np.float32)[class_index] - 0.5
        np.testing.assert_array_equal(actual, render_saliency(image, explainer(inputs, logit_weights)))
        assert abs(actual - render_saliency(image, explainer(inputs, -logit_weights))).max() > 10


def test_heat_map_overlay_changes_only_relevant_region():
    image, heat_map = np.full((40, 80, 3), 100, np.uint8), np.zeros((8, 8), np.float32)
    heat_map[:2, -2:] = 1
    rendered = render_heat_map(image, heat_map)
    assert rendered[0, -1].argmax() == 0  # Red.
    assert (rendered[15:] == 100).all()
    assert (rendered[:, :50] == 100).all()


@pytest.mark.parametrize("status", ["ok", "unfamiliar"])
def test_page_gives_results_only_for_familiar_image(status):
    results = {"label": "rust", "confidence": 0.912, "probabilities": {"rust": 0.912}, "percent_diseased": 29.5}
    prediction = Prediction(path="car.jpg", status=status, **results)
    maps = [Explanation(prediction, None, ("image", "map"), subject) for subject in ("", LESIONS_SUBJECT)]
    page = Explanations("gradcam", maps)._repr_html_()
    assert [text in page for text in ("29.5%", "91.2%", "<b>rust</b>")] == [status == "ok"] * 3
    assert ("No result: unfamiliar" in page) == (status == "unfamiliar")


def test_explain_handles_unreadable_images_and_duplicate_names(run, tmp_path):
    images, out = tmp_path / "images", tmp_path / "out"
    for directory in "a", "b&c":
        write_leaf(images / directory / "leaf.png")
    (images / "a" / "broken.jpg").write_bytes(b"")
    results = plantkeras.explain(run, [tmp_path / "gone.jpg", images], out=out)
    assert sorted(path.name for path in out.glob("*.png")) == ["leaf-2-gradcam.png", "leaf-gradcam.png"]
    assert results.failed
    assert "broken.jpg: error (the file is empty)" in str(results)
    page = (out / "explanations.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    assert "b&amp;c/leaf.png" in page
    assert results._repr_html_().strip() in page


def test_explain_rejects_invalid_arguments(run, tmp_path):
    image_path = write_leaf(tmp_path / "leaf.png")
    with pytest.raises(InputError, match="already exists"):
        plantkeras.explain(run, image_path, out=tmp_path)
    with pytest.raises(InputError, match="not a run"):
        plantkeras.explain(run.litert_file, image_path)
    with pytest.raises(InputError, match="needs image files"):
        plantkeras.explain(run, np.zeros((8, 8, 3), np.uint8))


def test_explain_rejects_unknown_method_without_tensorflow():
    code = "import sys, plantkeras as p; sys.modules['keras'] = None; p.explain('run', 'a', method='gided')"
    failure = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'Did you mean "guided"?' in failure.stderr
