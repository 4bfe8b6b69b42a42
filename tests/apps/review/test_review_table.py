"""The saved table is a source with the edits, and with everything else that the original had."""

import csv
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest
from openpyxl import Workbook

import plantkeras
from plantkeras import InputError
from plantkeras.datasets.manifest import read_samples
from plantkeras.images.codec import read_image_size
from plantkeras.runs import Run
from plantkeras.sources.loader import build_manifest
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.review_columns import EXCLUSION_REASON
from plantkeras.utils.csv_io import read_csv, write_csv

STORED_RUN = Path(__file__).parents[2] / "stored" / "format-2" / "run"
TWO_ROWS = "path,label\n0.jpg,rust\n1.jpg,scab\n"


def read_labels(path):
    return {sample.path.name: sample.label for sample in build_manifest(path).included_samples}


@pytest.fixture
def run(tmp_path):
    return Run(shutil.copytree(STORED_RUN, tmp_path / "run"))


def test_saved_table_keeps_groups_splits_and_other_columns(write_table, open_review):
    text = "Image;Disease;Tree ID;Set;Slope\n0;rust;T1;train;-3,5\n1;scab;T2;test;=1+1\n2;;T3;train;0\n"
    client = open_review(source := write_table(text))
    client.save_edit(0, ["blight"])

    assert client.output_path == source.with_name("labels-reviewed.csv")
    assert source.read_text() == text
    samples = build_manifest(client.output_path).included_samples
    assert [(each.label, each.group, each.split) for each in samples] == [
        ("blight", "T1", "train"),
        ("scab", "T2", "test"),
    ]
    with client.output_path.open() as file:
        assert [row["Slope"] for row in csv.DictReader(file)] == ["-3,5", "'=1+1", "0"]


@pytest.mark.parametrize("text", ["path,label\n0.jpg,\n1.jpg,\n", "path\n0.jpg\n1.jpg\n", "0.jpg\n1.jpg\n"])
def test_table_without_labels_becomes_a_source(write_table, open_review, text):
    client = open_review(write_table(text))
    assert [row["labels"] for row in client.table["rows"]] == [None, None]
    client.save_edit(1, ["rust"])
    assert read_labels(client.output_path) == {"1.jpg": "rust"}


@pytest.mark.parametrize("heading", ["plot", "tree_id"])
def test_group_column_of_an_unlabeled_table_stays_the_group(write_table, open_review, heading):
    client = open_review(write_table(f"path,{heading}\n0.jpg,A1\n1.jpg,A1\n2.jpg,B1\n3.jpg,B2\n"))
    assert client.classes == []
    for index in range(4):
        client.save_edit(index, ["rust"])
    assert [each.group for each in build_manifest(client.output_path).samples] == ["A1", "A1", "B1", "B2"]


def test_box_export_is_rejected_with_advice(write_table):
    with pytest.raises(InputError, match="COCO format, not a table"):
        plantkeras.review(write_table('{"images": [], "categories": []}', "boxes.json"))


def test_restoring_an_image_keeps_the_conflict_of_its_rows(write_table, open_review):
    client = open_review(write_table("path,label\n0.jpg,rust\n0.jpg,scab\n1.jpg,scab\n"))
    client.save_edit(0, ["blight"])
    client.save_edit(0, ["rust"], reviewed=False)
    assert [row["label"] for row in read_csv(client.output_path)] == ["rust", "scab", "scab"]


def test_formula_names_are_escaped_and_read_back(write_table, open_review, tmp_path):
    (tmp_path / "0.jpg").rename(tmp_path / "=0.jpg")
    client = open_review(write_table("path,label\n=0.jpg,rust\n1.jpg,+ve\n"))
    client.save_edit(0, ["=SUM(A1)"])

    with client.output_path.open() as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "+"))]
    assert read_labels(client.output_path) == {"=0.jpg": "=SUM(A1)", "1.jpg": "+ve"}


def test_edited_label_does_not_redirect_a_file_name(write_table, open_review, tmp_path):
    for index, label in enumerate(("rust", "scab")):
        (tmp_path / label).mkdir()
        (tmp_path / f"{index}.jpg").rename(tmp_path / label / "leaf.jpg")
    client = open_review(write_table("path,label\nleaf.jpg,rust\nleaf.jpg,scab\n"))
    client.save_edit(0, ["scab"])
    assert [each.path.parent.name for each in build_manifest(client.output_path).included_samples] == ["rust", "scab"]


def test_one_hot_columns_and_grades_need_no_options_after_review(write_table, open_review):
    text = "path,rust,leaf miner,grade\n0.jpg,1,1,2\n1.jpg,0,0,0\n2.jpg,1,1,10\n3.jpg,1,0,1\n"
    client = open_review(write_table(text), severity_column="grade")
    assert (client.classes, client.grades) == (["leaf miner", "rust"], ["0", "1", "2", "10"])
    client.save_edit(0, [], "0")
    client.save_edit(1, ["rust", "phoma"], "3")

    assert [(each.labels, each.severity) for each in build_manifest(client.output_path).included_samples] == [
        ((), "0"),
        (("phoma", "rust"), "3"),
        (("leaf miner", "rust"), "10"),
        (("rust",), "1"),
    ]


def test_severity_column_stays_unread_without_its_option(write_table, open_review):
    client = open_review(write_table("path,label,severity\n0.jpg,rust,see notes\n1.jpg,scab,2\n"))
    client.save_edit(0, ["scab"])
    assert not client.table["has_grades"]
    assert build_manifest(client.output_path).grades == []


def test_grades_alone_are_edited_as_classes(write_table, open_review):
    client = open_review(write_table("path,grade\n0.jpg,severe\n1.jpg,mild\n"), severity_column="grade")
    assert client.classes == ["mild", "severe"]
    client.save_edit(0, ["moderate"])
    manifest = build_manifest(client.output_path)
    assert manifest.has_only_grades and manifest.grades == ["mild", "moderate"]


def test_rows_of_one_image_are_edited_together(write_table, open_review):
    client = open_review(write_table("path,label\n0.jpg,rust\n0.jpg,scab\n1.jpg,rust\n1.jpg,mite\n"), task="multilabel")
    assert [row["labels"] for row in client.table["rows"]] == [["rust", "scab"], ["mite", "rust"]]
    client.save_edit(0, ["mite", "scab"])
    assert read_labels(client.output_path) == {"0.jpg": "mite + scab", "1.jpg": "mite + rust"}


def test_boxes_of_one_image_are_edited_separately(write_table, open_review):
    text = "path,label,xmin,ymin,xmax,ymax\n0.jpg,rust,10,10,50,60\n0.jpg,,20,30,90,80\n1.jpg,rust,0,0,0,0\n"
    client = open_review(write_table(text))
    client.save_edit(1, ["scab"])
    samples = build_manifest(client.output_path).included_samples
    assert [(each.label, each.box) for each in samples] == [("rust", (10, 10, 40, 50)), ("scab", (20, 30, 70, 50))]
    assert read_image_size(client.get(f"{client.prefix}/rows/1/full.jpg").content) == (50, 70)


def test_class_ids_get_their_names(write_table, open_review):
    write_table(json.dumps({"0": "rust", "1": "scab"}), "classes.json")
    client = open_review(write_table("path,label\n0.jpg,0\n1.jpg,1\n"))
    client.save_edit(0, ["blight"])
    assert read_labels(client.output_path) == {"0.jpg": "blight", "1.jpg": "scab"}


def test_workbook_in_another_directory_is_saved_as_csv(write_table, open_review, tmp_path):
    workbook = Workbook()
    for row in ["Trial 7"], ["file", "label", "expert"], ["0.jpg", 1, "rust"], ["1.jpg", 2, "scab"]:
        workbook.active.append(row)
    (tmp_path / "tables").mkdir()
    workbook.save(source := tmp_path / "tables" / "trial.xlsx")
    client = open_review(source, photos=tmp_path, label_column="expert")
    client.save_edit(1, ["rust"])
    assert read_labels(tmp_path / "tables" / "trial-reviewed.csv") == {"0.jpg": "rust", "1.jpg": "rust"}


@pytest.mark.parametrize("name", ["labels.csv", "labels-reviewed.csv"])
def test_review_resumes_after_a_spreadsheet_saved_the_table(write_table, open_review, name):
    first = open_review(source := write_table(TWO_ROWS))
    first.save_edit(0, ["blight"])
    text = first.output_path.read_text().replace(",", ";").replace("1.jpg;scab", "1.jpg;mite")
    first.output_path.write_text(text, "utf-8-sig", newline="\r\n")

    second = open_review(source.with_name(name))
    assert second.output_path == first.output_path
    assert [(row["labels"], row["reviewed"]) for row in second.table["rows"]] == [(["blight"], True), (["mite"], False)]
    assert second.classes == ["rust", "scab", "blight", "mite"]


def test_review_of_other_rows_is_not_resumed(write_table, open_review):
    open_review(write_table(TWO_ROWS)).save_edit(0, ["blight"])
    with pytest.raises(InputError, match=r'lacks 1 row, such as "2\.jpg"'):
        open_review(write_table("path,label\n2.jpg,rust\n1.jpg,scab\n"))


def test_unrelated_file_is_not_overwritten(write_table, open_review):
    source = write_table(TWO_ROWS)
    with pytest.raises(InputError, match="did not write it"):
        open_review(source, out=source)


def test_external_change_is_not_overwritten(write_table, open_review):
    client = open_review(write_table(TWO_ROWS))
    client.save_edit(0, ["blight"])
    client.output_path.write_text(text := client.output_path.read_text().replace("blight", "mite"))
    assert "Another program has changed" in client.post_edit(1, ["rust"]).json()["detail"]
    assert client.output_path.read_text() == text


def test_failed_write_changes_nothing(write_table, open_review):
    client = open_review(write_table(TWO_ROWS))
    with mock.patch("os.fsync", side_effect=OSError(28, "No space left on device")):
        assert client.post_edit(0, ["blight"]).json() == {"detail": "No space left on device."}
    assert client.get("/table.json").json()["rows"] == client.table["rows"]


def test_second_review_of_one_table_is_refused(write_table):
    source = write_table(TWO_ROWS)
    with (
        mock.patch("plantkeras.workflows.review.run_server", lambda *_: plantkeras.review(source)),
        pytest.raises(InputError, match="another process is reviewing"),
    ):
        plantkeras.review(source)


def test_run_is_ranked_by_label_issues_and_keeps_its_split(run, open_review):
    before = read_samples(run.split_file)
    issues = [(before[5].path, before[5].label, "blight", 0.9), (before[2].path, before[2].label, "blight", 0.4)]
    write_csv(run.label_issues_file, ("path", "label", "suggested_label", "score"), issues)
    client = open_review(run)
    assert client.table["order"][:4] == [5, 2, 0, 1]
    assert client.table["rows"][5]["suggested"]["labels"] == ["blight"]
    client.save_edit(5, ["blight"])
    client.save_edit(2, None)

    after = build_manifest(run.reviewed_file).samples
    assert [(each.group, each.split, each.source) for each in after] == [(s.group, s.split, s.source) for s in before]
    assert (after[5].label, after[2].excluded) == ("blight", EXCLUSION_REASON)


def test_labeling_an_excluded_row_includes_it_until_undone(run, open_review):
    rows = read_csv(run.split_file)
    rows[0]["excluded"] = "a copy of it has another label"
    write_csv(run.split_file, list(rows[0]), (list(row.values()) for row in rows))
    client = open_review(run)
    assert client.table["order"] == list(range(len(rows)))

    for reviewed, expected in (True, ""), (False, rows[0]["excluded"]):
        client.save_edit(0, [rows[0]["label"]], reviewed=reviewed)
        assert read_samples(run.reviewed_file)[0].excluded == expected


def test_image_excluded_in_an_earlier_review_is_shown_as_excluded(run, open_review):
    rows = read_csv(run.split_file)
    rows[0] |= {"label": "", "excluded": EXCLUSION_REASON}
    write_csv(run.split_file, list(rows[0]), (list(row.values()) for row in rows))
    first, second, *_ = open_review(run).table["rows"]
    assert (first["labels"], first["reviewed"], second["reviewed"]) == (None, True, False)


def test_directory_of_images_is_an_input_error(leaves):
    with pytest.raises(InputError, match="is not a run directory"):
        plantkeras.review(leaves)


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("finding,crop", "scab,apple", {"label_column": "finding"}),
        ("rust,scab", "0,1", {"label_column": "rust,scab"}),
        ("label,grade,bush", "scab,2,7", {"path_column": "photo", "severity_column": "grade", "group_column": "bush"}),
    ],
)
def test_options_of_the_lab_table_do_not_apply_to_the_saved_table(write_table, open_review, header, cells, options):
    client = open_review(write_table("path,label\n1.jpg,\n2.jpg,\n", "round1.csv"))
    client.save_edit(0, ["rust"])
    lab_table = write_table(f"photo,{header}\n0.jpg,{cells}\n", "lab.csv")
    (photos := lab_table.with_name("lab")).mkdir()
    for name in "0.jpg", "1.jpg":
        shutil.copy(lab_table.with_name(name), photos)

    manifest = build_manifest([lab_table, client.output_path], SourceOptions(photos=photos, **options))
    labels = {sample.path: sample.label for sample in manifest.included_samples}
    assert labels == {photos / "0.jpg": "scab", lab_table.with_name("1.jpg"): "rust"}


def test_row_that_train_reads_as_several_labels_is_no_class(write_table, open_review):
    client = open_review(write_table("path,label\n0.jpg,rust\n1.jpg,scab\n2.jpg,rust scab\n3.jpg,Rust\n4.jpg,rust\n"))
    assert client.classes == ["rust", "scab"]
    assert "has the labels" in client.table["rows"][2]["exclusion_reason"]
    assert client.send_edits(client.create_edit(2, labels=["rust scab"], reviewed=True)) == ["invalid"]


@pytest.mark.parametrize(("keep_healthy", "expected"), [(False, []), (True, ["healthy"])])
def test_healthy_is_a_label_only_where_train_keeps_it(write_table, open_review, keep_healthy, expected):
    source = write_table("path,label\n0.jpg,healthy\n1.jpg,rust\n")
    client = open_review(source, task="multilabel", keep_healthy=keep_healthy)
    assert (client.table["rows"][0]["labels"], client.classes) == (expected, [*expected, "rust"])


@pytest.mark.parametrize("name", ["labels.csv", "labels-reviewed.csv"])
def test_begun_review_gains_several_labels_and_grades(write_table, open_review, name):
    source = write_table("path,label,grade\n0.jpg,rust,1\n1.jpg,scab,2\n2.jpg,scab,NA\n")
    open_review(source).save_edit(0, ["mite"])
    client = open_review(source.with_name(name), task="multilabel", severity_column="grade")
    client.save_edit(1, ["rust", "scab"], "3")
    expected = [(("mite",), "1"), (("rust", "scab"), "3"), (("scab",), "")]
    assert [(each.labels, each.severity) for each in build_manifest(client.output_path).samples] == expected

    resumed = open_review(source.with_name(name)).table
    assert [(tuple(row["labels"]), row["severity"]) for row in resumed["rows"]] == expected
    with pytest.raises(InputError, match="--task multiclass does not apply"):
        open_review(source.with_name(name), task="multiclass")


def test_rows_left_out_for_several_labels_return_with_the_multilabel_task(write_table, open_review):
    source = write_table("path,rust,scab\n0.jpg,1,0\n1.jpg,0,1\n2.jpg,1,1\n3.jpg,1,0\n")
    open_review(source, task="multiclass").save_edit(0, ["mite"])
    client = open_review(source, task="multilabel")
    client.save_edit(3, [])
    assert list(read_labels(client.output_path).values()) == ["mite", "scab", "rust + scab", "none"]


def test_run_gains_several_labels_and_grades(run, open_review):
    open_review(run, task="multilabel").save_edit(0, ["blight", "mite"], "2")
    before, (first, *others) = read_samples(run.split_file), build_manifest(run.reviewed_file).samples
    assert (first.labels, first.severity) == (("blight", "mite"), "2")
    assert [each.split for each in others] == [each.split for each in before[1:]]


def test_empty_grade_column_can_be_filled(write_table, open_review):
    client = open_review(write_table("path,label,grade\n0.jpg,rust,\n1.jpg,scab,\n"), severity_column="grade")
    client.save_edit(0, ["rust"], "2")
    assert build_manifest(client.output_path).grades == ["2"]


def test_invalid_grade_is_shown_for_correction_but_not_offered(write_table, open_review):
    text = "path,label,grade\n0.jpg,rust,1\n1.jpg,scab,banana\n2.jpg,scab,2\n"
    client = open_review(write_table(text), severity_column="grade")
    assert (client.grades, client.table["rows"][1]["severity"]) == (["1", "2"], "banana")
    client.save_edit(1, ["rust"])
    client.save_edit(1, ["rust"], "2")
    assert build_manifest(client.output_path).grades == ["1", "2"]


def test_grades_are_renamed_once(write_table, open_review):
    options = {"severity_column": "grade", "rename_grade": {"0": "1", "1": "2"}}
    client = open_review(write_table("path,label,grade\n0.jpg,rust,0\n1.jpg,scab,1\n"), **options)
    client.save_edit(0, ["scab"])
    assert build_manifest(client.output_path, SourceOptions(**options)).grades == ["1", "2"]


def test_corrected_source_updates_only_rows_that_were_not_edited(write_table, open_review):
    open_review(write_table(TWO_ROWS)).save_edit(0, ["blight"])
    client = open_review(write_table("path,label\n0.jpg,mite\n1.jpg,mite\n"))
    assert [row["labels"] for row in client.table["rows"]] == [["blight"], ["mite"]]


def test_corrected_grades_alone_update_label_and_grade_together(write_table, open_review):
    open_review(write_table("path,grade\n0.jpg,1\n1.jpg,1\n"), severity_column="grade").save_edit(0, ["1"])
    client = open_review(write_table("path,grade\n0.jpg,2\n1.jpg,2\n"), severity_column="grade")
    client.save_edit(0, ["1"])
    assert [(row["label"], row["severity"]) for row in read_csv(client.output_path)] == [("1", "1"), ("2", "2")]
    with pytest.raises(InputError, match="--task multilabel does not apply"):
        open_review(client.output_path, task="multilabel")


def test_saved_table_as_its_own_output_keeps_the_originals(write_table, open_review):
    first = open_review(write_table(TWO_ROWS))
    first.save_edit(0, ["blight"])
    row = open_review(first.output_path, out=first.output_path).table["rows"][0]
    assert (row["labels"], row["original"]["labels"]) == (["blight"], ["rust"])


def test_review_of_another_column_is_not_resumed(write_table, open_review):
    source = write_table("path,label,expert\n0.jpg,rust,rust\n1.jpg,rust,scab\n")
    open_review(source, label_column="expert").save_edit(0, ["blight"])
    with pytest.raises(InputError, match="other rows or options"):
        open_review(source)


@pytest.mark.parametrize("name", ["labels.csv", "labels-reviewed.csv"])
def test_table_saved_without_versions_opens_whole(write_table, open_review, name):
    source = write_table("path,label,grade\n0.jpg,healthy,0\n1.jpg,Rust;scab,2\n2.jpg,rust,-\n3.jpg,rust,1\n")
    saved_lines = [
        "path,label,severity,task,excluded,original_label,original_severity,reviewed",
        "0.jpg,healthy,0,multilabel,,healthy,0,",
        "1.jpg,NA + mite,banana,multilabel,,Rust + scab,2,yes",
        "2.jpg,rust,-,multilabel,,rust,-,",
        "3.jpg,,1,multilabel,excluded in review,rust,1,yes",
    ]
    write_table("\n".join(saved_lines), "labels-reviewed.csv")
    client = open_review(source.with_name(name), severity_column="grade", task="multilabel")
    assert [(row["labels"], row["severity"], row["reviewed"]) for row in client.table["rows"]] == [
        ([], "0", False),
        (["NA", "mite"], "banana", True),
        (["rust"], "", False),
        (None, "1", True),
    ]
    client.save_edit(1, ["mite"], "2")
    assert read_labels(client.output_path) == {"0.jpg": "none", "1.jpg": "mite", "2.jpg": "rust"}


SAVED_TABLE = """path,label,severity,task,excluded,original_label,original_severity,reviewed,review_version
0.jpg,mite + rust,2,multilabel,,rust,1,yes,v1.1.2
1.jpg,rust,1,multilabel,excluded in review,rust,1,yes,v1.0.1
2.jpg,none,0,multilabel,,none,0,,
"""
SUGGESTION_TABLE = """path,label,severity,task,suggested_label,suggested_severity,confidence,p(rust),p(severity=2)
0.jpg,,,multilabel,mite + rust,2,0.8,0.9,0.9
1.jpg,,,multilabel,none,0,0.9,0.1,0.1
"""
RESAVED_FORMS = {
    "capitals": lambda text: re.sub(r"^.*", lambda match: match[0].upper().replace("_", " "), text),
    "padding": lambda text: text.replace(",", ", "),
    "no-break spaces": lambda text: text.replace(" + ", "\xa0+\xa0"),
    "task spelling": lambda text: text.replace("multilabel", "Multi-label "),
    "totals": lambda text: text + "Total,,7\n",
}


@pytest.mark.parametrize("form", RESAVED_FORMS)
@pytest.mark.parametrize("text", [SAVED_TABLE, SUGGESTION_TABLE], ids=["saved", "suggestions"])
def test_own_table_is_read_alike_after_a_spreadsheet_changed_its_form(write_table, open_review, text, form):
    def review_text(text, name):
        client = open_review(source := write_table(text, f"{name}-reviewed.csv"))
        source_labels = "original" in text.lower() and read_labels(source)
        client.save_edit(0, ["rust", "scab"])
        samples = [
            (each.path, each.labels, each.severity) for each in build_manifest(client.output_path).included_samples
        ]
        return source_labels, client.table["rows"], client.classes, client.grades, samples

    assert review_text(RESAVED_FORMS[form](text), "changed") == review_text(text, "clean")
