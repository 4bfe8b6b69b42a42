import json
import shutil
import uuid
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.sources import SourceOptions, build_manifest, load_dataset
from plantkeras.sources.plantvillage.leaf_map import BLOCK_SEPARATOR, LOCATION_VARIABLE, assign_leaf_groups
from plantkeras.splitting.stratified import assign_splits

PREFIX = f"{uuid.UUID(int=1)}___"
SCAB_LEAF, TARGET_SPOT_LEAF = "Apple___Apple_scab:::1.0", "Tomato___Target_Spot:::3.0"
LEAF_MAP = {
    "frec_scab 3001": [SCAB_LEAF],
    "com.g_fl 9844": [TARGET_SPOT_LEAF],
    "rs_hl 5001": ["Grape___healthy:::9.0", "Apple___healthy:::2.0"],
    "rs_hl 5002": ["Apple___healthy:::2.0"],
}


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(LOCATION_VARIABLE, raising=False)


def write_leaf_map(directory):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "leaf-map.json").write_text(json.dumps(LEAF_MAP))


def assign_groups(root, *names):
    paths = [root / name for name in names]
    manifest = assign_leaf_groups(Manifest([Sample(path=path, label=path.parent.name) for path in paths]))
    return [sample.group for sample in manifest.samples]


def create_shots(root, leaf_count):
    """Return samples of two classes with gapless shot numbers, and the leaf of each path."""
    rng, samples, leaves = np.random.default_rng(0), [], {}
    for label in "scab", "rust":
        for number, leaf in enumerate(np.arange(leaf_count).repeat(rng.integers(4, 8, leaf_count))):
            samples.append(Sample(path=root / label / f"{PREFIX}JR_{label} {number:04}.JPG", label=label))
            leaves[samples[-1].path] = label, leaf
    return samples, leaves


@pytest.mark.parametrize("location", ["data/scab", "data", ".", "local", "cache/sources/plantvillage-0"])
def test_leaf_map_is_found_for_a_copied_class_directory(tmp_path, monkeypatch, location):
    monkeypatch.setenv(LOCATION_VARIABLE, str(tmp_path / "local"))
    write_leaf_map(tmp_path / location)
    assert assign_groups(tmp_path / "data", f"scab/{PREFIX}FREC_Scab 3001.JPG") == [SCAB_LEAF]


@pytest.mark.parametrize(
    "name",
    ["FREC_Scab 3001_new30degFlipLR.JPG", "FREC_Scab 3001 copy 2_90deg.jpg", "FREC_Scab-3001_JPG.rf.0123abcd.jpg"],
)
def test_leaf_map_lookup_ignores_suffixes_and_separators(tmp_path, name):
    write_leaf_map(tmp_path)
    assert assign_groups(tmp_path, f"Schorf/{PREFIX}{name}") == [SCAB_LEAF]


def test_leaf_map_key_may_omit_the_abbreviation_of_its_own_class_only(tmp_path):
    write_leaf_map(tmp_path)
    spot, mite = assign_groups(tmp_path, f"a/{PREFIX}Com.G_TgS_FL 9844.JPG", f"b/{PREFIX}Com.G_SpM_FL 9844.JPG")
    assert spot == TARGET_SPOT_LEAF
    assert BLOCK_SEPARATOR in mite


def test_ambiguous_code_takes_the_class_of_its_directory(tmp_path):
    write_leaf_map(tmp_path)
    names = [f"ok/{PREFIX}RS_HL 5001.JPG", f"ok/{PREFIX}RS_HL 5002.JPG", f"healthy grape/{PREFIX}RS_HL 5001.JPG"]
    assert assign_groups(tmp_path, *names) == ["Apple___healthy:::2.0"] * 2 + ["Grape___healthy:::9.0"]


def test_archive_uses_the_leaf_map_and_counts_unlisted_images(write_images, tmp_path, monkeypatch):
    names = [f"scab/{PREFIX}FREC_Scab 3001.JPG", "rust/RS_Rust 1596.JPG", "rust/IMG 1597.JPG"]
    archive = shutil.make_archive(tmp_path / "images", "zip", write_images(names))
    write_leaf_map(tmp_path / "local")
    monkeypatch.setenv(LOCATION_VARIABLE, str(tmp_path / "local"))
    manifest = build_manifest(archive)
    groups = {sample.path.name: sample.group for sample in manifest.samples}
    assert [groups[Path(name).name] for name in names] == [SCAB_LEAF, "rs_rust:::shots 1596-1596", ""]
    assert "no entry for 1 PlantVillage image." in " ".join(manifest.messages)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_without_a_leaf_map_leak_little_and_keep_split_fractions(tmp_path, seed):
    samples, leaves = create_shots(tmp_path, 150)
    manifest = assign_splits(assign_leaf_groups(Manifest(samples)), seed=seed)
    training_leaves = {leaves[sample.path] for sample in manifest.get_split("train", "val")}
    assert np.mean([leaves[sample.path] in training_leaves for sample in manifest.get_split("test")]) <= 0.1
    assert [len(manifest.get_split(name)) / len(samples) for name in SPLITS] == pytest.approx([0.7, 0.1, 0.2], abs=0.08)


def test_one_short_sequence_yields_a_block_for_each_split(tmp_path):
    manifest = assign_splits(assign_leaf_groups(Manifest(create_shots(tmp_path, 4)[0])))
    assert len({(sample.label, sample.split) for sample in manifest.included_samples}) == 6


def test_blocks_are_not_cut_between_linked_images(tmp_path):
    (tmp_path / "rust").mkdir()
    for number in range(24):  # The middle of the sequence falls between shots 11 and 12, which show one image.
        pixels = np.random.default_rng(11 if number == 12 else number).integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).resize((128, 128)).save(tmp_path / "rust" / f"RS_Rust {1000 + number}.JPG")
    groups = [sample.group for sample in load_dataset(tmp_path, SourceOptions())[0].samples]
    assert groups[11] == groups[12]
    assert len(set(groups)) == 3


@pytest.mark.parametrize("is_split_by_leaf", [True, False])
def test_blocks_follow_a_given_split_only_if_it_keeps_leaves_undivided(tmp_path, is_split_by_leaf):
    samples, leaves = create_shots(tmp_path, 60)
    is_test = np.random.default_rng(0).random(len(samples)) < 0.3
    keys = [leaves[sample.path][1] if is_split_by_leaf else index for index, sample in enumerate(samples)]
    split_samples = [
        Sample(path=sample.path, label=sample.label, split="test" if is_test[key] else "train")
        for sample, key in zip(samples, keys, strict=True)
    ]
    manifest = assign_leaf_groups(Manifest(split_samples))
    train_groups, test_groups = ({sample.group for sample in manifest.get_split(name)} for name in ("train", "test"))
    assert train_groups.isdisjoint(test_groups) == is_split_by_leaf
