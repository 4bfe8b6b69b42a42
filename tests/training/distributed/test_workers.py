"""Two workers, as real processes on loopback."""

import json
import signal

import numpy as np
import pytest

import plantkeras
from plantkeras.runs import Run
from tests.processes import FROZEN, SCRATCH, find_free_ports, format_flags, read_run_results

TINY = {"image_size": 67, "network.width": 1 / 16, "network.units": 256, "epochs": 2}
TWO_INPUTS = {"recipe": "m-alexnet-v2", **TINY}
WORKER_LOST_MESSAGE = "error: lost contact with another worker"
SHORT_HEARTBEAT_SETUP = "import plantkeras.training.distributed.strategy as s; s.HEARTBEAT_TIMEOUT_SECONDS //= 3"


@pytest.fixture
def start_worker(start_command, tmp_path):
    """Starts one of two workers. They share no directory, as if they were on two machines."""
    addresses = [f"127.0.0.1:{port}" for port in find_free_ports(2)]

    def start_rank(rank, settings, *more, setup=SHORT_HEARTBEAT_SETUP):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": rank}}
        arguments = ["train", "sample", *format_flags(settings), "--out", tmp_path / f"run{rank}", *more]
        cache = str(tmp_path / f"cache{rank}")
        return start_command(
            *arguments,
            setup=setup,
            TF_CONFIG=json.dumps(config),
            PLANTKERAS_CACHE=cache,
            PLANTKERAS_TRUSTED_NETWORK="1",
        )

    return start_rank


def run_both_workers(start_worker, settings, *more):
    chief, other = (start_worker(rank, settings, *more, setup="") for rank in (0, 1))
    other.assert_exit(0)
    chief.assert_exit(0)
    return chief, other


def assert_one_valid_run(tmp_path):
    import tensorflow as tf

    run = Run.open(tmp_path / "run0")
    assert not (tmp_path / "run1").exists()
    assert not run.unfinished.exists()
    assert plantkeras.evaluate(run).metrics["accuracy"] == run.metrics["test"]["accuracy"]
    assert run.metrics["test"]["count"] == 32
    serve = tf.saved_model.load(str(run.saved_model)).signatures["pixels"]
    blank = {
        name: tf.zeros((1, *spec.shape[1:]), tf.uint8) for name, spec in serve.structured_input_signature[1].items()
    }
    assert np.sum(serve(**blank)["probabilities"]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("value", ["", "0"])
def test_worker_does_not_start_on_untrusted_network(start_command, tmp_path, value):
    config = {"cluster": {"worker": [f"127.0.0.1:{port}" for port in find_free_ports(2)]}}
    config["task"] = {"type": "worker", "index": 0}
    arguments = ["train", "sample", "--out", tmp_path / "run"]
    process = start_command(*arguments, TF_CONFIG=json.dumps(config), PLANTKERAS_TRUSTED_NETWORK=value)
    process.assert_exit(2, "PLANTKERAS_TRUSTED_NETWORK=1")
    assert "Waiting" not in process.output
    assert not (tmp_path / "run").exists()


def test_two_workers_write_one_run_of_two_input_model(start_worker, tmp_path):
    chief, other = run_both_workers(start_worker, TWO_INPUTS)
    assert "worker 2 of 2; MultiWorkerMirroredStrategy with 2 replicas" in other.output
    epochs = [[line for line in each.output.splitlines() if line.startswith("Epoch")] for each in (chief, other)]
    assert len(epochs[0]) == 2
    assert epochs[0] == epochs[1]
    assert_one_valid_run(tmp_path)


@pytest.mark.slow
def test_chief_outlives_heartbeat_of_finished_worker(start_worker, tmp_path):
    slow_export = (
        "import time, plantkeras.training.run_files as artifacts; write = artifacts.write_saved_model; "
        "artifacts.write_saved_model = lambda *arguments: (time.sleep(30), write(*arguments))"
    )
    settings = {"recipe": "mbcnn-ckm2", **TINY, "test_share": 0.2}
    other = start_worker(1, settings)
    other.wait_for_output("Waiting for all 2 workers")
    chief = start_worker(0, settings, setup=f"{SHORT_HEARTBEAT_SETUP}\n{slow_export}")
    other.assert_exit(0)
    assert chief.poll() is None
    chief.assert_exit(0)
    assert_one_valid_run(tmp_path)


@pytest.mark.slow
def test_two_workers_fit_same_linear_probe_as_one(start_worker, tmp_path):
    run_both_workers(start_worker, FROZEN)
    assert_one_valid_run(tmp_path)
    alone = plantkeras.train("sample", out=tmp_path / "alone", **FROZEN)
    losses = [
        np.genfromtxt(run.history_file, delimiter=",", names=True)["loss"] for run in (alone, Run(tmp_path / "run0"))
    ]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert Run(tmp_path / "run0").metrics["test"]["accuracy"] == alone.metrics["test"]["accuracy"]
    run_both_workers(start_worker, FROZEN, "--resume")


@pytest.mark.slow
def test_run_resumes_after_worker_is_killed_stopped_or_terminated(start_worker, tmp_path):
    settings = SCRATCH | {"epochs": 30}
    signals = [(0, signal.SIGKILL), (1, signal.SIGKILL), (0, signal.SIGSTOP), (1, signal.SIGSTOP)]
    for rank, signal_number in [*signals, (1, signal.SIGTERM)]:
        workers = [start_worker(each, settings, "--resume") for each in (0, 1)]
        signaled_worker, other_worker = workers[rank], workers[1 - rank]
        signaled_worker.wait_for_output("Epoch ")
        signaled_worker.send_signal(signal_number)
        if signal_number == signal.SIGTERM:
            signaled_worker.assert_exit(130, "To resume: plantkeras train")
            other_worker.assert_exit(130, "To resume: plantkeras train")
        else:
            other_worker.assert_exit(1, WORKER_LOST_MESSAGE)
        signaled_worker.kill()
        signaled_worker.wait()
    _, other = run_both_workers(start_worker, settings, "--resume")
    assert "Resuming after" in other.output

    resumed = (tmp_path / "run0").rename(tmp_path / "resumed")
    run_both_workers(start_worker, settings)
    assert read_run_results(resumed) == read_run_results(tmp_path / "run0")


@pytest.mark.slow
def test_workers_reject_different_data(start_worker):
    for each in [start_worker(0, SCRATCH), start_worker(1, SCRATCH, "--drop", "rust")]:
        each.assert_exit(2, "the workers have different recipes or images")


@pytest.mark.slow
def test_input_error_on_chief_ends_other_worker(start_worker, tmp_path):
    (tmp_path / "run0").write_text("mine")
    chief, other = start_worker(0, SCRATCH), start_worker(1, SCRATCH)
    chief.assert_exit(2, "already exists")
    other.assert_exit(1, WORKER_LOST_MESSAGE)


@pytest.mark.slow
def test_rendezvous_can_be_interrupted(start_worker):
    chief = start_worker(0, SCRATCH)
    chief.wait_for_output("Waiting for all 2 workers")
    chief.terminate()
    chief.assert_exit(130, "Stopped.")
