import resource
import signal

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plantkeras.errors import InputError, TrainingError
from plantkeras.recipes import Recipe
from plantkeras.runs import Run
from plantkeras.training.end_to_end import checkpoints, loop
from plantkeras.training.end_to_end.epochs import select_epoch
from tests.training.end_to_end.toy_model import compute_reference_metrics, fit_toy_model

SETTINGS = {"stochastic": True, "schedule": "cosine", "warmup_epochs": 1, "tensorboard": True}


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return fit_toy_model(tmp_path_factory.mktemp("uninterrupted"), **SETTINGS)


def run_at_step(patch, number, action):
    schedule = loop.compute_learning_rate

    def compute_rate(recipe, step, per_epoch):
        if step == number:
            action()
        return schedule(recipe, step, per_epoch)

    patch.setattr(loop, "compute_learning_rate", compute_rate)


def interrupt_training(run_directory, step, signal_number=signal.SIGINT, **settings):
    """There are six steps to an epoch."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        run_at_step(patch, step, lambda: signal.raise_signal(signal_number))
        fit_toy_model(run_directory, **settings)


def test_early_stopping_keeps_best_epoch(tmp_path):
    fitted = fit_toy_model(tmp_path, epochs=40, patience=2, learning_rate=0.3)
    best = fitted.state.history[-3]
    assert len(fitted.state.history) == fitted.state.best_epoch + 2 < 40
    assert best["val_accuracy"] == max(fitted.get_column("val_accuracy"))
    assert compute_reference_metrics(fitted.model) == pytest.approx((best["val_loss"], best["val_accuracy"]), rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "last_accuracy", "validation_count", "expected"),
    [
        pytest.param({}, 0.99, 100, 3, id="lead within chance"),
        pytest.param({}, 0.97, 100, 2, id="significant lead"),
        pytest.param({}, 0.99, 1000, 2, id="more validation images"),
        pytest.param({"schedule": "constant"}, 0.99, 100, 2, id="no annealing"),
        pytest.param({"epochs": 4}, 0.99, 100, 2, id="stopped early"),
    ],
)
def test_select_epoch_prefers_end_of_cosine_schedule(settings, last_accuracy, validation_count, expected):
    accuracies = enumerate([0.5, 1.0, last_accuracy], 1)
    history = [{"epoch": epoch, "val_accuracy": accuracy, "val_loss": 1} for epoch, accuracy in accuracies]
    recipe = Recipe(model="toy", **{"epochs": 3, "schedule": "cosine"} | settings)
    assert select_epoch(history, recipe, validation_count) == expected


def test_cosine_schedule_keeps_weights_of_last_epoch(tmp_path):
    settings = {"epochs": 8, "schedule": "cosine", "learning_rate": 0.3}
    interrupt_training(tmp_path, 8, **settings)
    fitted = fit_toy_model(tmp_path, **settings)
    last = fitted.state.history[-1]
    assert fitted.state.best_epoch < last["epoch"]
    assert compute_reference_metrics(fitted.model) == pytest.approx((last["val_loss"], last["val_accuracy"]), rel=1e-5)


def test_interrupted_training_resumes_to_identical_result(tmp_path, uninterrupted, capsys):
    interrupt_training(tmp_path, 5, signal.SIGINT, **SETTINGS)
    interrupt_training(tmp_path, 8, signal.SIGTERM, **SETTINGS)
    resumed = fit_toy_model(tmp_path, **SETTINGS)
    output = capsys.readouterr().err
    assert "Resuming after 6 steps" in output and "Resuming after 9 steps" in output
    assert resumed.state.history == uninterrupted.state.history
    np.testing.assert_array_equal(resumed.weights, uninterrupted.weights)
    assert resumed.state.earlier_seconds > 0 == uninterrupted.state.earlier_seconds

    events = EventAccumulator(str(Run(tmp_path).logs)).Reload()
    assert [event.step for event in events.Tensors("val_loss")] == [1, 2, 3]


def test_training_resumes_with_other_batch_size_and_precision(tmp_path, capsys):
    interrupt_training(tmp_path, 8, precision="mixed_float16")
    assert fit_toy_model(tmp_path, batch_size=12).get_column("epoch") == [1, 2, 3]
    assert "Resuming after 6 steps" in capsys.readouterr().err


def test_corrupt_checkpoint_restarts_training(tmp_path, uninterrupted, capsys):
    interrupt_training(tmp_path, 8, **SETTINGS)
    file = Run(tmp_path).checkpoint_file
    file.write_bytes(file.read_bytes().replace(b"(6, 8)", b"(5, 8)", 1))
    np.testing.assert_array_equal(fit_toy_model(tmp_path, **SETTINGS).weights, uninterrupted.weights)
    assert "checkpoint is corrupt" in capsys.readouterr().err


def test_divergence_keeps_finite_checkpoint(tmp_path):
    with pytest.raises(TrainingError, match=r"epoch 1.*checkpoint is kept.*learning_rate=0\.1\b"):
        fit_toy_model(tmp_path, optimizer="sgd", learning_rate=1.0, weight_decay=1e9)
    with np.load(Run(tmp_path).checkpoint_file) as file:
        assert all(np.isfinite(file[key]).all() for key in file if key != "position")


def test_full_disk_keeps_previous_checkpoint(tmp_path, uninterrupted, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="too large"):
        patch.setattr(checkpoints.CheckpointManager, "is_due", True)
        run_at_step(patch, 3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1])))
        try:
            fit_toy_model(tmp_path, **SETTINGS)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    run = Run(tmp_path)
    assert list(run.unfinished.iterdir()) == [run.checkpoint_file]
    resumed = fit_toy_model(tmp_path, **SETTINGS)
    assert resumed.state.earlier_seconds > 0
    np.testing.assert_array_equal(resumed.weights, uninterrupted.weights)


def test_batch_size_of_one_is_rejected(tmp_path):
    with pytest.raises(InputError, match="batch_size=2"):
        fit_toy_model(tmp_path, batch_size=1)
