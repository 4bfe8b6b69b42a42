import pytest

from plantkeras.datasets.grades import GradeOrderError, order_grades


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
        (["0", "05-Oct"], "is a date"),
        (["0", "2026-05-10 00:00:00"], "is a date"),
    ],
)
def test_unordered_grade_is_named(grades, reason):
    with pytest.raises(GradeOrderError, match=reason) as error:
        order_grades(grades)
    assert error.value.grade == grades[-1]
