import functools

import numpy as np
import pytest
from PIL import Image

from plantkeras.runs import Run
from plantkeras.sources.synthetic import draw_leaf
from tests.pairwise.commands import CLASSES, IMAGES_PER_CLASS, run_command
from tests.pairwise.factors import get_rows, get_settings


@pytest.fixture(scope="session")
def image_directory(tmp_path_factory):
    directory, generator = tmp_path_factory.mktemp("pairwise-images"), np.random.default_rng(7)
    for label in CLASSES:
        (directory / label).mkdir()
        for index in range(IMAGES_PER_CLASS):
            Image.fromarray(draw_leaf(label, generator, 160)).save(directory / label / f"{label}-{index}.png")
    return directory


@pytest.fixture(scope="session")
def get_run(image_directory, tmp_path_factory, private_cache):
    """A function from the name of a row to its run, which is trained once, through the command line."""
    output_directory = tmp_path_factory.mktemp("pairwise-runs")
    sources = {"directory": image_directory, "records": output_directory / "records"}
    run_command("prepare", image_directory, "--out", sources["records"])

    @functools.cache
    def train_row(name):
        row = get_rows()[name]
        settings = get_settings(row)
        if "init_from" in settings:
            settings["init_from"] = train_row(f"{row['recipe']}-base").path
        options = [f"--set={key}={value}" for key, value in settings.items()]
        run_command(
            "train", sources[row["source"]], "--recipe", row["recipe"], *options, "--out", output_directory / name
        )
        return Run.open(output_directory / name)

    return train_row
