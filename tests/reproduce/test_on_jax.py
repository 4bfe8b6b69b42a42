import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plantkeras
from plantkeras.models.factory import build_network
from plantkeras.runs import Run
from plantkeras.utils.csv_io import read_csv

SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from plantkeras.datasets.manifest import Manifest, read_samples
from plantkeras.models.factory import build_network
from plantkeras.runs import Run
from reproduce import on_jax

directory = Path(sys.argv[1])

def build_same_network(recipe, class_count, precision):
    network = build_network(recipe, class_count)
    network.set_weights(list(np.load(directory / "initial.npz").values()))
    return network

on_jax.build_network, expected = build_same_network, Run(directory / "tensorflow")
on_jax.train_and_evaluate(Manifest(read_samples(expected.split_file)), expected.recipe, Run(directory / "jax"))
"""


@pytest.mark.slow
def test_jax_history_matches_tensorflow_from_same_initial_weights(leaves, tmp_path):
    settings = {"image_size": 67, "epochs": 3, "batch_size": 6, "precision": "float32", "augment": "flips,lin"}
    settings |= {"optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 0.05, "clip_norm": 1}
    network = {"width": 1 / 16, "units": 256, "dropout": 0}
    expected = plantkeras.train(leaves, "alexnet", out=tmp_path / "tensorflow", network=network, **settings)
    np.savez(tmp_path / "initial.npz", *build_network(expected.recipe, len(expected.classes)).get_weights())
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], cwd=Path(__file__).parents[2], env=environment, check=True)

    actual_history, expected_history = (
        np.float64([list(row.values()) for row in read_csv(run.history_file)])
        for run in (Run(tmp_path / "jax"), expected)
    )
    assert np.ptp(expected_history[:, 1]) > 0.01
    np.testing.assert_allclose(actual_history, expected_history, rtol=1e-4)
