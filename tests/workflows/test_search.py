import csv
import json

import pytest

import plantkeras
from plantkeras.cli import main
from plantkeras.inference.scoring import Scorer
from plantkeras.training.embeddings.extractor import CPUExtractor
from plantkeras.workflows import search as workflow
from tests.processes import FROZEN, SCRATCH, format_flags, snapshot_directory

TINY = FROZEN | {"litert": "float32"}


def test_resumed_search_computes_embeddings_and_test_metrics_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    out, started, computed, tested = tmp_path / "search", [], [], []
    validate, extract = workflow._train_and_validate, CPUExtractor.__call__
    score = Scorer.score_heads

    def interrupt_second_trial(run, recipe, dataset):
        started.append(recipe.penalty)
        if len(started) == 2:
            raise KeyboardInterrupt
        return validate(run, recipe, dataset)

    def record_embeddings(extractor, images):
        for embedding in extract(extractor, images):
            computed.append(embedding)
            yield embedding

    monkeypatch.setattr(workflow, "_train_and_validate", interrupt_second_trial)
    monkeypatch.setattr(CPUExtractor, "__call__", record_embeddings)
    monkeypatch.setattr(Scorer, "score_heads", lambda *args: tested.append(args[1]) or score(*args))
    command = ["search", "sample", *format_flags(TINY), "--grid", "penalty=1e6,0.01", "--out", str(out)]
    assert main(command) == 130
    assert main(command) == 0
    assert started == [1e6, 0.01, 0.01]
    assert len(computed) == 128
    assert len(tested) == 1
    assert capsys.readouterr().out.count("Accuracy") == 1
    assert {path.name for path in out.iterdir()} == {"best", "search.json", "trials.csv"}

    state = json.loads((out / "search.json").read_text())
    assert (state["recipe"]["name"], len(state["split"]["samples"])) == ("apple", 160)

    before = snapshot_directory(out / "best")
    result = plantkeras.search("sample", grid={"penalty": [1e6, 0.01]}, out=out, **TINY)
    assert snapshot_directory(out / "best") == before
    assert [trial.number for trial in result.trials] == [2, 1]
    assert result.best.recipe.penalty == 0.01
    assert result.best.metrics["val"]["accuracy"] == pytest.approx(result.trials[0].val_accuracy)
    with pytest.raises(plantkeras.InputError, match="another grid"):
        plantkeras.search("sample", grid={"penalty": [2, 1]}, out=out, **TINY)


@pytest.mark.slow
def test_search_continues_after_diverged_trial(tmp_path):
    settings = SCRATCH | {"optimizer": "sgd", "epochs": 1}
    result = plantkeras.search("sample", grid={"weight_decay": [1e9, 0]}, out=tmp_path, **settings)
    assert result.best.recipe.weight_decay == 0
    with (tmp_path / "trials.csv").open(encoding="utf-8-sig") as file:
        best_row, failed_row = csv.DictReader(file)
    assert not best_row["failure"]
    assert "diverged" in failed_row["failure"]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "from 1 to 1,000"),
        ({"penalty": range(50), "seed": range(50)}, "from 1 to 1,000"),
        ({"penalti": [1]}, 'Did you mean "penalty"'),
        ({"test_share": [0.1, 0.2]}, "share one split"),
        ({"learning_rate": [0.1, 0.01]}, "no effect"),
    ],
)
def test_search_rejects_invalid_grid_before_writing(tmp_path, grid, message):
    with pytest.raises(plantkeras.InputError, match=message):
        plantkeras.search("sample", grid=grid, out=tmp_path / "search", **TINY)
    assert not (tmp_path / "search").exists()


def test_search_preserves_unrelated_search_json(tmp_path):
    (tmp_path / "search.json").write_text("{}")
    before = snapshot_directory(tmp_path)
    with pytest.raises(plantkeras.InputError, match="not an empty directory"):
        plantkeras.search("sample", grid={"penalty": [1]}, out=tmp_path, **TINY)
    assert snapshot_directory(tmp_path) == before
