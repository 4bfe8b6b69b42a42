import shutil
from pathlib import Path
from unittest import mock

import pytest
from PIL import Image

import plantkeras
from plantkeras import InputError
from plantkeras.datasets.manifest import read_samples
from plantkeras.predictions import Prediction
from plantkeras.recipes import load_recipe
from plantkeras.sources.loader import build_manifest
from plantkeras.surveys.output_files import write_tables
from plantkeras.training.active_learning.pool import read_pool
from plantkeras.training.active_learning.suggestion_table import create_suggestion_table
from plantkeras.utils.csv_io import read_csv


def write_view(source, target):
    with Image.open(source) as image:
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(target, quality=80)


def forbid_backbone():
    return mock.patch(
        "plantkeras.training.active_learning.pool_outputs.convert_backbone", side_effect=AssertionError("cache miss")
    )


def test_pool_groups_views_and_marks_those_of_labeled_images(fast_run, leaves, tmp_path):
    for split in "train", "test":
        sample = next(sample for sample in read_samples(fast_run.split_file) if sample.split == split)
        write_view(sample.path, tmp_path / f"{split}.jpg")
    shutil.copy(leaves / "rust" / "rust-0.jpg", tmp_path / "first.jpg")
    write_view(tmp_path / "first.jpg", tmp_path / "mirrored.jpg")
    shutil.copy(leaves / "rust" / "rust-1.jpg", tmp_path / "other.jpg")
    (tmp_path / "empty.jpg").touch()

    pool = read_pool(tmp_path.iterdir(), fast_run)
    assert {sample.path.stem for sample in pool.labeled} == {"train", "test"}
    groups = {sample.path.stem: sample.group for sample in pool.candidates}
    assert groups.keys() == {"first", "mirrored", "other"}
    assert groups["first"] == groups["mirrored"] != groups["other"]


def test_model_suggests_from_the_cache_of_an_earlier_round(fast_run, leaves, tmp_path, open_review):
    training_image = next(sample.path for sample in read_samples(fast_run.split_file) if sample.split == "train")
    first = plantkeras.suggest(leaves, count=3, recipe=load_recipe("fast", {"image_size": 128}), out=tmp_path / "1.csv")
    assert read_csv(first.path) == [{"path": str(path), "label": ""} for path in first.photos]
    with forbid_backbone():  # `train` has cached the labeled image, and the first round the others.
        second = plantkeras.suggest([leaves, training_image], count=100, model=fast_run, out=tmp_path / "2.csv")

    assert sorted(second.photos) == sorted(leaves.glob("*/*.jpg"))
    for row, prediction in zip(read_csv(second.path), fast_run.predict(second.photos[:4]), strict=False):
        assert (row["label"], row["suggested_label"]) == ("", prediction.label)
        assert float(row["confidence"]) == pytest.approx(prediction.confidence, abs=1e-3)
    with pytest.raises(InputError, match="has no clear label"):
        build_manifest(second.path)
    assert open_review(second).classes == fast_run.classes


@pytest.mark.parametrize("name", ["round.csv", "round.xlsx"])
def test_table_tells_review_the_task_classes_and_grades(write_table, open_review, tmp_path, name):
    prediction = Prediction(
        label="+ve + rust",
        confidence=0.5,
        status="ok",
        probabilities={"+ve": 0.9, "miner": 0.1, "rust": 0.6},
        severity="2",
        severity_probabilities={"0": 0.1, "2": 0.8, "10": 0.1},
    )
    image = (tmp_path / "0.jpg").rename(tmp_path / "-0.jpg")
    write_tables(tmp_path / name, create_suggestion_table([image], [prediction], "multilabel", tmp_path), None)
    client = open_review(tmp_path / name)
    assert (client.classes, client.grades) == (["+ve", "miner", "rust"], ["0", "2", "10"])
    assert client.table["rows"][0]["suggested"] == {"labels": ["+ve", "rust"], "severity": "2"}


def test_suggested_grades_alone_are_reviewed_as_labels(write_table, open_review, tmp_path):
    grades = {"mild": 0.8, "severe": 0.2}
    prediction = Prediction(
        label="mild", status="ok", probabilities=grades, severity="mild", severity_probabilities=grades
    )
    table = create_suggestion_table([tmp_path / "0.jpg"], [prediction], "severity", tmp_path)
    client = open_review(*write_tables(tmp_path / "round.csv", table, None))
    assert (client.classes, client.table["has_grades"]) == (["mild", "severe"], False)
    assert client.table["rows"][0]["suggested"] == {"labels": ["mild"], "severity": ""}
    client.save_edit(0, ["severe"])
    manifest = build_manifest(client.output_path)
    assert manifest.has_only_grades and manifest.grades == ["severe"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "--count must be from 1"),
        ({"out": "round.txt"}, "must end in .csv or .xlsx"),
        ({"out": "labels.csv"}, "already exists"),
        ({"recipe": "alexnet"}, "needs pretrained=true"),
        ({"photos": "missing.jpg"}, "does not exist"),
        ({"photos": "labels.csv"}, "no image can be read"),
    ],
)
def test_invalid_argument_is_an_input_error(write_table, monkeypatch, options, message):
    monkeypatch.chdir(write_table("path,label\n").parent)
    with pytest.raises(InputError, match=message):
        plantkeras.suggest(**{"photos": "0.jpg", "count": 1, "out": "round.csv"} | options)
    assert not Path("round.csv").exists()
