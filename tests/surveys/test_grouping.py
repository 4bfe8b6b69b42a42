"""Group estimates and optional columns, from constructed predictions."""

from dataclasses import replace

import pytest
from scipy.stats import binomtest

from plantkeras.inference.result_lists import PredictionList, create_prediction_columns
from plantkeras.predictions import Prediction, format_labels
from plantkeras.surveys.grouping import Grouping
from plantkeras.surveys.input_rows import InputRow
from plantkeras.surveys.statistics import create_prediction_statistics

CLASSES = ["rust", "scab"]
RUST, SCAB = (Prediction(label=label, confidence=0.9, status="ok") for label in CLASSES)
ERROR = Prediction(status="error")


def summarize_images(images, plots=None, cluster_by=None):
    """Return the estimates of one group by label or statistic. Each of `images` is a list of its predictions."""
    rows = [InputRow(None, {"site": "A", "plot": str(plot)}) for plot in plots or range(len(images))]
    grouping = Grouping({"site": "site", "plot": "plot"}, rows, "site", cluster_by)
    statistics = create_prediction_statistics(CLASSES, [each for image in images for each in image])
    joined = [(row, each) for row, image in zip(rows, images, strict=True) for each in image]
    table = grouping.summarize_results(joined, statistics)
    return {row["label"] or row["statistic"]: row for row in table.as_dicts()}


def create_leaves(prediction, count):
    return [replace(prediction, leaf_index=index) for index in range(count)]


def create_graded(labels, severity, grades):
    fields = {"labels": labels, "label": format_labels(labels), "severity": severity}
    return replace(RUST, **fields, severity_probabilities={grade: float(grade == severity) for grade in grades})


def get_interval(row, prefix="ci"):
    return row[f"{prefix}_low"], row[f"{prefix}_high"]


def test_abstentions_are_counted_apart_and_widen_the_bounds():
    abstentions = [replace(RUST, status="uncertain")] * 2 + [replace(RUST, status="unfamiliar"), ERROR]
    row = summarize_images([[each] for each in [RUST] * 4 + [SCAB] * 12 + abstentions])["rust"]
    assert [row[name] for name in ("total", "ok", "uncertain", "unfamiliar", "error")] == [20, 16, 2, 1, 1]
    assert (row["estimate"], row["estimate_with_uncertain"]) == pytest.approx((4 / 16, 6 / 18), abs=1e-6)
    assert get_interval(row) == pytest.approx(tuple(binomtest(4, 16).proportion_ci()), abs=1e-6)
    assert get_interval(row, "bound") == (4 / 20, 8 / 20)
    expected = binomtest(4, 20).proportion_ci().low, binomtest(8, 20).proportion_ci().high
    assert get_interval(row, "bound_ci") == pytest.approx(expected, abs=1e-6)


def test_group_without_ok_results_has_no_estimate():
    row = summarize_images([[ERROR], [replace(RUST, status="unfamiliar")]])["rust"]
    assert (row["estimate"], *get_interval(row), *get_interval(row, "bound")) == (None, None, None, 0, 1)


def test_leaves_repeated_paths_and_plots_are_clusters():
    images = [RUST] * 2 + [SCAB] * 4
    expected = pytest.approx(get_interval(summarize_images([[each] for each in images])["rust"]))
    leaves = summarize_images([create_leaves(each, 5) for each in images])["rust"]
    repeated = summarize_images([[replace(each, path=f"{index}.jpg")] for index, each in enumerate(images)] * 5)["rust"]
    plots = summarize_images([[each] for each in images] * 5, [*range(6)] * 5, "plot")["rust"]
    for row in leaves, repeated, plots:
        assert (row["total"], row["clusters"], get_interval(row)) == (30, 6, expected)


def test_unreadable_sheet_counts_as_the_largest_in_the_bounds():
    row = summarize_images([create_leaves(RUST, 2), create_leaves(SCAB, 4), [ERROR]])["rust"]
    assert get_interval(row, "bound") == (2 / 10, 6 / 10)


@pytest.mark.parametrize(
    ("grades", "mean", "bounds"),
    [
        ("139", 5, (11 / 3, 19 / 3)),
        (["0%", "5%", "60%"], 30, (20, 40)),
        (["0%", "1-5%", ">5%"], 1, (2 / 3, 4 / 3)),
        ("abc", 1, (2 / 3, 4 / 3)),
    ],
)
def test_several_labels_and_grades_are_summarized(grades, mean, bounds):
    rows = summarize_images(
        [[create_graded(CLASSES, grades[2], grades)], [create_graded([], grades[0], grades)], [ERROR]]
    )
    assert {name: row["estimate"] for name, row in rows.items()} == {
        "rust": 0.5,
        "scab": 0.5,
        "none": 0.5,
        "mean_severity": mean,
    }
    assert get_interval(rows["mean_severity"], "bound") == pytest.approx(bounds, abs=1e-6)


def test_optional_fields_become_columns():
    predictions = PredictionList([ERROR, create_graded(CLASSES, "high", ["low", "high"])])
    columns = create_prediction_columns(CLASSES, predictions, per_leaf=False)
    cells = {name: [get_cell(each) for each in predictions] for name, get_cell in columns.items()}
    assert cells["labels"] == [None, "rust + scab"]
    assert (cells["severity"], cells["p(severity=high)"]) == ([None, "high"], [None, 1])
    assert "<td>high</td>" in predictions._repr_html_()
    assert "Severity" not in PredictionList([RUST])._repr_html_()
