"""Several labels and severity grades, through every command."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import plantkeras
from plantkeras.cli import main
from plantkeras.datasets.manifest import read_samples
from plantkeras.exporters.formats import FORMATS
from plantkeras.reports.model_card import render_model_card
from plantkeras.runs import Run
from plantkeras.sources import get_sample_trial
from plantkeras.sources.sample_trial import GRADES
from plantkeras.sources.synthetic import DISEASES
from plantkeras.utils.csv_io import read_csv, write_csv
from plantkeras.utils.files import write_json


@pytest.fixture(scope="module")
def test_samples(trial_run):
    return [sample for sample in read_samples(trial_run.split_file) if sample.split == "test"]


def test_run_learns_labels_and_grades(trial_run):
    metrics = trial_run.metrics["test"]
    assert (trial_run.classes, metrics["severity"]["grades"]) == (list(DISEASES), list(GRADES))
    assert metrics["macro_f1"] > 0.8
    assert metrics["severity"]["kappa"] > 0.7
    assert all(text in str(trial_run) for text in ("Exact match", "rust: sensitivity", "Severity: accuracy"))
    assert all(text in trial_run.report_file.read_text() for text in ("Specificity", "Threshold", "Quadratic kappa"))
    assert "&lt;10%" in trial_run.model_card_file.read_text()


def test_terminal_and_report_give_grade_error_rate_of_ok_predictions(trial_run, test_samples, tmp_path, capsys):
    rows = [row for row in read_csv(trial_run.predictions_file) if row["status"] == "ok" and row["severity"]]
    error_count = sum(row["severity"] != row["predicted_severity"] for row in rows)
    assert 0 < error_count < len(rows)
    note = "The status concerns the labels, not the severity grade."
    expected = f"{note} The grade was incorrect in {error_count} of {len(rows)} ok predictions"

    run = Run(shutil.copytree(trial_run, tmp_path / "run"))
    evaluation = plantkeras.evaluate(run, out=tmp_path / "evaluation")
    write_json(run.metrics_file, {"test": evaluation.metrics})
    for text in str(evaluation), evaluation._repr_html_(), render_model_card(run, run.config, evaluation.heads):
        assert expected in text
    for model, text in (run.path, expected), (run.onnx_file, note):
        assert main(["predict", str(model), str(test_samples[0].path)]) == 0
        assert text in capsys.readouterr().err


def test_labels_are_those_above_their_threshold(trial_run, test_samples):
    predictor = plantkeras.load(trial_run.onnx_file)
    lines = [prediction.as_dict() for prediction in predictor.predict([sample.path for sample in test_samples])]
    for line, row in zip(lines, read_csv(trial_run.predictions_file), strict=True):
        assert line["labels"] == [
            name for name in DISEASES if line["probabilities"][name] >= predictor.thresholds[name]
        ]
        assert (line["label"], line["severity"]) == (row["predicted"], row["predicted_severity"])
    assert {len(line["labels"]) for line in lines} >= {0, 1, 2}


@pytest.mark.parametrize("format", FORMATS)
def test_export_returns_every_output(trial_run, test_samples, format):
    path = {"savedmodel": trial_run.saved_model, "litert": trial_run.litert_file, "onnx": trial_run.onnx_file}[format]
    predictor = plantkeras.load(trial_run)
    runtime = FORMATS[format].load(path, predictor.heads)
    for sample in test_samples[:8]:
        expected, actual = (
            predictor.predict_image(sample.path),
            runtime(predictor.preprocessor(sample.path.read_bytes()).inputs),
        )
        assert (actual.labels, actual.severity, actual.status) == (expected.labels, expected.severity, expected.status)
        assert actual.confidence == pytest.approx(expected.confidence, abs=0.01)
        assert actual.severity_probabilities == pytest.approx(expected.severity_probabilities, abs=0.01)


def test_saved_model_names_labels_and_grades(trial_run, test_samples):
    paths = [sample.path for sample in test_samples]
    serve = tf.saved_model.load(str(trial_run.saved_model)).signatures["serving_default"]
    outputs, expected = serve(image_bytes=tf.constant([path.read_bytes() for path in paths])), trial_run.predict(paths)
    for name in "label", "severity":
        actual = [text.decode() for text in outputs[name].numpy()]
        assert np.mean(np.equal(actual, [getattr(prediction, name) for prediction in expected])) > 0.94


def test_evaluate_reproduces_test_metrics_and_names_unscored_grades(trial_run):
    expected = trial_run.metrics["test"]
    assert expected.items() <= plantkeras.evaluate(trial_run).metrics.items()
    evaluation = plantkeras.evaluate(trial_run, "sample:trial", severity_column="severity")
    assert evaluation.metrics["severity"]["confusion"] == expected["severity"]["confusion"]
    assert "Threshold" in evaluation._repr_html_()
    ungraded = plantkeras.evaluate(trial_run, get_sample_trial().table)
    assert (ungraded.metrics["macro_f1"], "severity" in ungraded.metrics) == (
        pytest.approx(expected["macro_f1"]),
        False,
    )
    assert any("--severity-column" in finding for finding in ungraded.report.findings.messages)


def test_each_label_and_the_grade_get_their_own_heat_map(trial_run, test_samples, tmp_path):
    prediction = next(
        each for each in trial_run.predict([sample.path for sample in test_samples]) if len(each.labels) == 2
    )
    results = plantkeras.explain(trial_run, prediction.path, out=tmp_path / "maps").photos
    assert [each.subject for each in results] == [*prediction.labels, "severity"]
    assert len({each.file.read_bytes() for each in results}) == 3
    page = (tmp_path / "maps" / "explanations.html").read_text()
    assert ("The status concerns the labels" in page) == (prediction.status != "unfamiliar")


def test_leaf_without_predicted_symptom_gets_no_heat_map(trial_run, test_samples, tmp_path):
    predictions = plantkeras.predict(trial_run, [sample.path for sample in test_samples])
    healthy = next(each for each in predictions if (each.labels, each.severity) == ([], GRADES[0]))
    results = plantkeras.explain(trial_run, healthy.path, out=tmp_path / "maps")
    assert ([each.file for each in results.photos], results.failed) == ([None], False)
    assert [path.name for path in (tmp_path / "maps").iterdir()] == ["explanations.html"]
    assert results._repr_html_().count("<img") == 1
    assert all("no symptom is predicted" in text for text in (str(results), results._repr_html_()))


def test_compare_tests_grades_apart(trial_run, tmp_path):
    copy = Run(shutil.copytree(trial_run, tmp_path / "copy"))
    rows = [row | {"predicted_severity": GRADES[0]} for row in read_csv(copy.predictions_file)]
    write_csv(copy.predictions_file, list(rows[0]), (row.values() for row in rows))
    comparison = plantkeras.compare([trial_run, copy], out=tmp_path / "out")
    assert ["by more than chance" in table.tests[0] for table in comparison.tables] == [False, True]
    assert float(read_csv(tmp_path / "out" / "comparison.csv")[0]["severity_kappa"]) > 0.7


def test_grades_alone_are_the_label(tiny, tmp_path):
    options = {"severity_column": "severity", "label_column": "none"}
    run = plantkeras.train("sample:trial", "apple", out=tmp_path / "run", **options, **tiny)
    metrics = run.metrics["test"]
    assert (run.classes, metrics["severity"]["confusion"]) == (list(GRADES), metrics["confusion"])
    assert metrics["severity"]["kappa"] > 0.3
    assert plantkeras.load(run).heads.first.format_subset_metrics(metrics)[0] in str(run)
    assert all(each.label == each.severity for each in run.predict(get_sample_trial().images))
    assert (
        plantkeras.evaluate(run, "sample:trial", severity_column="severity").metrics["confusion"]
        == metrics["confusion"]
    )


def test_paper_network_trains_on_labels_and_grades_end_to_end(tmp_path):
    settings = {"image_size": 67, "network.width": 0.125, "epochs": 4, "learning_rate": 0.003, "augment": []}
    run = plantkeras.train("sample:trial", "mbcnn-ckm2", out=tmp_path / "run", severity_column="severity", **settings)
    losses = [float(row["loss"]) for row in read_csv(run.history_file)]
    assert losses[-1] < 0.95 * losses[0]
    (prediction,) = run.predict(next(get_sample_trial().images.iterdir()))
    assert (prediction.labels is not None, prediction.severity in GRADES) == (True, True)
