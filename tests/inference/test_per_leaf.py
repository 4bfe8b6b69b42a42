import csv
import json

import numpy as np
import pytest
from PIL import Image

import plantkeras
from plantkeras.cli import main
from plantkeras.images.inputs import read_pixels
from plantkeras.segmentation.leaf_cutout import compute_leaf_mask
from tests.drawn_leaves import create_paper

LABELS = ["rust", "healthy", "leaf_spot"]


@pytest.fixture(scope="module")
def sheet_path(leaves, tmp_path_factory):
    images = [read_pixels(leaves / label / f"{label}-0.jpg") for label in LABELS]
    sheet = np.hstack([np.where(compute_leaf_mask(x)[..., None], x, np.uint8([228, 226, 220])) for x in images])
    Image.fromarray(sheet).save(path := tmp_path_factory.mktemp("sheets") / "sheet.png")
    return path


def test_each_leaf_gets_its_own_label_and_box(fast_run, sheet_path, capsys):
    assert main(["predict", str(fast_run.path), str(sheet_path), "--per-leaf", "--json"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["leaf_index"], line["label"]) for line in lines] == list(enumerate(LABELS))
    assert [(line["box"][0] + line["box"][2] // 2) // 256 for line in lines] == [0, 1, 2]
    assert {line["path"] for line in lines} == {str(sheet_path)}


def test_csv_gains_the_leaf_columns(fast_run, sheet_path, capsys):
    assert main(["predict", str(fast_run.path), str(sheet_path), "missing.png", "--per-leaf", "--csv"]) == 1
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [(row["leaf_index"], bool(row["box_width"])) for row in rows][2:] == [("2", True), ("", False)]


def test_image_without_a_leaf_gives_one_unfamiliar_prediction(fast_run):
    (prediction,) = plantkeras.predict(fast_run, create_paper(), per_leaf=True)
    assert (prediction.status, prediction.reason) == ("unfamiliar", "no leaf was found")
    assert prediction.as_dict().items() >= {("leaf_index", None), ("box", None)}
