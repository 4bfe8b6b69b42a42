from plantkeras.reports.text import format_table


def test_format_table_aligns_by_display_width():
    rows = [["Run", "Errors"], ["锈病", "1"], ["e\u0301", "12"]]
    assert format_table(rows, text_columns=1).splitlines() == ["Run   Errors", "锈病       1", "e\u0301         12"]
