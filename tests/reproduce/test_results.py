import subprocess
import sys
from pathlib import Path

import pytest

from plantkeras.datasets.manifest import write_samples
from plantkeras.heads.labels.metrics import compute_metrics
from plantkeras.utils.csv_io import write_csv
from plantkeras.utils.files import write_json
from reproduce.results import get_run, write_results
from reproduce.studies import Claim, Experiment, Study
from tests.synthetic_predictions import make_predictions


def make_out_of_fold(error_count):
    indices = range(100)
    labels, predicted = [index % 2 for index in indices], [(index + (index < error_count)) % 2 for index in indices]
    return make_predictions(["a", "b"], labels, predicted, split=["test"] * 100, sha256=list(map(str, indices)))


def write_run(directory, experiment, fold, seed, error_count):
    run = get_run(directory, experiment, fold, seed)
    predictions = make_out_of_fold(error_count).select([index // 50 == fold for index in range(100)])
    run.path.mkdir(parents=True)
    write_samples(run.split_file, predictions.samples)
    predictions.write_predictions(run.predictions_file)
    write_csv(run.history_file, ["epoch", "val_accuracy"], [[1, 0.5], [2, 0.9]])
    write_json(run.costs_file, {"parameters": 1234, "training_seconds": 56})
    write_json(run.metrics_file, {"test": compute_metrics(predictions)})


def test_write_results_reports_metrics_effects_and_commands(tmp_path):
    directory, names = tmp_path / "study", ("good", "bad", "failed")
    good, bad, failed = experiments = [Experiment(name, "alexnet", {"balance": False}, 0.9901) for name in names]
    for experiment, seed, error_count in (good, 0, 1), (bad, 0, 28), (bad, 1, 32):
        for fold in 0, 1:
            write_run(directory, experiment, fold, seed, error_count)
    write_run(directory, good, 0, 1, 50)  # This seed lacks its second fold.
    write_run(directory, failed, 0, 0, 0)
    claims = [Claim("good", "bad"), Claim("bad", "good"), Claim("good", "failed")]
    study = Study("Synthetic", "APPLE", "accuracy", experiments, claims, compares_time=True)
    path = write_results(study, make_out_of_fold(0).samples, directory, 2, on_jax=False)
    rows = [line.strip("| ").split(" | ") for line in path.read_text(encoding="utf-8").splitlines()]
    metrics, commands = {row[0]: row[1:] for row in reversed(rows)}, {row[0]: row[1:] for row in rows}

    assert metrics["good beats bad"][::2] == ["+29.0", "**holds**"]
    assert metrics["bad beats good"][::2] == ["-29.0", "**fails**"]
    assert metrics["good beats failed"][-1] == "not tested"
    assert metrics["good"][1] == "99.00%"
    assert metrics["bad"][:2] + metrics["bad"][3:] == ["99.01%", "70.00%", "2", "1,234", "56 s"]
    assert metrics["failed"] == ["99.01%", "did not finish"]
    assert commands["bad"] == ["`plantkeras train FOLD.csv --recipe alexnet --set balance=false`"]
    assert b"published" in (tmp_path / "study.svg").read_bytes()


SCRIPT = """
from reproduce import studies
settings = {"image_size": 67, "network.width": 1 / 16, "epochs": 1}
pretraining = studies.Experiment(studies.PRETRAINING_NAME, "alexnet", settings)
rows = [pretraining._replace(name="a"), pretraining._replace(name="b", is_pretrained=True)]
studies.STUDIES["tiny"] = lambda scale: studies.Study("Tiny", "APPLE", "accuracy", rows, [], pretraining=pretraining)
from reproduce.__main__ import main
raise SystemExit(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_repeated_command_reuses_finished_runs(backend, leaves, tmp_path):
    command = [sys.executable, "-c", SCRIPT, "tiny", "--apple", "sample"]
    command += ["--pretraining", leaves]
    command += ["--folds", "2", "--backend", backend, "--out", tmp_path]

    def run_command():
        page = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True).stdout
        return page, [path.stat().st_mtime_ns for path in sorted(tmp_path.rglob("metrics.json"))]

    page, modification_times = run_command()
    assert b"160 images in 2 folds" in page
    assert len(modification_times) == 5
    assert run_command() == (page, modification_times)
