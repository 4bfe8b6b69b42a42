"""A run that began under other rules resumes with its training images, and without leaked held-out images."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.errors import InputError
from plantkeras.recipes import load_recipe
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions
from plantkeras.training import dataset
from plantkeras.utils.csv_io import write_csv

RECIPE = load_recipe("fast", {"frozen": False})
SIDE = 126


def write_sources(directory, kind):
    """Write two tables and return the arguments of `read_dataset`. Some plants have a pan, or two views with one id."""
    rows = []
    for name in "images", "masks":
        (directory / name).mkdir()
    for plant in range(48):
        noise = np.random.default_rng(plant).normal(1, 0.3, (14, 70))
        texture = cv2.resize(noise, (5 * SIDE, SIDE), interpolation=cv2.INTER_CUBIC)[..., None] * (70, 120, 50)
        offsets = (0, 30, 60) if kind == "video" else (0, 500)
        for left in offsets if plant < 20 else [0]:
            name = f"{plant}-{left}.bmp"
            cv2.imwrite(directory / "images" / name, texture[:, left : left + SIDE].clip(0, 255).astype(np.uint8))
            Image.fromarray(np.tri(SIDE, dtype=np.uint8) + 1).save(directory / "masks" / f"{plant}-{left}.png")
            rows.append([f"images/{name}", "ab"[plant % 2], "" if kind == "video" else plant])
    tables = [directory / "june.csv", directory / "july.csv"]
    for index, table in enumerate(tables):
        write_csv(table, ["path", "label", "plant_id"], rows[index::2])
    return tables, SourceOptions(masks=directory / "masks" if kind == "masks" else None), RECIPE


def group_without_views_or_ids(manifest, fingerprints):
    unlinked = replace(manifest, samples=[replace(sample, group_id="") for sample in manifest.samples])
    grouped = group_related_samples(unlinked, fingerprints, repeated_views=False)
    pairs = zip(grouped.samples, manifest.samples, strict=True)
    return replace(grouped, samples=[replace(sample, group_id=original.group_id) for sample, original in pairs])


def begin_run(directory, arguments, monkeypatch):
    """Return the data set of a run that began under the earlier rules, and the plan that it stored."""
    with monkeypatch.context() as patch:
        patch.setattr(dataset, "group_related_samples", group_without_views_or_ids)
        earlier = dataset.read_dataset(*arguments)
    earlier.write_plan(Run(directory), RECIPE)
    return earlier, Run(directory).read_plan()


def list_plants(manifest, split):
    return {sample.path.stem.partition("-")[0] for sample in manifest.get_split(split)}


@pytest.mark.parametrize("kind", ["video", "ids", "masks"])
def test_resumed_split_keeps_training_images_and_excludes_leaks(tmp_path, monkeypatch, kind):
    arguments = write_sources(tmp_path, kind)
    earlier, plan = begin_run(tmp_path, arguments, monkeypatch)
    migrated = dataset.read_dataset(*arguments, plan={"data": plan["data"]})
    monkeypatch.delattr(dataset, "migrate_split")
    resumed = dataset.read_dataset(*arguments, plan=plan)
    assert (resumed.manifest, resumed.masked) == (migrated.manifest, migrated.masked)
    assert resumed.data_hash == migrated.data_hash == earlier.data_hash
    for name in ["manifest", "masked"] if kind == "masks" else ["manifest"]:
        before, after = getattr(earlier, name), getattr(resumed, name)
        assert [each.path for each in after.get_split("train")] == [each.path for each in before.get_split("train")]
        assert list_plants(before, "train") & list_plants(before, "test")
        assert not list_plants(after, "train") & (list_plants(after, "val") | list_plants(after, "test"))


def test_stored_split_is_not_applied_to_changed_labels_or_ids(tmp_path, monkeypatch):
    (table, _), *_ = arguments = write_sources(tmp_path, "ids")
    plan, text = begin_run(tmp_path, arguments, monkeypatch)[1], table.read_text("utf-8")
    for row in "images/2-0.bmp,b,2", "images/2-0.bmp,a,99":
        table.write_text(text.replace("images/2-0.bmp,a,2", row), "utf-8")
        with pytest.raises(InputError, match="began with other images"):
            Run(tmp_path).check_plan(dataset.read_dataset(*arguments, plan=plan).get_plan(RECIPE))


def test_stored_split_whose_test_images_all_leak_is_rejected(tmp_path, monkeypatch):
    arguments = write_sources(tmp_path, "ids")
    earlier, plan = begin_run(tmp_path, arguments, monkeypatch)
    splits = {sample.sample_id: "train" for sample in earlier.manifest.samples}
    splits |= {sample.sample_id: "test" for sample in earlier.manifest.samples if sample.path.stem.endswith("-500")}
    plan["split"]["samples"] = splits
    with pytest.raises(InputError, match="already trained on"):
        dataset.read_dataset(*arguments, plan=plan)


def test_stored_split_is_not_restored_for_another_task(tmp_path, monkeypatch):
    tables, options, recipe = arguments = write_sources(tmp_path, "ids")
    earlier, plan = begin_run(tmp_path, arguments, monkeypatch)
    resumed = dataset.read_dataset(tables, replace(options, task="multilabel"), recipe, plan=plan)
    assert resumed.data_hash != earlier.data_hash
