import json
import re
import shutil
from datetime import date

import pytest

import plantkeras
from plantkeras.apps.diagnosis.offline_app import MAX_PART_BYTES
from plantkeras.apps.diagnosis.onnx_runtime import load_onnx_runtime
from plantkeras.errors import InputError
from plantkeras.heads import restore_run_heads
from plantkeras.reports.model_card import read_model_card
from plantkeras.runs import Run
from tests.apps.diagnosis.markup import MARKUP


def test_service_worker_lists_every_other_file(web_export):
    files = re.search(r"const FILES = (.*?);", (web_export.path / "service-worker.js").read_text(), re.DOTALL)[1]
    listed_names = {file["url"].partition("?")[0] for file in json.loads(files)}
    assert listed_names == {path.name for path in web_export.path.iterdir()} - {"service-worker.js"}
    assert listed_names >= {"index.html", "manifest.json", "app.json", "onnxruntime.js"}
    assert max(path.stat().st_size for path in web_export.path.iterdir()) <= MAX_PART_BYTES <= 25 * 2**20
    assert (web_export.agreement.rates["labels"], web_export.agreement.rates["statuses"]) == (1, 1)


def test_cached_runtime_needs_no_registry(web_export, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "invalid")
    assert (load_onnx_runtime().script) == (web_export.path / "onnxruntime.js").read_bytes()


def test_invalid_advice_writes_nothing(markup_run, tmp_path):
    with pytest.raises(InputError, match=r"missing\.csv is not a file"):
        plantkeras.export(markup_run, format="web", advice=tmp_path / "missing.csv", out=tmp_path / "app")
    with pytest.raises(InputError, match="only to --format web"):
        plantkeras.export(markup_run, format="onnx", advice=tmp_path / "missing.csv", out=tmp_path / "app")
    assert list(tmp_path.iterdir()) == []


def test_exported_model_card_has_no_markup_or_path_from_the_data(web_export, markup_run, leaves):
    card = next(web_export.path.glob("model_card-*.html")).read_text(encoding="utf-8")
    assert card.rpartition("<template")[0] == markup_run.model_card_file.read_text(encoding="utf-8")
    assert MARKUP not in card
    assert "&lt;b id=" in card
    assert leaves.name in card
    assert str(leaves.parent) not in card
    assert ".jpg" not in card


def test_run_without_model_card_gets_one_without_date(markup_run, tmp_path):
    run = Run.open(shutil.copytree(markup_run.path, tmp_path / "run"))
    run.model_card_file.unlink()
    card = read_model_card(run, restore_run_heads(run))
    assert "Date not recorded" in card
    assert str(date.today().year) not in card
    assert "contains no pretrained weights" in card
