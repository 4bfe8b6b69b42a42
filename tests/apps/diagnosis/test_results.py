"""For each task and status, the page and its CSV say what `predict --json` prints."""

import hashlib
import json
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.phone_browser import diagnose_image, host_directory, read_history
from plantkeras.cli import main
from plantkeras.predictions import format_confidence
from tests.apps.diagnosis.lookup_model import MODELS
from tests.apps.diagnosis.page_text import list_texts, read_csv_rows
from tests.apps.server.running_server import serve_in_thread


def format_name(prediction, task):
    if task == "masks":
        return f"{prediction['percent_diseased']:.1f}% diseased"
    if task == "grades":
        return f"Severity {prediction['severity']}"
    return "No disease found" if prediction.get("labels") == [] else prediction["label"].replace("_", " ")


def check_card(page, prediction, task):
    status, name, text = prediction["status"], format_name(prediction, task), page.inner_text("#result")
    confidence = format_confidence(prediction["confidence"])
    summaries = {
        "ok": [name, f"Confident: {confidence}" if confidence else "Measured"],
        "uncertain": ["No clear answer", "Uncertain", f"Best guess: {name} ({confidence} likely)"],
        "unfamiliar": ["Not recognized", "Unfamiliar"],
    }
    assert list_texts(page, "#result h2, #result .badge, #result .best-guess") == summaries[status], text
    assert list_texts(page, "#history-list strong")[0] == page.inner_text("#result h2")
    assert ("What to do next" in text) == (status != "ok")
    assert prediction.get("reason", "") in text.lower()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if status == "unfamiliar":
        assert not re.search(r"%|miner|phoma|rust|Severity", text)
        return

    measurements = []
    if "severity" in prediction and task != "grades":
        probability = format_confidence(prediction["severity_probabilities"][prediction["severity"]])
        measurements.append(f"Severity: {prediction['severity']} ({probability} likely)")
    if "percent_diseased" in prediction and task != "masks":
        measurements.append(f"Diseased area: {prediction['percent_diseased']:.1f}%")
    assert list_texts(page, ".severity, .percent-diseased") == measurements
    assert ("is about the diagnosis only, not the severity" in text) == (bool(measurements) and status == "ok")
    if status == "uncertain":
        check_candidates(page, prediction, task)


def check_candidates(page, prediction, task):
    lines, labels = {}, prediction.get("labels")
    for label, probability in prediction["probabilities"].items():
        name = f"Severity {label}" if task == "grades" else label.replace("_", " ")
        decision = "" if labels is None else "(found) " if label in labels else "(not found) "
        lines[label] = f"{name} {decision}{format_confidence(probability)}"
    predicted = [lines[label] for label in ([prediction["label"]] if labels is None else labels)]
    actual = list_texts(page, ".candidate")
    assert actual[: len(predicted)] == predicted
    assert set(predicted) < set(actual) <= set(lines.values())
    assert ("It may be one of these" in page.inner_text("#result")) == (labels is None)


def check_csv_row(row, prediction, task):
    answer = {} if prediction["status"] == "unfamiliar" else prediction
    assert (row["path"], row["status"]) == (prediction["path"], prediction["status"])
    assert row["name"] == (format_name(prediction, task) if answer.get("label") else "")
    for column in "label", "severity":
        assert row.get(column, "") == (answer.get(column) or "")
    for column in "confidence", "percent_diseased":
        assert (float(row[column]) if row.get(column) else None) == answer.get(column)


@pytest.fixture
def check_task(fast_run, tmp_path_factory, capsys):
    """A function that compares `page` with `predict --json`, on every image of the model of `task`."""

    @contextmanager
    def host_model(backend, task, path):
        if backend == "device":
            with host_directory(MODELS[task].write_app(path.with_name("app"), fast_run)) as url:
                yield url, fast_run.path.name
        else:
            with serve_in_thread(path) as client:
                yield str(client.base_url), path.name

    def compare_with_predict(page, backend, task):
        directory = tmp_path_factory.mktemp("task")
        path, images = MODELS[task].write(directory / "leaves.onnx"), MODELS[task].write_images(directory)
        capsys.readouterr()
        assert main(["predict", str(path), *map(str, images), "--json"]) == 0
        predictions = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        predictions = [each | {"path": Path(each["path"]).name} for each in predictions]
        model_id = hashlib.sha256(path.read_bytes()).hexdigest()[:8]
        with host_model(backend, task, path) as (url, model_name):
            page.goto(url)
            for image, prediction in zip(images, predictions, strict=True):
                diagnose_image(page, image)
                check_card(page, prediction, task)
                for selector in "#result", "#history-list li":
                    assert f"Model: {model_name} ({model_id})" in page.inner_text(selector)
            assert [each.as_dict() for each in read_history(page)] == predictions
            for row, prediction in zip(read_csv_rows(page), predictions, strict=True):
                check_csv_row(row, prediction, task)
                assert (row["model"], row["model_id"]) == (model_name, model_id)

    return compare_with_predict


@pytest.mark.parametrize("backend", ["server", "device"])
@pytest.mark.parametrize("task", MODELS)
def test_page_matches_predict_in_chromium(page, check_task, backend, task):
    check_task(page, backend, task)


@pytest.mark.parametrize("backend", ["server", "device"])
def test_page_matches_predict_in_firefox(firefox_page, check_task, backend):
    for task in MODELS:
        check_task(firefox_page, backend, task)
