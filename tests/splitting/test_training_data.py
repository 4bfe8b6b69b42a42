"""A run excludes what it trained on, after the images have moved."""

import shutil
import uuid
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import plantkeras
from plantkeras.datasets.manifest import Manifest, Sample, read_samples
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.recipes import load_recipe
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions
from plantkeras.sources.plantvillage.leaf_map import LOCATION_VARIABLE, assign_leaf_groups
from plantkeras.splitting.training_data import TrainingData, find_prior_splits
from plantkeras.training.dataset import read_dataset
from plantkeras.utils.csv_io import write_csv


def write_table(path, rows):
    write_csv(path, ["path", "label", "leaf_id"], rows)
    return path


@pytest.fixture(scope="module")
def trained_run(leaves, tiny, tmp_path_factory):
    """A run on two tables whose images were then deleted. One image has both the ids L1000 and L9000."""
    root = tmp_path_factory.mktemp("trial")
    images = shutil.copytree(leaves, root / "images")
    paths = sorted(path for path in images.glob("*/*.jpg") if path.stem[-1] < "6")
    paths.append(shutil.copy(paths[0], paths[0].with_name("duplicate.jpg")))
    rows = [[path, path.parent.name, f"L{1000 + index}"] for index, path in enumerate(paths)]
    rows[-1][2] = "L9000"
    splits = [("train", "train", "train", "train", "val", "test")[index % 6] for index in range(len(rows))]
    rows = [[*row, split] for row, split in zip(rows, splits, strict=True)]
    tables = [images / "north.csv", images / "south.csv"]
    for table, table_rows in zip(tables, (rows[:12], rows[12:]), strict=True):
        write_csv(table, ["path", "label", "leaf_id", "split"], table_rows)
    run = plantkeras.train(tables, "apple", out=root / "run", **tiny)
    shutil.rmtree(images)
    return run


@pytest.fixture
def near_duplicates(leaves, tmp_path):
    """A resized duplicate of each image under another name. Of each class, 5 were used for training and 3 were not."""
    for path in leaves.glob("*/*.jpg"):
        (tmp_path / "new" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).resize((200, 200)).save(tmp_path / "new" / path.parent.name / f"new-{path.stem}.png")
    return tmp_path / "new"


def test_evaluate_excludes_near_duplicates_of_deleted_images(trained_run, near_duplicates):
    metrics = plantkeras.evaluate(trained_run, near_duplicates).metrics
    assert (metrics["left_out"]["learned_from"], metrics["count"]) == (20, 12)


def test_evaluate_excludes_ids_despite_prefix_case_and_merging(trained_run, leaves, tmp_path):
    paths = sorted(leaves.glob("*/*-7.jpg"))
    ids = ["l1001", "L9000", "L1005", "L7777"]  # Train, merged into L1000, test, and new.
    table = write_table(tmp_path / "week2.csv", ([p, p.parent.name, i] for p, i in zip(paths, ids, strict=True)))
    evaluation = plantkeras.evaluate(trained_run, table)
    assert [sample.path for sample in evaluation.predictions.samples] == paths[2:]
    assert "shares 2 group ids" in " ".join(evaluation.report.findings.messages)


def test_init_from_passes_ids_and_fingerprints_along_a_chain(trained_run, near_duplicates, tiny, tmp_path):
    child = plantkeras.train("sample", "apple", out=tmp_path / "child", init_from=trained_run, **tiny)
    paths = sorted(near_duplicates.glob("*/*.png"))
    rows = ([path, path.parent.name, "L9000" if path == paths[7] else path.stem] for path in paths)
    table = write_table(tmp_path / "new.csv", rows)
    assert plantkeras.evaluate(child, table).metrics["left_out"]["learned_from"] == 21
    dataset = read_dataset(table, SourceOptions(), load_recipe("apple", tiny | {"init_from": str(child.path)}))
    assert {sample.path.stem[-1] for sample in dataset.manifest.get_split("test")} <= set("567")


@pytest.mark.parametrize("has_files", [True, False])
def test_run_without_fingerprints_reads_its_files_or_counts_them(
    trained_run, leaves, near_duplicates, tmp_path, has_files
):
    run = Run(shutil.copytree(trained_run.path, tmp_path / "run"))
    run.fingerprints_file.unlink()
    run.group_ids_file.unlink()
    if has_files:
        old_root = read_samples(run.split_file)[0].path.parents[1]
        run.split_file.write_text(run.split_file.read_text().replace(str(old_root), str(leaves)))
    evaluation = plantkeras.evaluate(run, near_duplicates)
    assert evaluation.metrics["left_out"]["learned_from"] == (20 if has_files else 0)
    assert (
        "20 training images of the earlier run could not" in " ".join(evaluation.report.findings.messages)
    ) != has_files


@pytest.mark.parametrize(("training_numbers", "is_matched"), [(range(0, 90, 2), True), (range(100, 190), False)])
def test_plantvillage_shots_match_if_interleaved_with_training_shots(
    tmp_path, monkeypatch, training_numbers, is_matched
):
    monkeypatch.delenv(LOCATION_VARIABLE, raising=False)

    def create_samples(numbers, split):
        paths = [tmp_path / f"{uuid.UUID(int=number)}___RS_HL {number}.JPG" for number in numbers]
        manifest = assign_leaf_groups(
            Manifest([Sample(path=path, label="healthy", sha256=path.name) for path in paths])
        )
        return [replace(sample, group_id=sample.group, split=split) for sample in manifest.samples]

    samples, prior = create_samples(range(1, 90, 2), ""), TrainingData(create_samples(training_numbers, "train"), {})
    prior_splits, _ = find_prior_splits(Manifest(samples), FingerprintIndex(), prior)
    assert {sample.group in prior_splits for sample in samples} == {is_matched}


def test_evaluate_excludes_a_repeated_view_of_a_deleted_image(tiny, leaves, tmp_path):
    images = shutil.copytree(leaves, tmp_path / "images")
    texture = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    original = Image.fromarray(texture).resize((384, 384), Image.Resampling.BICUBIC)
    original.save(images / "rust" / "textured.jpg")
    splits = {"6": "val", "7": "test"}
    rows = ([path, path.parent.name, splits.get(path.stem[-1], "train")] for path in images.glob("*/*.jpg"))
    write_csv(images / "labels.csv", ["path", "label", "split"], rows)
    run = plantkeras.train(images / "labels.csv", "apple", out=tmp_path / "run", **tiny)
    shutil.rmtree(images)

    (images / "rust").mkdir(parents=True)
    original.rotate(8, Image.Resampling.BICUBIC).crop((40, 25, 355, 340)).save(images / "rust" / "view.jpg")
    shutil.copy(leaves / "rust" / "rust-7.jpg", images / "rust")
    assert [sample.path.name for sample in plantkeras.evaluate(run, images).predictions.samples] == ["rust-7.jpg"]
