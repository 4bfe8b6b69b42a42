import pytest

from plantkeras.inference.result_lists import PredictionList
from plantkeras.predictions import Prediction
from plantkeras.reports.text import format_percent, format_table


def test_format_table_aligns_by_display_width():
    rows = [["Run", "Errors"], ["锈病", "1"], ["e\u0301", "12"]]
    assert format_table(rows, text_columns=1).splitlines() == ["Run   Errors", "锈病       1", "e\u0301         12"]


@pytest.mark.parametrize("confidence", [0.9999, 1.0])
def test_confidence_is_never_shown_as_certain(confidence):
    prediction = Prediction(path="a.jpg", label="rust", confidence=confidence, status="ok")
    assert str(prediction) == "a.jpg: rust 99.9%, ok"
    assert "<td>99.9%</td>" in PredictionList([prediction])._repr_html_()


def test_whole_percent_is_not_rounded_to_zero_or_one_hundred():
    assert [format_percent(fraction, decimals=0) for fraction in (0.001, 0.5, 0.996)] == ["1%", "50%", "99%"]
