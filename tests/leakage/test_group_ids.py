from dataclasses import replace
from pathlib import Path

import pytest

from plantkeras.datasets.manifest import Sample
from plantkeras.leakage.group_ids import match_group_ids

LABELS, SHUFFLED_LABELS = "aaabbbccc", "abcabcabc"


def create_trial(source, labels=LABELS, id_format="{}"):
    return [
        Sample(
            path=Path(f"{index}.jpg"),
            label=label,
            group=f"{source}/{index}",
            group_id=id_format.format(index),
            split="train",
            source=source,
            sha256=f"{source}{index}",
        )
        for index, label in enumerate(labels)
    ]


def test_distinctive_ids_match_regardless_of_case_and_labels():
    matches = match_group_ids(create_trial("new", SHUFFLED_LABELS, "l100{}"), create_trial("old", LABELS, "L100{}"))
    assert len(matches.splits) == 9
    assert "--group-column none" in matches.messages[0]


@pytest.mark.parametrize("id_format", ["{}", "{:03}", "{}.0"])
def test_serial_numbers_match_if_labels_agree(id_format):
    assert len(match_group_ids(create_trial("new", "aabbbbccc", id_format), create_trial("old")).splits) == 9


def test_serial_numbers_match_if_labels_are_not_comparable():
    assert len(match_group_ids(create_trial("new", "xyzxyzxyz"), create_trial("old")).splits) == 9


def test_serial_numbers_collide_if_labels_agree_by_chance_unless_trusted():
    new, old = create_trial("new", SHUFFLED_LABELS), create_trial("old")
    matches = match_group_ids(new, old)
    assert matches.splits == []
    assert "only 3 of 9 labels agree" in matches.messages[0]
    assert len(match_group_ids(new, old, trust_numbers=True).splits) == 9


@pytest.mark.parametrize(("labels", "old_index", "expected_count"), [(SHUFFLED_LABELS, 0, 9), (LABELS, 1, 0)])
def test_shared_images_outweigh_labels(labels, old_index, expected_count):
    new, old = create_trial("new", labels), create_trial("old")
    new[0] = replace(new[0], sha256=old[old_index].sha256)
    assert len(match_group_ids(new, old).splits) == expected_count


def test_serial_numbers_of_a_known_source_do_not_match_another_source():
    first, second = create_trial("first"), create_trial("second")
    matches = match_group_ids(second, first + second[:4])
    assert {group for group, _ in matches.splits} == {sample.group for sample in second[:4]}
