"""Grades as pathologists write them, and as spreadsheets store them."""

from datetime import datetime

import openpyxl
import pytest

from plantkeras.cli.arguments import parse_arguments
from plantkeras.errors import InputError
from plantkeras.sources import SourceOptions, build_manifest


def get_grades(manifest):
    return [sample.severity for sample in manifest.included_samples]


@pytest.fixture
def read_grades(read_rows):
    return lambda cells, **options: read_rows(
        "label,grade", [f"rust,{cell}" for cell in cells], severity_column="grade", **options
    )


@pytest.fixture
def read_workbook(write_images):
    """A function that reads a workbook with a grade in each row, from pairs of a value and a number format."""

    def read_cells(cells):
        root, workbook = write_images(f"n{index}.jpg" for index in range(len(cells))), openpyxl.Workbook()
        workbook.active.append(["path", "severity"])
        for index, (value, number_format) in enumerate(cells):
            workbook.active.append([f"n{index}.jpg", value])
            workbook.active.cell(index + 2, 2).number_format = number_format
        workbook.save(root / "grades.xlsx")
        return build_manifest(root / "grades.xlsx", SourceOptions(severity_column="severity"))

    return read_cells


def test_workbook_percentages_are_grades_as_shown(read_workbook):
    cells = [(1, "0%"), (0, "0%"), ("26-50%", "@"), (0.05, "0%"), (0.0501, "0%"), (0.125, "0.0%")]
    assert read_workbook(cells).grades == ["0%", "5%", "12.5%", "26-50%", "100%"]


def test_ranges_that_became_dates_are_restored_beside_other_ranges(read_workbook):
    dates = [(datetime(2026, 1, 5), "d-mmm"), (datetime(2026, 10, 6), "d-mmm"), (datetime(2025, 11, 1), "mmm-yy")]
    manifest = read_workbook([(0, "General"), *dates, ("26-50", "General")])
    assert get_grades(manifest) == manifest.grades == ["0", "1-5", "6-10", "11-25", "26-50"]
    assert '"5-Jan", "6-Oct", "Nov-25" are read as the ranges "1-5", "6-10", "11-25"' in manifest.messages[-1]
    with pytest.raises(InputError, match=r'"5-Jan" .*"1-5" or a decimal'):
        read_workbook([(0, "General"), (2, "General"), dates[0]])


@pytest.mark.parametrize("marker", ["-", "--", "\N{EN DASH}", ".", "n.d.", "ND", "na", "*", "-9", "#NUM!", "#WERT!"])
def test_missing_marker_is_no_grade(read_grades, marker):
    assert get_grades(read_grades(["0", marker, "20MS"])) == ["0", "", "20MS"]


def test_dash_can_be_renamed_to_zero(read_grades):
    assert any('--rename-grade="-=0"' in message for message in read_grades(["-", "1"]).messages)
    manifest = read_grades(["-", "+", "++"], rename_grade={"-": "0", "+": "1", "++": "2", "+++": "3"})
    assert get_grades(manifest) == ["0", "1", "2"]
    assert [each for each in manifest.messages if "--rename-grade" in each] == [
        'labels.csv has no grade "+++" for --rename-grade.'
    ]


def test_one_error_names_every_grade_and_the_option_settles_it(read_grades):
    cells = ["0", "1-25%", "26-50%", "1", "wilted", "20S-10MS"]
    with pytest.raises(InputError, match="3 grades cannot be ordered") as error:
        read_grades(cells)
    for text in '"1" (labels.csv, row 5)', "1% or 100%", '"wilted" (labels.csv, row 6)', '"20S-10MS"', "--rename-grade":
        assert text in str(error.value)
    manifest = read_grades(cells, rename_grade={"1": "100%", "Wilted": "26-50%", "20S-10MS": "NA"})
    assert get_grades(manifest) == ["0", "1-25%", "26-50%", "100%", "26-50%", ""]


def test_ditto_mark_is_not_a_label_or_grade(read_rows):
    manifest = read_rows("label,grade", ["rust,2", '","', '",3'], severity_column="grade")
    assert (manifest.classes, get_grades(manifest)) == (["rust"], ["2", "2", "3"])


@pytest.mark.parametrize("command", ["train", "review"])
def test_rename_grade_flag_takes_dashes_and_bounds(command):
    options = parse_arguments([command, "a.csv", "--rename-grade=-=0", "--rename-grade", "<=5=<=4"])
    assert options["rename_grade"] == {"-": "0", "<=5": "<=4"}
