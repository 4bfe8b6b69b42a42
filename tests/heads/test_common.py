"""The checks that every registered head passes. A new head needs only an entry in `SOURCES` that trains it."""

import functools
import json
import shutil

import keras
import numpy as np
import pytest

import plantkeras
from plantkeras.datasets.manifest import read_samples
from plantkeras.exporters.formats import FORMATS
from plantkeras.exporters.parity import is_numerically_equal
from plantkeras.heads import HEAD_TYPES, restore_heads, restore_run_heads
from plantkeras.heads.logit_head import LogitHead
from plantkeras.models.loading import load_keras_model
from plantkeras.sources import get_sample_trial

LOGIT_HEAD_TYPES = [each for each in HEAD_TYPES if issubclass(each, LogitHead)]
SOURCES = {
    "SingleLabelHead": "labels",
    "MultilabelHead": "everything",
    "GradeLabelHead": "grades",
    "GradeHead": "everything",
    "MaskHead": "everything",
}


@pytest.fixture(scope="module")
def get_run(leaves, tiny, tmp_path_factory):
    """A function from a value of `SOURCES` to a tiny run, which is trained once."""
    arguments = {
        "labels": {"source": leaves},
        "grades": {"source": "sample:trial", "severity_column": "severity", "label_column": "none"},
        "everything": {"source": "sample:trial", "masks": get_sample_trial().masks, "mask_steps": 20},
    }
    directory = tmp_path_factory.mktemp("heads")
    return functools.cache(
        lambda name: plantkeras.train(recipe="apple", out=directory / name, **arguments[name], **tiny)
    )


@pytest.fixture(params=HEAD_TYPES)
def head_type(request):
    return request.param


@pytest.fixture
def run(get_run, head_type):
    return get_run(SOURCES[head_type.__name__])


@pytest.fixture
def predictor(run):
    return plantkeras.load(run)


@pytest.fixture
def head(predictor, head_type):
    (head,) = (each for each in predictor.heads if type(each) is head_type)
    return head


@pytest.fixture
def samples(run):
    return [sample for sample in read_samples(run.split_file) if sample.split == "test"]


@pytest.fixture
def images(predictor, samples):
    return [predictor.preprocessor(sample.path.read_bytes()).inputs for sample in samples]


def test_every_file_restores_the_same_heads(run, predictor, head):
    assert type(head).from_metadata(json.loads(json.dumps(head.metadata | predictor.heads.first.metadata))) == head
    stored = restore_run_heads(run), plantkeras.load(run.litert_file).heads, restore_heads(predictor.heads.metadata)
    assert set(stored) == {predictor.heads}


def test_every_model_file_gives_the_same_outputs(run, predictor, head, images):
    model = load_keras_model(run)
    assert model.get_layer("verdict").heads == predictor.heads

    def predict_with_keras(inputs):
        outputs = model(np.float32([inputs["photo"]]))
        return predictor.heads.decode_outputs({name: np.asarray(value)[0] for name, value in outputs.items()})

    paths = {"litert": run.litert_file, "savedmodel": run.saved_model}
    for runtime in predict_with_keras, *(FORMATS[name].load(path, predictor.heads) for name, path in paths.items()):
        for inputs in images[:3]:
            expected, actual = predictor.predict_inputs(inputs), runtime(inputs)
            assert head.match_predictions(expected, actual)
            assert is_numerically_equal(predictor.heads, expected, actual)


def test_parity_rule_tells_images_apart(predictor, head, images):
    first, *others = map(predictor.predict_inputs, images)
    assert not all(head.match_predictions(first, other) for other in others)


def test_prediction_is_json_with_the_fields_of_the_head(run, predictor, head, images, samples):
    outputs = load_keras_model(run)(np.float32([images[0]["photo"]]))
    fields = head.decode_outputs({name: np.asarray(value)[0] for name, value in outputs.items()})
    expected = {name for name, value in fields.items() if value is not None} - {"mask"}
    assert expected
    assert expected <= set(json.loads(json.dumps(predictor.predict_image(samples[0].path).as_dict())))


def test_evaluate_repeats_the_metrics_and_files_of_the_run(run, head, tmp_path):
    evaluation = plantkeras.evaluate(run, out=tmp_path / "out")
    (results,) = (each for each in evaluation.report.results if each.head == head)
    assert head.is_scored(results.metrics)
    assert not head.is_scored({})
    assert run.metrics["test"].items() <= json.loads(json.dumps(evaluation.metrics, allow_nan=False)).items()
    tables = list((tmp_path / "out").glob("*.csv"))
    assert tables
    assert all(table.read_text() == (run.path / table.name).read_text() for table in tables)


def test_terminal_report_and_model_card_show_its_main_figure(run, head):
    lines = head.format_metrics(run.metrics["test"])
    assert all(line in str(run) for line in lines)
    figure = next(word for word in lines[0].split() if word[0].isdigit())
    assert figure in run.report_file.read_text()
    assert figure in run.model_card_file.read_text()


def test_copy_of_a_run_compares_equal(run, head, tmp_path):
    runs = {"first": run, "second": type(run)(shutil.copytree(run, tmp_path / "copy"))}
    table = head.compare_runs(runs, "test")
    _, first, second = table.build_cells()
    assert first[1:] == second[1:]
    assert not table.warnings
    assert table.title in plantkeras.compare(runs.values())._repr_html_()


def test_its_own_samples_match_unchanged(head, samples):
    assert head.match_samples(samples) == samples


@pytest.mark.parametrize("head_type", LOGIT_HEAD_TYPES)
def test_loss_is_lowest_for_its_own_targets(head, samples):
    targets = head.encode_targets(samples)
    assert targets.shape == (len(samples), head.logit_count)
    assert set(np.unique(targets)) == {0, 1}
    assert set(head.encode_strata(targets)) <= set(range(max(head.stratum_count, head.logit_count + 1)))
    (low, is_correct), (high, is_opposite_correct) = (
        head.compute_loss(targets, sign * (2 * targets - 1)) for sign in (9, -9)
    )
    assert np.max(low) < 0.01 < 1 < np.min(high)
    assert (np.min(is_correct), np.max(is_opposite_correct)) == (1, 0)


@pytest.mark.parametrize("head_type", LOGIT_HEAD_TYPES)
def test_calibration_cancels_the_scale_of_the_logits(run, head, samples):
    verdict, targets = load_keras_model(run).get_layer("verdict"), head.encode_targets(samples * 20)
    logits = np.float32(targets + np.random.default_rng(0).normal(size=targets.shape))

    def compute_calibrated_outputs(scale):
        head.calibrate_outputs(verdict, scale * logits, targets, len(targets))
        return keras.tree.map_structure(np.asarray, head.compute_outputs(verdict, scale * logits))

    first, second = map(compute_calibrated_outputs, (1, 5))
    for name, values in first.items():
        assert np.ptp(values) > 0.3
        assert np.mean(abs(second[name] - values)) < 0.01


@pytest.mark.parametrize("head_type", LOGIT_HEAD_TYPES)
def test_explained_scores_weight_its_logits(predictor, head, images):
    predictions = map(predictor.predict_inputs, images)
    weights = [each for prediction in predictions for each in head.list_explained_scores(prediction).values()]
    assert {each.shape for each in weights} == {(head.logit_count,)}
