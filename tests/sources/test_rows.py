"""Repeated rows, multiple labels, and the groups that columns and directories give."""

import pytest

from plantkeras.sources import SourceOptions, build_manifest


def get_groups(manifest):
    return [sample.group for sample in manifest.samples]


def test_repeated_rows_are_one_sample(write_images):
    root = write_images(f"{name}.jpg" for name in "abcde")
    (root / "train.csv").write_text("path,label,group\na,rust,1\na,Rust,2\nb,rust,3\nb,scab,3\nc,scab,4\nd,rust,2")
    (root / "test.csv").write_text("path,label,group\nc,scab,4\ne,rust,5\ne,,5")
    manifest = build_manifest([root / "test.csv", root / "train.csv"])
    assert sorted((sample.path.stem, sample.split, sample.group) for sample in manifest.included_samples) == [
        ("a", "train", "1"),
        ("c", "train", "4"),
        ("d", "train", "1"),
        ("e", "test", "5"),
    ]
    assert [entry["reason"] for entry in manifest.skipped] == [
        'its rows disagree on the label: "rust", "scab". Give it one'
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "rust scab",
        "leaf rust scab",
        "scab rust complex",
        "rust;mold",
        "rust|scab",
        '"rust, scab"',
        "\"['rust', 'mold']\"",
        '"{""choices"": [""rust"", ""scab""]}"',
    ],
)
def test_multiple_labels_are_excluded(read_rows, cell):
    manifest = read_rows("labels", ["rust", "scab", "leaf rust", '"rust, late"', cell])
    assert manifest.classes == ["leaf rust", "rust", "rust, late", "scab"]
    assert "has the labels" in manifest.samples[-1].excluded
    assert any("Left out 1 row" in message for message in manifest.messages)


def test_renamed_label_is_never_split(read_rows):
    assert read_rows("label", ["a", "b", "a b"], rename={"a b": "a b"}).classes == ["a", "a b", "b"]


@pytest.mark.parametrize(("first_column", "expected"), [("mold", "healthy"), ("Healthy", "")])
def test_all_zero_row_is_healthy_without_a_healthy_column(read_rows, first_column, expected):
    rows = ["1,0,1", "0,1,1"] * 6 + ["1,0,2", "0,1,3", "0,1,2", "1,1,1", ",,1", "0,0,0"]
    manifest = read_rows(f"{first_column},rust,severity", rows)
    assert [sample.label for sample in manifest.samples[-4:]] == ["rust", "", "", expected]


def test_graded_class_column_is_not_healthy(read_rows):
    manifest = read_rows("rust,scab,mold", ["1,0,0", "0,1,0", "0,0,1", "1,0,0", "0,0,2"] * 3)
    assert manifest.classes == ["mold", "rust", "scab"]


@pytest.mark.parametrize("heading", ["leaf_name", "Tree name", "sample_id", "video", "individual", "ID plant"])
@pytest.mark.parametrize("ids", ["L1 L2 L3 L4 L5 L6", "ada bob cyd dee eve fay"])
def test_id_column_is_the_group(read_rows, heading, ids):
    expected = [name for name in ids.split() for _ in range(2)]
    rows = [f"{'ab'[index // 6]},{name}" for index, name in enumerate(expected)]
    manifest = read_rows(f"label,{heading}", rows)
    assert get_groups(manifest) == expected
    assert f'groups from "{heading}"' in manifest.messages[0]
    assert not any(get_groups(read_rows(f"label,{heading}", rows, group_column="none")))


@pytest.mark.parametrize(("heading", "values"), [("Plant name", ["apple", "corn", "grape"] * 2), ("sample", "123456")])
def test_crop_names_and_row_numbers_are_not_groups(read_rows, heading, values):
    rows = [f"{'ab'[index // 3]},{value}" for index, value in enumerate(values)]
    assert not any(get_groups(read_rows(f"label,{heading}", rows)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("1--2-3", "111223"), ("11--22--", "11--22--"), ("-1-2-", "-1-2-"), ("123---", "123---")],
)
def test_groups_are_forward_filled_only_from_first_rows(read_rows, cells, expected):
    manifest = read_rows("label,group", [f"a,{cell.strip('-')}" for cell in cells])
    assert "".join(group or "-" for group in get_groups(manifest)) == expected


@pytest.mark.parametrize(
    ("directories", "is_grouped"),
    [("leaf7 leaf8", True), ("01 02 03", True), ("01 02", False), ("monday sunday tuesday", False)],
)
def test_directories_below_a_class_are_groups(write_images, directories, is_grouped):
    names = directories.split()
    root = write_images(
        f"{label}/{name}/day{day}.jpg" for label in ("rust", "scab") for name in names for day in (1, 2)
    )
    manifest = build_manifest(root, SourceOptions(label_depth=1))
    assert get_groups(manifest) == [sample.path.parent.name if is_grouped else "" for sample in manifest.samples]
    assert f'"{names[0]}"' in manifest.messages[-1]
    assert not any(get_groups(build_manifest(root, SourceOptions(label_depth=1, group_column="none"))))


def test_leaf_directories_group_a_table_without_ids(write_images):
    names = [f"leaf{leaf}/{day}.jpg" for leaf in range(3) for day in range(2)]
    root = write_images(names)
    (root / "labels.csv").write_text("".join(f"{name},rust\n" for name in names))
    assert get_groups(build_manifest(root / "labels.csv")) == [name[:5] for name in names]


def test_plant_directories_group_a_table_whose_leaf_numbers_recur(write_images):
    names = [f"p{plant}/leaf{leaf}/0.jpg" for plant in range(4) for leaf in range(2)]
    root = write_images(names)
    labels = ["scab", "mold", *["rust"] * 6]
    (root / "labels.csv").write_text("".join(map("{},{}\n".format, names, labels, strict=True)))
    assert get_groups(build_manifest(root / "labels.csv")) == [name[:2] for name in names]


@pytest.mark.parametrize(("directories", "group_count"), [("aa", 3), ("ab", 6)])
def test_tables_share_the_group_of_one_directory(write_images, directories, group_count):
    tables = [[f"{name}/tree{tree}/{index}.jpg" for tree in range(3)] for index, name in enumerate(directories)]
    root = write_images([*tables[0], *tables[1]])
    for index, names in enumerate(tables):
        (root / f"round{index}.csv").write_text("".join(f"{name},rust\n" for name in names))
    assert len(set(get_groups(build_manifest([root / "round0.csv", root / "round1.csv"])))) == group_count


@pytest.mark.parametrize("session", ["day{}", "Week {}", "2024-06-0{}", "stage{}", "10{}APPLE"])
def test_session_directories_are_not_groups(write_images, session):
    names = [f"{label}/{session.format(index)}/a.jpg" for label in ("rust", "scab") for index in (1, 2, 3)]
    assert not any(get_groups(build_manifest(write_images(names), SourceOptions(label_depth=1))))


@pytest.mark.parametrize("layout", ["day{0}/leaf{1}", "leaf{1}/day{0}", "t{0}/leaf{1}", "P{1}/leaf{0}"])
def test_individual_directories_are_groups_at_any_depth(write_images, layout):
    root = write_images(f"{label}/{layout.format(i, j)}/{j}.jpg" for label in "ab" for i in range(3) for j in range(4))
    samples = build_manifest(root, SourceOptions(label_depth=1)).samples
    assert len({(sample.group, sample.path.stem) for sample in samples}) == len({each.group for each in samples}) == 4


@pytest.mark.parametrize(
    ("unused", "used", "modulus"), [("leaf_no", "plant_name", 3), ("leaf", "sample_id", 3), ("leaf_id", "video", 99)]
)
def test_column_of_individuals_takes_precedence(read_rows, unused, used, modulus):
    manifest = read_rows(f"label,{unused},{used}", [f"a,{index % modulus},S{index // 3}" for index in range(12)])
    assert get_groups(manifest) == [f"S{index // 3}" for index in range(12)]
    assert f'not grouped by "{unused}"' in manifest.messages[-1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,-,2,-", "1,1,2,2"),
        ('1,"""",ditto,2', "1,1,1,2"),
        ("1,NA,n/a,2,NA,NA", "1,,,2,,"),
        ("1,1,,2,,3,", "1,1,1,2,2,3,3"),
    ],
)
def test_placeholders_are_not_groups(read_rows, cells, expected):
    assert get_groups(read_rows("label,group", [f"a,{cell}" for cell in cells.split(",")])) == expected.split(",")


@pytest.mark.parametrize(("heading", "is_used"), [("tuber_id", True), ("accession", True), ("unit_id", False)])
def test_repeated_id_column_is_used_or_reported(read_rows, heading, is_used):
    manifest = read_rows(f"label,{heading}", [f"a,X{index // 2}" for index in range(6)])
    assert all(get_groups(manifest)) == is_used
    assert f'"{heading}"' in manifest.messages[-1]


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("is_valid", "False False True", ["train", "train", "val"]),
        ("is_valid", "True True False", ["", "", ""]),
        ("is_train", "1 1 0", ["train", "train", "test"]),
        ("is_val,is_test", "0,0 1,0 0,1", ["train", "val", "test"]),
    ],
)
def test_boolean_columns_give_splits(read_rows, heading, cells, expected):
    manifest = read_rows(f"label,{heading}", [f"a,{cell}" for cell in cells.split()])
    assert [sample.split for sample in manifest.samples] == expected


def test_eval_table_is_a_validation_split(write_images):
    root = write_images(["train.jpg", "eval.jpg", "val.jpg"])
    for name in "train", "eval", "val":
        (root / f"{name}.csv").write_text(f"path,label\n{name}.jpg,a")
    assert [sample.split for sample in build_manifest(root).samples] == ["train", "val", "val"]


def test_group_names_of_several_sources_are_stable(write_images):
    root = write_images(f"{index}.jpg" for index in range(5))
    (root / "a.csv").write_text("path,label,group\n0.jpg,a,L07\n1.jpg,a,7\n2.jpg,a,L8")
    (root / "b.csv").write_text("path,label,group\n3.jpg,a,l7\n4.jpg,a,7")
    manifest = build_manifest([root / "a.csv", root / "b.csv"])
    assert get_groups(manifest) == ["l7", "a.csv/7", "a.csv/L8", "l7", "b.csv/7"]
    assert 'one group each: "7", "l7"' in manifest.messages[-1]


def test_frequent_phrase_is_one_class(read_rows):
    assert read_rows("label", ["Apple", "scab", "Apple scab"] * 3).classes == ["Apple", "Apple scab", "scab"]
    manifest = read_rows("label", ["leaf_spot", "scab", "scab leaf_spot"] * 3, task="multiclass")
    assert manifest.classes == ["leaf_spot", "scab"]
