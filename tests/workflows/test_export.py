import shutil
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import plantkeras
from plantkeras.cli import main
from plantkeras.errors import InputError
from plantkeras.exporters import run_parity
from plantkeras.exporters.formats import FORMATS
from plantkeras.exporters.parity import ParityResult
from plantkeras.exporters.runtimes import load_litert
from plantkeras.models.loading import load_keras_model
from plantkeras.predictions import STATUSES, Prediction
from plantkeras.runs import Run
from tests.synthetic_predictions import make_heads

CONSTANT_PREDICTION = Prediction(label="healthy", status="ok")


@pytest.fixture(scope="module")
def two_input_run(tmp_path_factory, leaves):
    directory = tmp_path_factory.mktemp("two-inputs")
    shutil.copytree(leaves, directory / "images")
    settings = {"image_size": 67, "network.width": 1 / 16, "network.units": 64, "litert": "float32"}
    settings |= {"views": ["colour", "segmented"], "frozen": True}
    with mock.patch(
        "plantkeras.heads.calibration.held_out.select_ood_threshold", return_value=1e12
    ):  # Every image is familiar.
        return plantkeras.train(directory / "images", "m-alexnet-v1", out=directory / "run", **settings)


@pytest.mark.parametrize("format", FORMATS)
def test_int8_export_of_fast_recipe_fits_size_limit(fast_run, leaves, tmp_path, format):
    max_bytes = 5.2e6 if format == "savedmodel" else 4.5e6  # The linear head stays in float32.
    result = plantkeras.export(fast_run, format=format, int8=True, out=tmp_path / "new" / "model")
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert 3e6 < result.size == sum(file.stat().st_size for file in files) <= max_bytes
    assert (result.agreement.rates["labels"], result.agreement.rates["statuses"]) == (1, 1)
    predictor = plantkeras.load(fast_run)
    inputs = predictor.preprocessor(next(leaves.glob("rust/*")).read_bytes()).inputs
    expected, actual = predictor.predict_inputs(inputs), FORMATS[format].load(result.path, predictor.heads)(inputs)
    assert actual.probabilities == pytest.approx(expected.probabilities, rel=0.05)
    assert actual.ood_score == pytest.approx(expected.ood_score, rel=0.05)
    assert "segmented" not in str(result)


def test_web_export_rejects_segmented_view(two_input_run, tmp_path):
    with pytest.raises(InputError, match="segmented view, which a browser cannot compute"):
        plantkeras.export(two_input_run, format="web", out=tmp_path / "app")


@pytest.mark.parametrize("format", FORMATS)
def test_two_input_export_matches_keras_model(two_input_run, leaves, tmp_path, format):
    """The reference is model.keras, since a `litert` export is a copy of the file that `agreement` refers to."""
    result = plantkeras.export(two_input_run, format=format, out=tmp_path / "model")
    assert (result.agreement.rates["labels"], result.agreement.rates["statuses"]) == (1, 1)
    assert "segmented input" in str(result)

    predictor, model = plantkeras.load(two_input_run), load_keras_model(two_input_run)
    images = [predictor.preprocessor(path.read_bytes()).inputs for path in sorted(leaves.glob("*/*-0.jpg"))]
    batches = [np.float32([inputs[name] for inputs in images]) for name in ("photo", "segmented")]
    expected = np.asarray(model(batches)["probabilities"])
    runtime = FORMATS[format].load(result.path, predictor.heads)
    actual = [list(runtime(inputs).probabilities.values()) for inputs in images]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert abs(np.asarray(model(batches[::-1])["probabilities"]) - expected).max() > 0.01  # Swapped inputs would fail.


def test_every_model_file_abstains_on_black_segmented_input(two_input_run, leaves):
    predictor, model = plantkeras.load(two_input_run), load_keras_model(two_input_run)
    inputs = predictor.preprocessor((leaves / "rust" / "rust-0.jpg").read_bytes()).inputs
    black = inputs | {"segmented": np.zeros_like(inputs["segmented"])}
    paths = {
        "onnx": two_input_run.onnx_file,
        "litert": two_input_run.litert_file,
        "savedmodel": two_input_run.saved_model,
    }
    for format, path in paths.items():
        runtime = FORMATS[format].load(path, predictor.heads)
        assert (runtime(inputs).status != "unfamiliar", runtime(black).status) == (True, "unfamiliar")
    statuses = model([np.float32([each[name] for each in (inputs, black)]) for name in inputs])["status"].numpy()
    assert (statuses == STATUSES.index("unfamiliar")).tolist() == [False, True]


@pytest.mark.parametrize(("format", "name"), [("litert", "model.tflite"), ("saved_model", "saved_model")])
def test_train_ships_no_file_that_disagrees(format, name, leaves, tiny, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(run_parity, f"load_{format}", lambda path, heads: lambda inputs: CONSTANT_PREDICTION)
    run = plantkeras.train(leaves, "apple", out=tmp_path / "run", **tiny)
    assert [each.name for each in (run.litert_file, run.saved_model) if not each.exists()] == [name]
    assert f"the run has no {name}. It agreed with model.onnx on" in capfd.readouterr().err
    assert plantkeras.predict(run.path, next(leaves.glob("rust/*")))[0].label in run.classes
    if format == "litert":
        assert plantkeras.export(run, format="litert", out=tmp_path / "model.tflite").agreement.rates["labels"] == 1


def test_export_command_writes_file_that_predict_loads(fast_run, leaves, tmp_path, capsys):
    assert main(["export", str(fast_run.path), "--format", "litert", "--int8", "--out", str(tmp_path)]) == 0
    assert "100% of labels" in capsys.readouterr().out
    image_path = next(leaves.glob("rust/*"))
    assert plantkeras.predict(tmp_path / "model.tflite", image_path)[0].label == "rust"


def test_output_with_trailing_slash_is_a_directory(fast_run, tmp_path):
    result = plantkeras.export(fast_run, format="litert", out=f"{tmp_path}/exports/")
    assert result.path == tmp_path / "exports" / "model.tflite"


def test_export_result_html_escapes_path(two_input_run, tmp_path):
    page = plantkeras.export(two_input_run, format="litert", out=tmp_path / "<b>.tflite")._repr_html_()
    assert "&lt;b&gt;.tflite" in page
    assert "<b>" not in page


def test_failed_parity_check_writes_nothing(two_input_run, tmp_path, monkeypatch):
    broken = FORMATS["litert"]._replace(load=lambda path, heads: lambda inputs: CONSTANT_PREDICTION)
    monkeypatch.setitem(FORMATS, "litert", broken)
    with pytest.raises(InputError, match=r"nothing was written.*without --int8"):
        plantkeras.export(two_input_run, format="litert", int8=True, out=tmp_path / "model.tflite")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("count", "label_mismatches", "status_mismatches", "expected"),
    [
        (45, 0, 0, "accepted"),
        (45, 1, 0, "inconclusive"),
        (45, 2, 3, "inconclusive"),
        (45, 3, 0, "rejected"),
        (45, 0, 4, "rejected"),
        (6, 2, 0, "rejected"),
        (1000, 4, 12, "accepted"),
        (1000, 5, 0, "inconclusive"),
        (1000, 15, 28, "inconclusive"),
        (1000, 16, 0, "rejected"),
        (1000, 0, 29, "rejected"),
    ],
)
def test_agreement_is_decided_by_a_binomial_test(count, label_mismatches, status_mismatches, expected):
    labels = ["rust"] * label_mismatches + ["healthy"] * (count - label_mismatches)
    statuses = ["uncertain"] * status_mismatches + ["ok"] * (count - status_mismatches)
    actual = [Prediction(label=label, status=status) for label, status in zip(labels, statuses, strict=True)]
    agreement = ParityResult.from_predictions(make_heads(["healthy", "rust"]), [CONSTANT_PREDICTION] * count, actual)
    assert (agreement.passed, agreement.is_inconclusive) == (expected != "rejected", expected == "inconclusive")


def test_export_with_one_mismatch_is_written_with_a_warning(fast_run, tmp_path, monkeypatch, capfd):
    def load_with_one_mismatch(path, heads):
        runtime, seen_inputs = load_litert(path, heads), []

        def predict_label(inputs):
            seen_inputs.append(inputs)
            prediction = runtime(inputs)
            return replace(prediction, label="other") if inputs is seen_inputs[0] else prediction

        return predict_label

    monkeypatch.setitem(FORMATS, "litert", FORMATS["litert"]._replace(load=load_with_one_mismatch))
    result = plantkeras.export(fast_run, format="litert", out=tmp_path / "model.tflite")
    assert result.agreement.rates["labels"] == pytest.approx(1 - 1 / result.agreement.count)
    assert result.path.read_bytes() == fast_run.litert_file.read_bytes()
    assert f"{result.agreement.count} images cannot establish the required 99%" in capfd.readouterr().err


@pytest.mark.parametrize("format", FORMATS)
def test_export_rejects_existing_output(two_input_run, tmp_path, format):
    for name in ("model.tflite", "model.onnx"):
        (tmp_path / name).write_text("existing")
    for out in (tmp_path, tmp_path / "model.onnx"):
        with pytest.raises(InputError, match="already exists"):
            plantkeras.export(two_input_run, format=format, out=out)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["existing", "existing"]


def test_export_errors_name_invalid_input(two_input_run, tmp_path):
    with pytest.raises(InputError, match='Did you mean "onnx"'):
        plantkeras.export(two_input_run, format="onx", out=tmp_path / "model")
    with pytest.raises(InputError, match="not a run"):
        plantkeras.export(tmp_path, format="onnx", out=tmp_path / "model")

    run_copy = Run(shutil.copytree(two_input_run.path, tmp_path / "copy"))
    run_copy.keras_file.unlink()
    with pytest.raises(InputError, match=r"model\.keras, which is missing"):
        plantkeras.export(run_copy, format="savedmodel", out=tmp_path / "model")
    run_copy.split_file.write_text(run_copy.split_file.read_text().replace(".jpg", ".moved.jpg"))
    with pytest.raises(InputError, match="most have moved"):
        plantkeras.export(run_copy, format="litert", out=tmp_path / "model")
    assert list(tmp_path.iterdir()) == [run_copy.path]


def test_export_function_is_not_shadowed_by_exporters_package():
    script = "import plantkeras.conversion.quantization, plantkeras; assert callable(plantkeras.export)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_litert_export_needs_no_tensorflow(two_input_run, tmp_path):
    script = (
        "import sys, plantkeras; sys.modules.update(tensorflow=None, keras=None); "
        "plantkeras.export(sys.argv[1], format='litert', out=sys.argv[2])"
    )
    subprocess.run([sys.executable, "-c", script, two_input_run.path, tmp_path], check=True)
    assert (tmp_path / "model.tflite").is_file()
