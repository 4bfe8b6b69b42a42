import shutil
import unicodedata
from pathlib import Path

import pytest

from plantkeras.errors import InputError
from plantkeras.images import discovery
from plantkeras.sources import SourceOptions, build_manifest
from plantkeras.sources.labels import interpretation


def read_labels_and_splits(source, **options):
    return [(sample.label, sample.split) for sample in build_manifest(source, SourceOptions(**options)).samples]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("rust/1.jpg scab/1.JPG", "rust: scab:"),
        ("wrapper/inner/rust/1.jpg wrapper/inner/scab/1.jpg cover.png", "rust: scab:"),
        ("Testing/a/1.jpg train/a/1.jpg Validation_set/a/1.jpg train/b/1.jpg", "a:test a:val a:train b:train"),
        ("a/train/1.jpg a/val/1.jpg b/train/1.jpg", "a:train a:val b:train"),
        ("w/w/train/a/1.jpg w/w/valid/b/1.jpg test/test/1.jpg", "a:train b:val"),
        ("train/a/1.jpg train/b/1.jpg examples/1.jpg", "a:train b:train"),
        ("a/1.jpg a/more/2.jpg b/1.jpg", "a: a: b:"),
        ("only/1.jpg only/2.jpg", "only: only:"),
        ("1.jpg", "data:"),
        ("s_train/s_train/a/1.jpg s_train/s_train/b/1.jpg s_test/a/1.jpg s_pred/1.jpg", "a:test a:train b:train"),
        ("a_train/1.jpg a_test/1.jpg b_train/1.jpg b_test/1.jpg", "a:test a:train b:test b:train"),
        ("starch_test/1.jpg b/1.jpg", "b: starch_test:"),
        ("a/1.avif b/1.jpg", "a: b:"),
        ("color/a/1.jpg color/b/1.jpg grayscale/a/1.jpg segmented/a/1.jpg", "a: b:"),
    ],
)
def test_directory_layout_gives_labels_and_splits(write_images, files, expected):
    assert read_labels_and_splits(write_images(files.split())) == [tuple(pair.split(":")) for pair in expected.split()]


def test_nested_directories_require_label_depth(write_images):
    directory = write_images(["apple/rust/1.jpg", "apple/scab/1.jpg", "corn/rust/1.jpg"])
    with pytest.raises(InputError, match=r'--label-depth 1 for "apple".*2 for "apple___rust"'):
        build_manifest(directory)
    assert build_manifest(directory, SourceOptions(label_depth=1)).classes == ["apple", "corn"]
    assert build_manifest(directory, SourceOptions(label_depth=2)).classes == [
        "apple___rust",
        "apple___scab",
        "corn___rust",
    ]


def test_label_depth_two_keeps_single_top_directory(write_images):
    directory = write_images(["w/apple/rust/1.jpg", "w/apple/scab/1.jpg"])
    assert build_manifest(directory, SourceOptions(label_depth=2)).classes == ["apple___rust", "apple___scab"]


def test_directory_reader_skips_ignored_files(write_images):
    names = ["a/1.jpg", "a/download", "a/leaf.txt", "a/thumbnail_9.jpg"]
    ignored = [
        "a/._1.jpg",
        "a/1_thumb.jpg",
        "a/1.THM",
        *(f"a/1.{suffix}" for suffix in ("NRW", "sr2", "3fr", "iiq", "erf")),
        "a/thumbs/1.jpg",
        ".trash/1.jpg",
        "__MACOSX/a/1.jpg",
    ]
    directory = write_images(names + ignored)
    (directory / "a/1.jpg.json").write_text("{}")
    assert [sample.path for sample in build_manifest(directory).samples] == [directory / name for name in names]


def test_symlinks_are_followed_without_cycles(write_images):
    directory = write_images(["rust/1.jpg"])
    (directory / "scab").symlink_to(write_images(["1.jpg"], "elsewhere"))
    for name, target in {
        "rust/loop": directory,
        "alias": directory / "rust",
        "up": directory.parent,
        "me": "me",
    }.items():
        (directory / name).symlink_to(target)
    assert read_labels_and_splits(directory) == [("rust", ""), ("scab", "")]


def test_directory_without_classes_is_read_by_its_table(write_images):
    directory = write_images(["images/1.jpg", "images/2.jpg", "extra/3.jpg"])
    (directory / "train.csv").write_text("id,label\n1,rust\n2,scab\n")
    (directory / "sample_submission.csv").write_text("id,label\n3,rust\n")
    assert read_labels_and_splits(directory) == [("rust", ""), ("scab", "")]
    (directory / "train.csv").rename(directory / "other.csv")
    (directory / "sample_submission.csv").rename(directory / "another.csv")
    with pytest.raises(InputError, match="several tables"):
        build_manifest(directory)


def test_label_spellings_are_merged(write_images):
    decomposed = unicodedata.normalize("NFD", "Brûlé")
    manifest = build_manifest(write_images(["train/brûlé/1.jpg", "train/brûlé/2.jpg", f"test/{decomposed} /1.jpg"]))
    assert manifest.classes == ["brûlé"]
    assert "one class" in manifest.messages[0]


def test_drop_applies_to_renamed_labels(write_images):
    directory = write_images(["a/1.jpg", "b/1.jpg", "c/1.jpg", "d/1.jpg"])
    assert read_labels_and_splits(directory, rename={"A": "b", "c": "a"}, drop=["D"]) == [
        ("b", ""),
        ("b", ""),
        ("a", ""),
    ]
    assert read_labels_and_splits(directory, rename={"a": "x", "b": "x"}, drop=["x"]) == [("c", ""), ("d", "")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["rsut"]}, 'Did you mean "rust"'),
        ({"rename": {"rsut": "x"}}, 'Did you mean "rust"'),
        ({"rename": {"rust": " "}}, "empty name"),
        ({"drop": ["rust"]}, "leaves no images"),
        ({"label_depth": 0}, "1 or more"),
    ],
)
def test_invalid_option_is_rejected(write_images, options, message):
    with pytest.raises(InputError, match=message):
        read_labels_and_splits(write_images(["rust/1.jpg"]), **options)


@pytest.mark.parametrize(("module", "limit"), [(interpretation, "MAX_CLASSES"), (discovery, "MAX_FILES")])
def test_source_over_size_limit_is_rejected(write_images, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="limit"):
        build_manifest(write_images(["a/1.jpg", "b/1.jpg", "c/1.jpg"]))


def test_missing_or_empty_source_is_rejected(tmp_path):
    for source, message in [(tmp_path / "no", "does not exist"), (tmp_path, "no images"), ([], "missing")]:
        with pytest.raises(InputError, match=message):
            build_manifest(source)


def test_directory_takes_precedence_over_built_in_source(write_images, monkeypatch):
    directory = write_images(["a/1.jpg"], "sample")
    monkeypatch.chdir(directory.parent)
    assert [sample.path for sample in build_manifest("sample").samples] == [Path.cwd() / "sample/a/1.jpg"]


def test_group_ids_are_local_to_each_source(write_images):
    tables = [write_images(["1.jpg", "2.jpg"], name) / "labels.csv" for name in ("north", "south")]
    for table in tables:
        table.write_text("path,label,group\n1.jpg,a,7\n2.jpg,b,Apple___healthy:::1.0\n")
    samples = build_manifest(tables).samples
    assert {sample.source for sample in samples} == {"north/labels.csv", "south/labels.csv"}
    assert samples[0].group != samples[2].group
    assert samples[1].group == samples[3].group


def test_train_and_test_sources_are_one_dataset(write_images):
    directory = write_images(["1.jpg", "2.jpg"])
    for name, image_id in ("train", 1), ("test", 2):
        (directory / f"{name}.csv").write_text(f"path,label,group\n{image_id},a,7\n")
    samples = build_manifest([directory / "train.csv", directory / "test.csv"]).samples
    assert [(sample.split, sample.group) for sample in samples] == [("train", "7"), ("test", "7")]
    assert samples[0].source == samples[1].source


def test_table_beside_class_directories_requires_table_option(write_images):
    directory = write_images(["monday/1.jpg", "tuesday/2.jpg"])
    (directory / "labels.csv").write_text("id,label\n1,rust\n2,scab\n")
    assert build_manifest(directory).classes == ["monday", "tuesday"]
    assert '"labels.csv"' in build_manifest(directory).messages[-1]
    assert read_labels_and_splits(directory, label_column="label") == [("rust", ""), ("scab", "")]


def test_unread_test_table_is_reported(write_images):
    directory = write_images(["images/1.jpg", "images/2.jpg"])
    (directory / "train.csv").write_text("id,label\n1,rust\n")
    (directory / "test.csv").write_text("id\n2\n")
    assert '"test.csv"' in build_manifest(directory).messages[-1]


def test_deeply_nested_directories_require_label_depth(write_images):
    directory = write_images(
        f"{crop}/{crop}/{disease}/1.jpg" for crop in ("apple", "corn") for disease in ("rust", "healthy")
    )
    with pytest.raises(InputError, match='--label-depth 3 for "apple___apple___healthy"'):
        build_manifest(directory)


def test_class_with_only_subdirectories_is_reported(write_images):
    directory = write_images(
        ["apple/rust/1.jpg", "apple/scab/1.jpg", "blight/1.jpg", "blight/more/1.jpg", *(f"b/{n}.jpg" for n in "12")]
    )
    assert build_manifest(directory).messages == [
        'Subdirectories of "apple" are one class. --label-depth 2 separates them.'
    ]


def test_sources_with_a_shared_prefix_are_splits(write_images):
    assert read_labels_and_splits([write_images(["a/1.jpg"], name) for name in ("seg_train", "seg_test")]) == [
        ("a", "train"),
        ("a", "test"),
    ]


def test_empty_class_directories_are_reported(write_images):
    directory = write_images(["a/1.jpg", "b/1.jpg", "raw/1.NEF", ".hidden/1.jpg"])
    (directory / "empty").mkdir()
    for source in directory, shutil.make_archive(directory, "zip", directory):
        assert build_manifest(source).messages[0].startswith('Found no images in "empty", "raw".')


def test_roboflow_export_is_read_by_the_table_in_each_split(write_images):
    directory = write_images(["train/1.jpg", "valid/1.jpg"])
    for split, values in ("train", "1, 0"), ("valid", "0, 1"):
        (directory / split / "_classes.csv").write_text(f"filename, rust, scab\n1.jpg, {values}\n")
    assert read_labels_and_splits(directory) == [("rust", "train"), ("scab", "val")]
