import csv

from hypothesis import example, given
from hypothesis import strategies as st

from plantkeras.utils.csv_io import read_csv, write_csv


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("=+-@' \t\r\n\",")), min_size=1))
@example(["=1+1", "'=1+1", "''", " -2", "a\rb", "\udcff.jpg"])
def test_csv_round_trips_text_without_formula_cells(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    write_csv(path, ["number", "text"], enumerate(cells))
    assert [row["text"] for row in read_csv(path)] == cells
    with path.open(newline="", errors="replace") as file:
        assert not any(row[1].lstrip().startswith(("=", "+", "-", "@")) for row in csv.reader(file))
