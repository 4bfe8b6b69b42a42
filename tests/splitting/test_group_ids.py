"""Equal group ids denote one group, in splitting and in evaluation alike."""

from dataclasses import replace
from pathlib import Path

import pytest

from plantkeras.datasets.manifest import Sample
from plantkeras.recipes import load_recipe
from plantkeras.sources import SourceOptions
from plantkeras.splitting.training_data import match_group_ids
from plantkeras.training.dataset import read_dataset
from plantkeras.utils.csv_io import write_csv

ID_FORMATS = [("{}", "{}"), ("{}", "{:03}"), ("{}", "{}.0"), ("plant {}", "Plant {}"), ("L100{}", "l100{}")]


def create_trial(source, labels, id_format):
    sample = Sample(path=Path("leaf.jpg"), label="", split="train", source=source)
    return [
        replace(sample, label=label, group=f"{source}/{index}", group_id=id_format.format(index), sha256=source)
        for index, label in enumerate(labels)
    ]


@pytest.mark.parametrize(("old_format", "new_format"), ID_FORMATS)
@pytest.mark.parametrize("labels", ["aaabbbccc", "abcabcabc"])
def test_equal_ids_match_even_if_labels_have_changed(old_format, new_format, labels):
    splits, messages = match_group_ids(
        create_trial("new", labels, new_format), create_trial("old", "aaabbb", old_format)
    )
    assert splits == [(f"new/{index}", "train") for index in range(6)]
    assert "new shares 6 group ids" in messages[0]


@pytest.mark.parametrize(("old_format", "new_format"), [("{}", "new-{}"), ("", "")])
def test_different_or_empty_ids_do_not_match(old_format, new_format):
    assert match_group_ids(create_trial("new", "abc", new_format), create_trial("old", "abc", old_format)) == ([], [])


@pytest.mark.parametrize(("first_format", "second_format"), ID_FORMATS)
@pytest.mark.parametrize("names", [("june.csv", "july.csv"), ("labels.csv",)])
def test_equal_ids_share_a_split(leaves, tmp_path, first_format, second_format, names):
    paths = sorted(leaves.glob("*/*.jpg"))
    plants = {path: index // 2 for index, path in enumerate(paths)}
    formats = [first_format, second_format] * (len(paths) // 2)
    rows = [[path, path.parent.name, each.format(plants[path])] for path, each in zip(paths, formats, strict=True)]
    for index, name in enumerate(names):
        write_csv(tmp_path / name, ["path", "label", "plant_id"], rows[index :: len(names)])
    recipe = load_recipe("fast", {"frozen": False})
    samples = read_dataset([tmp_path / name for name in names], SourceOptions(), recipe).manifest.included_samples
    assert len(samples) == len(paths)
    assert len({(plants[sample.path], sample.group, sample.split) for sample in samples}) == len(paths) // 2
    assert len({sample.group for sample in samples}) == len(paths) // 2
