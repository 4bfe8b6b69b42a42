import base64
import re
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from plantkeras.images.codec import decode_image
from plantkeras.reports.findings import UNKNOWN_TRAINING_DATA, Findings, Independence
from plantkeras.reports.html_pages import encode_thumbnail_uri
from plantkeras.runs import Run
from tests.synthetic_predictions import make_label_report, make_mask_report, make_predictions


@pytest.fixture
def render_report(tmp_path):
    def render(test, title="A run", **arguments):
        arguments = {"findings": Findings(Independence(True, []))} | arguments
        make_label_report(test, title, **arguments).write(run := Run(tmp_path))
        return " ".join(run.report_file.read_text(encoding="utf-8").split())

    return render


def read_chart_texts(path):
    return [element.text for element in ElementTree.parse(path).iterfind(".//{*}text")]


def test_report_is_complete_and_self_contained(render_report, tmp_path):
    paths = [tmp_path / f"leaf{index}.png" for index in range(4)]
    for path in paths:
        cv2.imwrite(path, np.full((30, 40, 3), 90, np.uint8))
    page = render_report(
        make_predictions(
            ["rust", "scab"], [0, 0, 1, 1], [0, 0, 1, 0], path=paths, source=["lab", "lab", "lab", "tree"]
        ),
        history=[{"epoch": epoch, "loss": 1, "accuracy": 0.5, "val_loss": 2, "val_accuracy": 0.4} for epoch in (1, 2)],
        recipe={"name": "fast", "views": ["colour"]},
        findings=Findings(messages=["The background gives the label away."]),
        skipped=[{"path": "empty.jpg", "reason": "the file is empty"}],
        filters=np.zeros((2, 3, 3, 3, 5)),
    )
    assert "correct on <b>75.0%</b> of 4 test images, with 1 error." in page
    for text in "gives the label away", "the file is empty", "Recipe: fast", "Each source", "leaf3.png":
        assert text in page
    assert "leaf2.png" not in page
    assert "Image not found" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    charts = {path.stem for path in (tmp_path / "charts").iterdir()}
    assert charts == {"confusion", "coverage", "curves", "filters", "reliability"}


@pytest.mark.filterwarnings("error")
def test_report_escapes_user_text(render_report, tmp_path):
    classes = ["<script>alert(1)</script>", r"$\oops$ 锈病", "bad\udcff\x01byte", '"><img src=x>']
    page = render_report(
        make_predictions(classes, [0, 1, 2, 3], [1, 2, 3, 0]),
        title=classes[0],
        findings=Findings(Independence(True, classes), classes, classes),
    )
    assert "<script" not in page
    assert "<img src=x" not in page
    assert "&lt;script&gt;" in page
    assert r"$\oops$ 锈病  (2)" in read_chart_texts(tmp_path / "charts/confusion.svg")


def test_report_leads_with_shortcut_then_accuracy_and_most_frequent_confusion(render_report):
    test = make_predictions(["healthy", "rust", "scab"], [0, 0, 1, 1, 1, 2], [0, 1, 2, 2, 1, 2])
    findings = Findings(Independence(True, []), shortcuts=["The border predicts it."], messages=["A log line."])
    page = render_report(test, findings=findings)
    expected = [
        "may come from a shortcut.</b> The border predicts it.",
        "correct on <b>50.0%</b>",
        "most frequent error is to predict <b>scab</b> for <b>rust</b>, on 2 images.",
        "<h2>",
        "A log line.",
    ]
    assert sorted(expected, key=page.index) == expected
    assert "as frequent" not in page
    assert "1 other confusion is as frequent" in render_report(make_predictions("ab", [0, 1], [1, 0]))


def test_report_defines_each_status_beside_its_share(render_report):
    page = render_report(make_predictions("ab", [0, 1] * 5, [0, 1] * 5, status=[0] * 6 + [1] * 3 + [2]))
    assert re.findall(r"<b>([\d.]+%) <i>(\w+)</i>.</b> The (\w+ \w+ \w+)", page) == [
        ("60.0%", "ok", "image is like"),
        ("30.0%", "uncertain", "confidence is too"),
        ("10.0%", "unfamiliar", "image is unlike"),
    ]


def test_run_report_gives_only_test_share_of_ok_predictions(fast_run):
    assert "held-out images" not in fast_run.report_file.read_text(encoding="utf-8")


@pytest.mark.parametrize("independence", [Independence(True, []), UNKNOWN_TRAINING_DATA])
def test_masks_report_claims_independence_only_if_checked(leaves, tmp_path, independence):
    run = Run(tmp_path)
    make_mask_report(sorted(leaves.glob("rust/*.jpg")), Findings(independence)).write(run)
    page = " ".join(run.report_file.read_text(encoding="utf-8").split())
    assert ("was kept out of it" in page) == independence.is_checked
    assert ("Not checked: whether the model was trained on these images" in page) != independence.is_checked
    assert "not used for training" not in page


def test_report_shows_placeholder_for_missing_image(render_report):
    assert "Image not found" in render_report(make_predictions("ab", [0, 1], [1, 1]))


def test_report_lists_ok_errors_first(render_report):
    page = render_report(make_predictions("ab", [0] * 3, [1] * 3, confidence=[0.99, 0.8, 0.9], status=[2, 0, 0]))
    assert re.findall(r">(\d)\.jpg", page) == ["2", "1", "0"]
    assert "does not show that it is better than guessing" in page


def test_report_lists_only_confident_errors_as_suspect_labels(render_report):
    labels = [0, 1] * 20
    held_out = make_predictions("ab", [0, 0, 0], [0, 1, 1], confidence=[0.99, 0.6, 0.97])
    page = render_report(make_predictions("ab", labels, labels), held_out=held_out)
    assert re.findall(r">(\d)\.jpg", page) == ["2"]
    assert "guessing" not in page


def test_confusion_matrix_keeps_classes_with_most_errors(render_report, tmp_path):
    render_report(make_predictions([f"c{index}" for index in range(500)], range(500), [*range(499), 300]))
    rows = [text.split()[0] for text in read_chart_texts(tmp_path / "charts/confusion.svg") if text.startswith("c")]
    assert len(rows) == 40
    assert rows[-2:] == ["c300", "c499"]


def test_thumbnail_preserves_color_and_aspect_ratio():
    uri = encode_thumbnail_uri(np.full((500, 1000, 3), (200, 20, 20), np.uint8))
    pixels = decode_image(base64.b64decode(uri.partition(",")[2]))
    assert pixels.shape == (112, 224, 3)
    assert pixels[50, 50].tolist() == pytest.approx((200, 20, 20), abs=3)
