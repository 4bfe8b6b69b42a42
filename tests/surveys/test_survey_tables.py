"""Tables in and out. `measure` stands for both commands where they share the code, because it needs no model."""

import csv
import errno
import json
import shutil
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from PIL import Image

import plantkeras
from plantkeras.cli import main
from plantkeras.inference.predictor import Predictor
from plantkeras.surveys import output_files
from plantkeras.utils.csv_io import write_csv
from plantkeras.workflows import measure as measure_workflow
from tests.drawn_leaves import create_paper, draw_spotted_leaf, draw_two_leaves


@pytest.fixture(autouse=True)
def image_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in ("leaf", draw_spotted_leaf()[0]), ("blank", create_paper()), ("sheet", draw_two_leaves()):
        Image.fromarray(image).save(f"{name}.png")


def write_rows(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_predict_keeps_every_row_and_column_as_written(fast_run, leaves):
    shutil.copy(leaves / "rust" / "rust-0.jpg", "rust.jpg")
    Path("plot1").mkdir()
    for name in "ab":
        shutil.copy("rust.jpg", f"plot1/{name}.jpg")
    rows = [
        ["plot", "path", "label", "Status", "note", "note"],
        ["007", "rust.jpg", "scab", "sprayed", "01/02/2026", "-3.50"],
        ["007", "gone.jpg", "", "", "a, b\nc", "'tis"],
        ["1e3", "", "", "lost", " Müller ", "-"],
        ["8", "plot1", "", "", "", ""],
        ["8", "rust.jpg", "", "", "", "+1,5"],
    ]
    write_rows("trial.csv", rows)
    assert main(["predict", str(fast_run.path), "trial.csv", "--out", "new/result.csv"]) == 1
    header, *written = read_rows("new/result.csv")
    assert [row[:6] for row in (header, *written)] == rows
    assert header[6:10] == ["predicted_label", "confidence", "predicted_status", "reason"]
    assert [row[6] for row in written] == ["rust", "", "", "", "rust"]
    assert [row[8] == "error" for row in written] == [False, True, True, True, False]
    assert written[2][9] == written[3][9] == "the row names no image file"


def test_predict_groups_a_table_in_another_directory(fast_run, leaves):
    images = [["rust-0", 1], ["rust-1", 1], ["healthy-0", 1], ["healthy-1", 2]]
    write_rows("trial.csv", [["id", "plot"], *images])
    results = plantkeras.predict(fast_run, "trial.csv", group_by=["plot"], photos_directory=leaves)
    rust = [(row["plot"], row["estimate_with_uncertain"]) for row in results.groups if row["label"] == "rust"]
    assert rust == [("1", pytest.approx(2 / 3)), ("2", 0)]
    assert results.rows[0].items() >= {("id", "rust-0"), ("path", str(leaves / "rust" / "rust-0.jpg"))}


def test_model_with_labels_and_grades_adds_their_columns_and_statistics(trial_run, leaves, capsys):
    images = [leaves / "rust" / "rust-0.jpg", leaves / "healthy" / "healthy-0.jpg"]
    main(["predict", str(trial_run.path), "gone.png", *map(str, images), "--csv"])
    _, *printed = csv.DictReader(capsys.readouterr().out.splitlines())
    write_rows("trial.csv", [["path", "plot"], *([image, 1] for image in images)])
    results = plantkeras.predict(trial_run, "trial.csv", group_by="plot")
    assert [(row["labels"], row["severity"]) for row in printed] == [
        (" + ".join(each.labels), each.severity) for each in results
    ]
    assert float(printed[0]["p(severity=0%)"]) == pytest.approx(results[0].severity_probabilities["0%"])
    assert [row["label"] or row["statistic"] for row in results.groups] == [*trial_run.classes, "none", "mean_severity"]


def test_output_for_images_equals_printed_csv(fast_run, capsys):
    main(["predict", str(fast_run.path), "gone.png", "leaf.png", "--csv"])
    plantkeras.predict(fast_run, ["gone.png", "leaf.png"], out="result.csv")
    assert Path("result.csv").read_text(encoding="utf-8") == capsys.readouterr().out


def test_workbook_keeps_types_and_number_formats():
    workbook = openpyxl.Workbook()
    workbook.active.append(["image", "plot", "date", "dose", "sprayed", "code"])
    workbook.active.append(["leaf.png", 7, datetime(2026, 6, 1), -0.125, True, "007", "no heading"])
    number_formats = ["000", "mm-dd-yy", "0.0"]
    for column, number_format in zip("BCD", number_formats, strict=True):
        workbook.active[f"{column}2"].number_format = number_format
    workbook.save("trial.xlsx")

    plantkeras.measure("trial.xlsx", group_by="plot", out="result.xlsx")
    written = openpyxl.load_workbook("result.xlsx")
    assert [cell.value for cell in written["results"][2][:7]] == [cell.value for cell in workbook.active[2]]
    assert [cell.number_format for cell in written["results"][2][1:4]] == number_formats
    assert dict(zip(*written["results"].values, strict=True))["lesion_count"] == 3
    assert [cell.value for cell in written["groups"][2][:4]] == [7, "incidence", "lesions", 1]
    plantkeras.measure("trial.xlsx", out="result.csv")
    assert read_rows("result.csv")[1][:7] == ["leaf.png", "007", "2026-06-01", "-0.125", "TRUE", "007", "no heading"]


def test_text_never_becomes_a_formula():
    texts = ["=1+1", "-2+3", "@SUM(A1)", "{=1}", "#N/A", "<r>&</r>", "tile_x0100_y", "https://example.org"]
    write_rows("trial.csv", [["path", "=plot"], *(["blank.png", text] for text in texts)])
    for out in "result.csv", "result.xlsx":
        plantkeras.measure("trial.csv", group_by="=plot", out=out)
    assert [row[1] for row in read_rows("result.csv")[:4]] == ["'=plot", "'=1+1", "'-2+3", "'@SUM(A1)"]
    assert read_rows("result-groups.csv")[1][0] == "'=1+1"
    workbook = openpyxl.load_workbook("result.xlsx")
    assert [cell.value for cell in workbook["results"]["B"]] == ["=plot", *texts]
    assert {cell.data_type for cell in workbook["results"]["B"] + workbook["groups"]["A"]} == {"s"}
    with ZipFile("result.xlsx") as archive:
        assert b"tile_x005F_x0100_y" in archive.read("xl/sharedStrings.xml")


def test_per_leaf_repeats_the_row_for_each_leaf(capsys):
    write_rows("trial.csv", [["path", "status"], ["sheet.png", "a"], ["blank.png", "b"], ["sheet.png", "c"]])
    assert main(["measure", "trial.csv", "--per-leaf", "--json"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    expected = [("a", 0), ("a", 1), ("b", None), ("c", 0), ("c", 1)]
    assert [(line["row"]["status"], line["leaf_index"]) for line in lines] == expected


def test_tables_and_images_are_joined_by_column_name():
    write_rows("a.csv", [["file", "plot", "status", "measured_status"], ["leaf.png", "1", "x", "y"]])
    write_rows("b.csv", [["plot", "file", "note"], ["2", "blank.png", "z"]])
    rows = plantkeras.measure(["a.csv", create_paper(), "b.csv"]).rows
    expected = [("1", "", "ok"), ("", "", "unfamiliar"), ("2", "z", "unfamiliar")]
    assert [(row["plot"], row["note"], row["measured_status_2"]) for row in rows] == expected


def test_single_column_keeps_a_missing_first_image_and_empty_columns():
    workbook = openpyxl.Workbook()
    for row in ["image_id", "label"], ["gone"], ["leaf"]:
        workbook.active.append(row)
    workbook.save("trial.xlsx")
    rows = plantkeras.measure("trial.xlsx").rows
    assert [(row["image_id"], row["label"], row["status"]) for row in rows] == [
        ("gone", "", "error"),
        ("leaf", "", "ok"),
    ]


def test_output_directory_gains_the_tables(capsys):
    write_rows(
        "trial.csv", [["path", "plot"], ["leaf.png", "A"], ["blank.png", "A"], ["leaf.png", "a"], ["leaf.png", ""]]
    )
    assert main(["measure", "trial.csv", "--group-by", "Plot", "--out", "out"]) == 0
    names = {"masks", "overlays", "measurements.csv", "measurements-groups.csv"}
    assert {path.name for path in Path("out").iterdir()} == names
    assert Path(read_rows("out/measurements.csv")[1][-1]) == Path("out/overlays/leaf.jpg")
    output = capsys.readouterr()
    assert output.out.splitlines()[1].split()[:5] == ["A", "incidence", "of", "lesions", "100%"]
    assert "50.0% to 100%" in output.out.splitlines()[1]
    assert 'stay separate: "A", "a"' in output.err
    assert '"plot" is blank in 1 row' in output.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trial.csv --out trial.csv", "already exists"),
        ("trial.csv --group-by plot --out old.csv", "old-groups.csv already exists"),
        ("trial.csv --out result.xls", ".csv or .xlsx"),
        ("trial.csv --out leaf.png/result.csv", "not a writable directory"),
        ("trial.csv --group-by plots", 'Did you mean "plot"'),
        ("trial.csv --group-by note", "several columns"),
        ("trial.csv --group-by plot --cluster-by tree", "--cluster-by: unknown column"),
        ("trial.csv --cluster-by plot", "needs --group-by"),
        ("trial.csv leaf.png --group-by plot", "only tables"),
        ("trial.csv long.csv --group-by plot", "not every table"),
        ("long.csv --out result.xlsx", "40,000 characters in a cell"),
        ("leaf.png shifted.csv", "row 3 has more cells"),
        ("leaf.png trial.ods", "saved as CSV or xlsx"),
    ],
)
def test_invalid_input_is_refused_before_any_image_is_read(arguments, message, fast_run, monkeypatch, capsys):
    write_rows("trial.csv", [["path", "plot", "note", "note"], ["leaf.png", "1", "", ""]])
    write_rows("long.csv", [["path", "note"], ["leaf.png", "x" * 40_000]])
    write_rows("shifted.csv", [["path", "plot"], ["leaf.png", "1"], ["leaf.png", "1", "5"], ["leaf.png", "2"]])
    for name in "old-groups.csv", "trial.ods":
        Path(name).touch()
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(Predictor, "predict_image", lambda *_: pytest.fail("an image was predicted"))
    monkeypatch.setattr(measure_workflow, "read_pixels", lambda *_: pytest.fail("an image was measured"))
    for command in ["measure"], ["predict", str(fast_run.path)]:
        assert main([*command, *arguments.split()]) == 2
        assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents


def test_second_command_cannot_write_to_a_directory_in_use(capsys):
    with measure_workflow.open_measurement_stream("leaf.png", model=None, per_leaf=False, out="out") as measurements:
        assert main(["measure", "blank.png", "--csv", "--out", "out"]) == 2
        assert len(list(measurements)) == 1
    output = capsys.readouterr()
    assert (output.out, "another process" in output.err) == ("", True)
    assert sorted(path.name for path in Path("out").rglob("*.*")) == ["leaf.jpg", "leaf.png"]


def test_table_that_another_command_has_just_written_is_kept(monkeypatch):
    def write_after_another_command(*arguments):
        Path("result-groups.csv").write_text("theirs")
        write_csv(*arguments)

    write_rows("trial.csv", [["path", "plot"], ["leaf.png", "1"]])
    monkeypatch.setattr(output_files, "write_csv", write_after_another_command)
    with pytest.raises(plantkeras.InputError, match=r"result-groups\.csv already exists"):
        plantkeras.measure("trial.csv", group_by="plot", out="result.csv")
    assert {path.name: path.read_text() for path in Path().glob("*result*")} == {"result-groups.csv": "theirs"}


@pytest.mark.parametrize("out", ["result.csv", "out"])
def test_full_disk_leaves_no_output_and_allows_a_retry(out, monkeypatch):
    def write_until_full(path, *arguments):
        if "groups" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_csv(path, *arguments)

    write_rows("trial.csv", [["path", "plot"], ["leaf.png", "1"]])
    original_files = set(Path().iterdir())
    monkeypatch.setattr(output_files, "write_csv", write_until_full)
    with pytest.raises(OSError, match="No space"):
        plantkeras.measure("trial.csv", group_by="plot", out=out)
    monkeypatch.setattr(output_files, "write_csv", write_csv)
    assert set(Path().iterdir()) == original_files
    assert [path.is_file() for path in plantkeras.measure("trial.csv", group_by="plot", out=out).survey.files] == [
        True
    ] * 2
