"""A run that an earlier release started resumes with its training images, and without leaked held-out images."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from plantkeras.deduplication.grouping import group_related_samples
from plantkeras.recipes import load_recipe
from plantkeras.sources import SourceOptions
from plantkeras.splitting import split_migration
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
        offsets = range(0, 330, 30) if kind == "video" else (0, 500)
        for left in offsets if plant < (8 if kind == "video" else 20) else [0]:
            name = f"{plant}-{left}.bmp"
            cv2.imwrite(directory / "images" / name, texture[:, left : left + SIDE].clip(0, 255).astype(np.uint8))
            Image.fromarray(np.tri(SIDE, dtype=np.uint8) + 1).save(directory / "masks" / f"{plant}-{left}.png")
            rows.append([f"images/{name}", "ab"[plant % 2], "" if kind == "video" else plant])
    tables = [directory / "june.csv", directory / "july.csv"]
    for index, table in enumerate(tables):
        write_csv(table, ["path", "label", "plant_id"], rows[index::2])
    return tables, SourceOptions(masks=directory / "masks" if kind == "masks" else None), RECIPE


def group_by_earlier_rules(manifest, fingerprints):
    manifest = replace(manifest, samples=[replace(sample, group_id="") for sample in manifest.samples])
    return group_related_samples(manifest, split_migration._BoundedFingerprintIndex(fingerprints))


def list_plants(manifest, split):
    return {sample.path.stem.partition("-")[0] for sample in manifest.get_split(split)}


@pytest.mark.parametrize("kind", ["video", "ids", "masks"])
def test_resumed_split_keeps_training_images_and_excludes_leaks(tmp_path, monkeypatch, kind):
    arguments = write_sources(tmp_path, kind)
    with monkeypatch.context() as patch:
        patch.setattr(dataset, "group_related_samples", group_by_earlier_rules)
        earlier = dataset.read_dataset(*arguments)
    resumed = dataset.read_dataset(*arguments, is_stored=earlier.data_hash.__eq__)
    assert resumed.data_hash == earlier.data_hash
    for name in ["manifest", "masked"] if kind == "masks" else ["manifest"]:
        before, after = getattr(earlier, name), getattr(resumed, name)
        assert [each.path for each in after.get_split("train")] == [each.path for each in before.get_split("train")]
        assert list_plants(before, "train") & list_plants(before, "test")
        assert not list_plants(after, "train") & (list_plants(after, "val") | list_plants(after, "test"))
