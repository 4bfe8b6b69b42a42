"""The text of cells in workbooks and delimited files, and the files that are rejected."""

import csv
import io
import tracemalloc
from datetime import datetime
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plantkeras.errors import InputError
from plantkeras.sources import SourceOptions, build_manifest
from plantkeras.sources.tables.formats import rows as file_formats
from plantkeras.sources.tables.formats.rows import DITTO_MARKS, decode_text, read_sheets
from plantkeras.utils.number_formats import format_value
from plantkeras.utils.workbook_io import round_cell

SHEET_MEMBER = "xl/worksheets/sheet1.xml"


def read_cells(path):
    (rows,) = read_sheets(path).values()
    return [row.cells for row in rows]


@pytest.fixture
def read_text(tmp_path):
    def read_file(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_cells(tmp_path / "table.csv")

    return read_file


@pytest.fixture
def write_sheet_data(tmp_path):
    """A function that writes a workbook whose `sheetData` element holds the XML `rows`, and returns its path."""

    def write_workbook(rows, trailer=""):
        openpyxl.Workbook().save(template := io.BytesIO())
        with ZipFile(template) as source, ZipFile(tmp_path / "table.xlsx", "w", ZIP_DEFLATED) as archive:
            for name in set(source.namelist()) - {SHEET_MEMBER}:
                archive.writestr(name, source.read(name).replace(b'fullCalcOnLoad="1"', b""))
            namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
            archive.writestr(
                SHEET_MEMBER, f'<worksheet xmlns="{namespace}"><sheetData>{rows}</sheetData>{trailer}</worksheet>'
            )
        return tmp_path / "table.xlsx"

    return write_workbook


@pytest.mark.parametrize(
    ("value", "number_format", "expected", "expected_rounded"),
    [
        (1, "0%", "100%", "100%"),
        (0, "0%", "0%", "0%"),
        (0.07, "0%", "7%", "7%"),
        (0.125, "0%", "12.5%", "13%"),
        (0.05, "0.00%", "5%", "5%"),
        (1 / 3, "0.0\\ %", "33.3333333333333 %", "33.3 %"),
        (5, '0"%"', "5%", "5%"),
        (2.5, "General\\%", "2.5%", "2.5%"),
        (7, "000", "007", "007"),
        (1234, "000", "1234", "1234"),
        (412, '"IMG_"0000', "IMG_0412", "IMG_0412"),
        (1203, "00\\-000", "01-203", "01-203"),
        (1.1, "0.00", "1.10", "1.10"),
        (0.5, "#.0#", "0.5", "0.5"),
        (2, "0.0", "2", "2"),
        (2.5, "0", "2.5", "3"),
        (-0.04, "0.0;[Red]-0.0", "-0.04", "0"),
        (0.1 + 0.2, "General", "0.3", "0.3"),
        (1e-5, "General", "0.00001", "0.00001"),
        (202406011234567, "General", "202406011234567", "202406011234567"),
        (12345.5, "#,##0.0", "12345.5", "12345.5"),
        (0, '_(* #,##0_);_(* \\(#,##0\\);_(* "-"_);_(@_)', "0", "0"),
        (2.5, "0.00E+00", "2.5", "2.5"),
        (2.5, "# ?/?", "2.5", "2.5"),
        (2500, '0,"k"', "2500", "2500"),
        (3, "@", "3", "3"),
        (True, "General", "TRUE", "TRUE"),
        (datetime(2026, 1, 5), "d-mmm", "2026-01-05", "5-Jan"),
        (datetime(2025, 11, 1), "mmm-yy", "2025-11-01", "Nov-25"),
        (datetime(2026, 1, 5), "m-d", "2026-01-05", "1-5"),
        (datetime(2026, 1, 5), "mm-dd-yy", "2026-01-05", "2026-01-05"),
        (datetime(2026, 1, 5, 9, 30), "m/d/yy h:mm", "2026-01-05 09:30:00", "2026-01-05 09:30:00"),
    ],
)
def test_workbook_cell_follows_its_number_format(tmp_path, value, number_format, expected, expected_rounded):
    workbook = openpyxl.Workbook()
    workbook.active.cell(1, 1, value).number_format = number_format
    workbook.save(tmp_path / "table.xlsx")
    [[cell]] = read_cells(tmp_path / "table.xlsx")
    assert (cell, round_cell(cell)) == (expected, expected_rounded)


@given(
    value=st.floats() | st.integers() | st.dates().map(lambda day: datetime.fromordinal(day.toordinal())),
    tokens=st.lists(st.sampled_from([*'0#?.,%;"\\_*[]E+/- dmy', "General"]), max_size=8),
    is_rounded=st.booleans(),
)
def test_any_number_format_keeps_a_digit_of_a_number(value, tokens, is_rounded):
    text = format_value(value, "".join(tokens), is_rounded=is_rounded)
    assert isinstance(value, datetime) or text in ("nan", "inf", "-inf") or any(map(str.isdigit, text))


def test_formulas_give_their_saved_values(write_sheet_data):
    cells = '<c><f>1+1</f><v>2</v></c><c t="str"><f>""</f><v></v></c><c t="e"><f>1/0</f><v>#DIV/0!</v></c>'
    cells += '<c><f t="shared" si="0"/><v>0</v></c><c t="str"><v>NaN</v></c><c t="str"><v>a_x000D_\nb</v></c>'
    assert read_cells(write_sheet_data(f"<row>{cells}</row>")) == [["2", "", "#DIV/0!", "0", "NaN", "a\nb"]]


def test_merged_cells_are_found_among_empty_rows_and_extensions(write_sheet_data):
    rows = "<row><c><f>6+1</f><v>7</v></c></row><row><c/><c><v>2</v></c></row>"
    rows += "".join(f'<row r="{number}" ht="15"/>' for number in range(3, 100))
    trailer = '<mergeCells><mergeCell ref="A1:A2"/></mergeCells>'
    trailer += '<extLst><ext uri="u" xmlns:xm="m"><xm:row>1</xm:row><xm:f>A1</xm:f><xm:sqref/></ext></extLst>'
    assert read_cells(write_sheet_data(rows, trailer)) == [["7"], ["7", "2"]]


def test_uncalculated_formula_on_another_sheet_is_ignored_with_the_sheet_option(write_images):
    path, workbook = write_images(["a.jpg"]) / "table.xlsx", openpyxl.Workbook()
    workbook.active.append(["a.jpg", "rust"])
    workbook.create_sheet("Summary").append(["=COUNTA(Sheet!A:A)"])
    workbook.save(path)
    with pytest.raises(InputError, match=r'"Summary" has 1 formula.*--sheet'):
        build_manifest(path)
    assert build_manifest(path, SourceOptions(sheet="Sheet")).classes == ["rust"]


def test_uncalculated_formulas_are_named(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append([1, "=A1+1", "=A1+2"])
    workbook.save(tmp_path / "empty.xlsx")
    with xlsxwriter.Workbook(tmp_path / "zero.xlsx") as workbook:
        workbook.add_worksheet().write_row(0, 0, [1, "=A1+1", "=A1+2"])
    for name in "empty.xlsx", "zero.xlsx":
        with pytest.raises(InputError, match=r'2 formulas with no calculated value: "B1", "C1"\. Open it'):
            read_sheets(tmp_path / name)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ('<c r="A1"><v>NaN</v></c><c t="n" r="B1"><v>-inf</v></c>', 'NaN or infinity.*"A1", "B1"'),
        ("<c><v>abc</v></c>", "not a readable workbook.*abc"),
        ('<c t="s"><v>7</v></c>', "not a readable workbook"),
        ('<c s="7"><v>1</v></c>', "not a readable workbook"),
        ("<c><v>1</c>", "not a readable workbook.*mismatched tag"),
    ],
)
def test_invalid_workbook_cell_is_an_input_error(write_sheet_data, cells, message):
    with pytest.raises(InputError, match=message):
        read_sheets(write_sheet_data(f"<row>{cells}</row>"))


def test_oversized_row_is_rejected_in_bounded_memory(write_sheet_data):
    path = write_sheet_data(f"<row>{'<c/>' * 10_000_000}</row>")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="a row over the limit of 16,384 cells"):
            read_sheets(path)
        assert tracemalloc.get_traced_memory()[1] < 100 * 10**6
    finally:
        tracemalloc.stop()


def test_oversized_sheet_is_rejected_before_parsing(write_sheet_data, monkeypatch):
    monkeypatch.setattr(file_formats, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="a sheet over the limit of 5 cells"):
        read_sheets(write_sheet_data("<row><c><v>invalid</v></c><c/></row>" * 3))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        ['2.jpg,",A', '3.jpg,",A'],
        ['2.jpg,rust,"', '3.jpg,rust,"'],
        ['2.jpg,","', '3.jpg,",A'],
        ['2.jpg, " ,A', '3.jpg,"rust",A'],
        ['2.jpg,"""",〃', "3.jpg,ditto,”"],
    ],
)
def test_ditto_marks_repeat_the_cell_above(read_text, rows, separator):
    text = "\r\n".join(["path,label,plot", "1.jpg,rust,A", *rows]).replace(",", separator)
    assert read_text(text)[1:] == [[f"{number}.jpg", "rust", "A"] for number in (1, 2, 3)]


def test_ditto_marks_in_short_rows_without_file_names(read_text):
    assert read_text('id,label,note\n1,rust,wet\n2,"\n3,"\n')[2:] == [["2", "rust"], ["3", "rust"]]


def test_ditto_marks_beside_quoted_cells(read_text):
    rows = read_text('plot,path,note\nA,1.jpg,"torn,\nwet"\n",2.jpg,"\n",3.jpg,"\ndry"\n')
    assert rows[1:] == [["A", "1.jpg", "torn,\nwet"], ["A", "2.jpg", "torn,\nwet"], ["A", "3.jpg", "\ndry"]]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('a,"\n ', max_size=4).filter(lambda note: note.strip() not in DITTO_MARKS), max_size=4))
def test_valid_quoting_is_never_a_ditto_mark(read_text, notes):
    rows = [["path", "note", "label"], *([f"{index}.jpg", note, "rust"] for index, note in enumerate(notes))]
    csv.writer(text := io.StringIO()).writerows(rows)
    assert [[cell.strip() for cell in row] for row in read_text(text.getvalue())] == [
        [cell.strip() for cell in row] for row in rows
    ]


def test_stray_quotation_marks_that_merge_rows_are_rejected(read_text):
    with pytest.raises(InputError, match="line 2: a quoted cell includes the rows up to line 4"):
        read_text('path,label,note\n1.jpg,rust,"big\n2.jpg,scab,\n3.jpg,rust,over 2"\n')


@pytest.mark.parametrize("data", ["a,b\n1,rouillée\n2,é".encode()[:-1], "a,b\nc,d".encode("utf-16")[:-1]])
def test_invalid_bytes_are_never_replaced(tmp_path, data):
    (tmp_path / "table.csv").write_bytes(data)
    with pytest.raises(InputError, match=r"table\.csv.* Save"):
        decode_text(tmp_path / "table.csv")
