import pytest

from plantkeras.datasets.grades import GradeOrderError, find_equal_grade, order_grades, parse_grade_value, restore_range


@pytest.mark.parametrize(
    "text",
    [
        "-1|0|0.5|1,5|2|1E+01|11",
        "0|<1%|1-5%|5\N{EN DASH}10 %|10% to 25%|>25-50%|>50%",
        "0%|0-5|5|≤10|under 25|25-49|50+",
        "0 none|1 mild|2 - moderate|3_severe|9 (dead)|10: fallen",
        "1 (1-5%)|2 (6-25%)|10 (>25%)",
        "grade 0|Grade_1|G2|level 10",
        "Healthy|trace|very low|mild|Moderate|severe|very_severe|dead",
        "none|low (1-5%)|medium|high",
        "healthy|1|2",
        "0|early|middle|late",
        "R|MR|MS|S",
        "0|I|II|IV|V",
        "0|T|1|5|10|>50",
        "0|tr|<5|5-10",
        "O|TR|5R|10 MR|20MS|40 MR-MS|50% MSS|60S|100 S",
        "0|tMS|1-5MR|5-10 S",
        "none|Tr|mild|severe",
        "R|R-MR|MR|MR-MS|MS|MSS|S|VS",
        "0|0;|1-|1|2|2+|3-|3|3+|4",
        "1|2+|3",
        "1 R (0-5%)|3 MR (6-25%)|7 S (>50%)",
        "1 R 0-5%|3 MR 6-25%",
        "1 (bis 5%)|2 (bis 25%)",
    ],
)
def test_grades_are_ordered_from_any_order(text):
    expected = text.split("|")
    assert order_grades(sorted(expected)) == order_grades(reversed(expected)) == expected


def test_equal_grades_take_the_most_frequent_spelling():
    assert order_grades(["2.0", "2", "1,0", "1,0", "1", "3 - 5 %", "3-5%"]) == ["1,0", "2", "3-5%"]
    assert order_grades(["Mild", "mild", "mild", "severe"]) == ["mild", "severe"]


@pytest.mark.parametrize(
    ("grades", "reason"),
    [
        (["mild", "severe", "sevre"], "not a number, a range or a known word"),
        (["1", "2", "2?"], "not a number"),
        (["1", "2", "10-5"], "not a number"),
        (["1", "2", "mild"], 'another scale than "1"'),
        (["low", "mild"], 'same rank as "low"'),
        (["2 leaf", "2 stem"], "same rank"),
        (["1-10", "5-20"], 'overlaps "1-10"'),
        (["0", "05-Oct"], 'is a date.*"5-10"'),
        (["0", "1", "05-ene"], "is a date"),
        (["0", "5R", "20S-10MS"], "not a number"),
        (["0", "5R", "10R-tMR"], "not a number"),
        (["1", "2", "2 or 3"], "not a number"),
        (["0", "0.1", "tr"], 'above or below "0.1"'),
        (["R", "S", "T"], "another scale"),
        (["0", "2026-05-10 00:00:00"], "is a date"),
    ],
)
def test_unordered_grade_is_named(grades, reason):
    with pytest.raises(GradeOrderError, match=reason) as error:
        order_grades(grades)
    assert list(error.value.reasons) == grades[-1:]


def test_every_unordered_grade_is_named():
    with pytest.raises(GradeOrderError) as error:
        order_grades(["0", "1-10", "1-10", "5-20", "30", "bad", "mild"])
    assert error.value.reasons.keys() == {"5-20", "bad", "mild"}


def test_cobb_scores_of_one_percentage_are_one_grade():
    scores = ["20S", "20MS", "100S", "5R", "5 MR-MS", "TR", "TMS", "Tr", "0", "40 MR"]
    assert order_grades(scores) == ["0", "T", "5", "20", "40", "100"]


def test_words_for_zero_are_one_grade():
    assert order_grades(["none", "none", "healthy", "0", "mild"]) == ["none", "mild"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("T", 0.5), ("tMS", 0.5), ("20MS", 20), ("40 MR-MS", 40), ("2,5 %", 2.5), ("5e1", 50), ("<5", None), ("MS", None)],
)
def test_grade_has_its_number(name, expected):
    assert parse_grade_value(name) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("5.0", "5%"), ("20S", "20MS"), ("25 - 50", "25-50%"), ("7", ""), ("2 stem", ""), ("", "")]
)
def test_equal_grade_is_found(name, expected):
    assert find_equal_grade(name, ["2 leaf", "5%", "20MS", "25-50%"]) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("05-Jan", "1-5"),
        ("01. Mai", "1-5"),
        ("Nov-25", "11-25"),
        ("25-nov.", "11-25"),
        ("Oct-50", "10-50"),
        ("5 S", None),
    ],
)
def test_range_is_restored_from_a_date_in_any_locale(name, expected):
    assert restore_range(name) == expected
