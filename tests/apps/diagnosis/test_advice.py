import openpyxl
import pytest

from plantkeras.apps.diagnosis.advice import read_advice
from plantkeras.errors import InputError

CLASSES = ["healthy", "rust"]
HEADER = "label,name,advice,language\n"


@pytest.fixture
def read_table(tmp_path):
    def write_and_read(text, encoding="utf-8", classes=CLASSES, is_multilabel=False):
        (tmp_path / "advice.csv").write_text(text, encoding=encoding)
        return [tuple(entry.values()) for entry in read_advice(tmp_path / "advice.csv", classes, is_multilabel)]

    return write_and_read


def test_advice_keeps_languages_line_breaks_and_status_rows(read_table):
    text = f'{HEADER}rust,Rust,"Prune,\nthen wait",en\nrust,Kutu,,\uff53\uff57.\nuncertain,Call us,555 0100,EN\n'
    assert read_table(text) == [
        ("rust", "Rust", "Prune,\nthen wait", "en"),
        ("rust", "Kutu", "", "sw"),
        ("uncertain", "Call us", "555 0100", "en"),
    ]


def test_advice_reads_spreadsheet_export_with_title_row(read_table):
    text = "Conseils;;\r\nAdvice;Name;Label\r\nBrûlez les feuilles;Rouille; Rust \r\n"
    assert read_table(text, "utf-16") == [("rust", "Rouille", "Brûlez les feuilles", "")]


def test_healthy_row_serves_the_empty_list_of_labels_unless_none_has_a_row(read_table):
    text = f"{HEADER}healthy,Healthy,,en\nhealthy,Salama,,sw\nnone,Clean,,en\n"
    none_row = ("none", "Clean", "", "en")
    assert read_table(text, classes=["rust"], is_multilabel=True) == [none_row, ("none", "Salama", "", "sw")]
    assert read_table(text, classes=["rust"]) == [none_row]
    assert [row[0] for row in read_table(text, is_multilabel=True)] == ["healthy", "healthy", "none"]


def test_advice_reads_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["label", "name", "advice"])
    workbook.active.append([1, "Rust", None])
    workbook.save(tmp_path / "advice.xlsx")
    (entry,) = read_advice(tmp_path / "advice.xlsx", ["1"])
    assert entry == {"label": "1", "name": "Rust", "advice": "", "language": ""}


def test_advice_warns_of_unknown_and_missing_labels(read_table, capsys):
    assert len(read_table(f"{HEADER}rust,Rust,,\nhelthy,Healthy,,\n")) == 1
    warnings = capsys.readouterr().err
    assert 'the model lacks: "helthy"' in warnings
    assert 'no row for "healthy"' in warnings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,text\nrust,Prune\n", "no header with the columns label, name and advice"),
        (f"{HEADER}scab,Scab,Prune,en\n", 'no row for any of the model\'s classes: "healthy", "rust"'),
        (f"{HEADER}rust,A,,en\nRust,B,,en\n", 'row 3: the label "rust" already has a row'),
        (f"{HEADER}rust,Rust,Prune, then wait,en\n", "row 2 has more cells than the header's 4"),
    ],
)
def test_invalid_advice_is_rejected_with_its_cause(read_table, text, message):
    with pytest.raises(InputError, match=message):
        read_table(text)
