"""Several labels for one image, severity grades, and the inference of the task."""

import json
from dataclasses import replace

import pytest

from plantkeras.datasets.manifest import COLUMNS, Manifest, read_samples, write_samples
from plantkeras.errors import InputError
from plantkeras.sources import SourceOptions, build_manifest
from plantkeras.splitting.training_split import compute_data_hash

ONE_HOT_ROWS = ["1,0,1", "0,1,2", "1,1,3", "1,1,", "0,0,0"]
LABEL_SETS = [("rust",), ("scab",), ("rust", "scab"), ("rust", "scab"), ()]


def get_labels(manifest):
    return [sample.labels for sample in manifest.included_samples]


def get_grades(manifest):
    return [sample.severity for sample in manifest.included_samples]


def test_one_hot_rows_with_several_labels_are_multilabel(read_rows):
    manifest = read_rows("rust,scab,severity", ONE_HOT_ROWS, severity_column="Severity")
    assert (get_labels(manifest), manifest.classes) == (LABEL_SETS, ["rust", "scab"])
    assert [sample.label for sample in manifest.samples[-2:]] == ["rust + scab", "none"]
    assert (get_grades(manifest), manifest.grades) == (["1", "2", "3", "", "0"], ["0", "1", "2", "3"])
    assert manifest.is_multilabel
    assert not manifest.has_only_grades
    assert "The task is multilabel" in manifest.messages[-1]


def test_multiclass_task_excludes_rows_with_several_labels(read_rows):
    manifest = read_rows("rust,scab", [row[:3] for row in ONE_HOT_ROWS], task="multiclass")
    assert [sample.label for sample in manifest.included_samples] == ["rust", "scab", "healthy"]
    assert not manifest.is_multilabel


def test_one_row_with_several_labels_is_excluded_and_names_the_task(read_rows):
    manifest = read_rows("rust,scab", ["1,0", "0,1"] * 3 + ["1,1"])
    assert (manifest.is_multilabel, len(manifest.skipped)) == (False, 1)
    assert "--task multilabel" in manifest.messages[-1]


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("scab;rust", {}),
        ("rust | scab", {}),
        ("\"['scab', 'rust']\"", {}),
        ("scab  rust", {"label_separator": " "}),
        ("scab/rust/scab", {"label_separator": "/"}),
        ("scab rust", {"task": "multilabel"}),
        ('"scab, rust"', {"task": "multilabel"}),
        ("rust + scab", {"task": "multilabel"}),
    ],
)
def test_label_cells_are_split(read_rows, cell, options):
    manifest = read_rows("labels", ["rust", "scab", cell, cell, "None", "", "NA"], **options)
    assert (get_labels(manifest), len(manifest.skipped)) == (LABEL_SETS, 2)


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        ("labels", ["rust", "scab", "rust scab", "rust scab"], {}),
        ("labels", ["rust", "scab", '"rust, scab"', '"rust, scab"'], {}),
        ("labels", ["leaf rust", "scab", "leaf rust scab"], {"task": "multilabel"}),
        ("rust,scab", ["1,0", "0,1", "0,0", "0,0", "0,0"], {}),
        ("rust,scab,verified", ["1,0,1", "0,1,1", "0,1,0"], {}),
    ],
)
def test_ambiguous_task_error_names_both_tasks(read_rows, header, rows, options):
    with pytest.raises(InputError, match=r"labels.csv.*--task multilabel.*--task multiclass"):
        read_rows(header, rows, **options)


def test_empty_json_list_is_no_label(write_images):
    root = write_images(f"{index}.jpg" for index in range(5))
    records = [{"file_name": f"{index}.jpg", "labels": labels} for index, labels in enumerate(LABEL_SETS)]
    (root / "metadata.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert get_labels(build_manifest(root)) == LABEL_SETS


def test_disagreeing_annotators_are_not_several_labels(write_images):
    root = write_images(f"{index}.jpg" for index in range(3))
    annotations = [{"result": [{"value": {"choices": [label]}}]} for label in ("rust", "scab")]
    tasks = [{"data": {"image": f"{index}.jpg"}, "annotations": annotations[: index + 1]} for index in range(3)]
    (root / "export.json").write_text(json.dumps(tasks))
    assert get_labels(build_manifest(root)) == [None]


def test_rows_of_one_image_give_its_labels(write_images):
    root = write_images(["a.jpg", "b.jpg"])
    (root / "labels.csv").write_text("path,label\na,rust\na,scab\nb,scab")
    assert get_labels(build_manifest(root, SourceOptions(task="multilabel"))) == [("rust", "scab"), ("scab",)]
    (root / "labels.csv").write_text("path,label\na,rust;scab\na,scab\nb,scab")
    assert get_labels(build_manifest(root, SourceOptions(task="multilabel"))) == [("scab",)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"rename": {"rust": "scab"}}, [("scab",)] * 4 + [()]),
        ({"rename": {"none": "healthy"}}, LABEL_SETS),
        ({"rename": {"none": "healthy"}, "keep_healthy": True}, [*LABEL_SETS[:4], ("healthy",)]),
        ({"rename": {"scab": "none"}}, [("rust",), (), ("rust",), ("rust",), ()]),
        ({"drop": ["Scab"]}, [("rust",)] * 3 + [()]),
        ({"drop": ["none"]}, LABEL_SETS[:4]),
    ],
)
def test_rename_and_drop_apply_to_individual_labels(read_rows, options, expected):
    assert get_labels(read_rows("rust,scab", [row[:3] for row in ONE_HOT_ROWS], **options)) == expected


def test_class_name_map_names_individual_labels(read_rows, write_images):
    (write_images(["n0.jpg"]) / "classes.txt").write_text("rust\nscab")
    assert get_labels(read_rows("labels", ["0", "1", '"1,0"'], label_separator=",")) == LABEL_SETS[:3]


def test_one_multilabel_source_makes_all_multilabel(write_images):
    root = write_images(f"{name}.jpg" for name in "abcd")
    (root / "north.csv").write_text("path,rust,scab,grade\na,1,1,2\nb,1,1,3")
    (root / "south.csv").write_text("path,Rust,mold\nc,0,0\nd,1,0")
    sources = [root / "south.csv", root / "north.csv", write_images(["healthy/e.jpg", "scab/f.jpg"], "other")]
    manifest = build_manifest(sources, SourceOptions(severity_column="grade"))
    assert get_labels(manifest) == [(), ("rust",), ("rust", "scab"), ("rust", "scab"), (), ("scab",)]
    assert get_grades(manifest) == ["", "", "2", "3", "", ""]


@pytest.mark.parametrize(
    "healthy",
    [
        *("healthy", "Healthy Leaf", "Apple___healthy", "TomatoHealthy", "ishealthy", "gesund", "Sana"),
        *("no_disease", "disease-free", "not infected", "non-diseased"),
    ],
)
def test_healthy_means_no_label(read_rows, healthy):
    rows = ["rust", "scab", "rust;scab", f"rust;scab;{healthy}", healthy]
    manifest = read_rows("labels", rows)
    assert (get_labels(manifest), manifest.classes) == (LABEL_SETS, ["rust", "scab"])
    assert any("--keep-healthy. It is ignored beside a disease in 1 image" in each for each in manifest.messages)
    assert get_labels(read_rows("labels", rows, drop=[healthy])) == LABEL_SETS[:4]
    assert healthy in read_rows("labels", rows, keep_healthy=True).classes
    assert healthy in read_rows("labels", rows, task="multiclass").classes


@pytest.mark.parametrize(
    "label",
    [
        "unhealthy",
        "not healthy",
        "Non-Healthy",
        "partly healthy",
        "no healthy tissue",
        "HealthyLooking",
        "abnormal",
        "Na",
    ],
)
def test_other_labels_do_not_mean_healthy(read_rows, label):
    assert label in read_rows("labels", ["rust", label], task="multilabel").classes
    assert "healthy" in read_rows(f"rust,{label}", ["1,0", "0,1", "0,0"]).classes


def test_one_hot_healthy_column_means_no_label(read_rows):
    assert get_labels(read_rows("healthy,rust,scab", ["0,1,0", "0,0,1", "0,1,1", "0,1,1", "1,0,0"])) == LABEL_SETS


@pytest.mark.parametrize(
    ("header", "suffixes", "options"),
    [("grade", [""], {}), ("grade,area", [",1.5", ",7"], {}), ("grade,label", [",a", ",b"], {"label_column": "none"})],
)
def test_grades_without_labels_are_the_classes(read_rows, header, suffixes, options):
    cells = ["10", "2", "2.0", "2", "0", "NA", "NaN"]
    rows = [cell + suffixes[index % len(suffixes)] for index, cell in enumerate(cells)]
    manifest = read_rows(header, rows, severity_column="grade", **options)
    assert manifest.has_only_grades
    assert manifest.classes == manifest.grades == ["0", "2", "10"]
    assert [sample.label for sample in manifest.included_samples] == get_grades(manifest) == ["10", "2", "2", "2", "0"]


def test_rename_applies_to_grades_without_labels(read_rows):
    manifest = read_rows("grade", ["mild", "awful"], severity_column="grade", rename={"awful": "severe"})
    assert manifest.grades == ["mild", "severe"]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("label,grade", ["a,1", "a,2", "b,bad"], r'"bad" \(labels.csv, row 4\): it is not a number'),
        ("label,grades", ["a,1", "b,2"], 'unknown column "grade". Did you mean "grades"'),
        ("label,grade", ["a,", "b,"], "no image has a grade"),
        ("rater,grade", ["ann,1", "bob,2"] * 2, '"rater" could hold labels.*--label-column none'),
        ("grade", [str(number) for number in range(102)], "102 grades"),
    ],
)
def test_invalid_grades_are_rejected(read_rows, header, rows, message):
    with pytest.raises(InputError, match=message):
        read_rows(header, rows, severity_column="grade")


def test_grades_alone_do_not_combine_with_labels(write_images):
    table = write_images(["a.jpg"]) / "grades.csv"
    table.write_text("path,grade\na.jpg,1")
    with pytest.raises(InputError, match="has grades alone"):
        build_manifest([table, write_images(["rust/b.jpg"], "other")], SourceOptions(severity_column="grade"))


@pytest.mark.parametrize("line_ending", [b"\n", b"\r\n"])
def test_split_file_keeps_labels_and_grades(read_rows, tmp_path, line_ending):
    manifest, path = read_rows("rust,scab,severity", ONE_HOT_ROWS, severity_column="severity"), tmp_path / "split.csv"
    write_samples(path, manifest.samples)
    assert read_samples(path) == manifest.samples
    path.write_bytes(path.read_bytes().replace(b"\n", line_ending))
    assert (get_labels(build_manifest(path)), get_grades(build_manifest(path))) == (LABEL_SETS, get_grades(manifest))
    assert build_manifest(path, SourceOptions(task="multiclass")).classes == ["healthy", "rust", "scab"]


def test_single_label_split_file_has_no_optional_columns(read_rows, tmp_path):
    write_samples(tmp_path / "split.csv", read_rows("label", ["a + b", "none"]).samples)
    assert (tmp_path / "split.csv").read_text().partition("\n")[0] == ",".join(COLUMNS)
    assert get_labels(build_manifest(tmp_path / "split.csv")) == [None, None]


def test_data_hash_covers_task_and_grades(read_rows):
    (sample,) = read_rows("label", ["rust"]).samples
    variants = sample, replace(sample, labels=("rust",)), replace(sample, severity="1"), replace(sample, severity="2")
    assert len({compute_data_hash(Manifest([each])) for each in variants}) == 4
