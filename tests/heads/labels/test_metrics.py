import json
from pathlib import Path

import pytest

from plantkeras.errors import InputError
from plantkeras.heads.labels.metrics import compute_metrics
from plantkeras.heads.text import format_metrics
from plantkeras.reports.text import format_percent
from plantkeras.utils.csv_io import read_csv
from tests.synthetic_predictions import make_heads, make_predictions


def test_metrics_match_hand_computed_values():
    metrics = compute_metrics(
        make_predictions(
            ["healthy", "rust"],
            [0, 0, 0, 1],
            [0, 0, 1, 1],
            confidence=[1.0, 0.9, 0.95, 0.65],
            status=[0, 0, 0, 1],
            group=["a", "a", "b", "c"],
        )
    )
    assert (metrics["accuracy"], metrics["errors"], metrics["count"], metrics["groups"]) == (0.75, 1, 4, 3)
    assert metrics["macro_f1"] == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert metrics["calibration_error"] == pytest.approx(0.75 * (0.95 - 2 / 3) + 0.25 * 0.35)
    assert metrics["statuses"] == {"ok": 0.75, "uncertain": 0.25, "unfamiliar": 0}
    assert (metrics["ok_accuracy"], metrics["wrong_and_ok"]) == pytest.approx((2 / 3, 0.25))
    assert metrics["confusion"] == [[2, 1], [0, 1]]
    assert (metrics["classes"]["rust"]["precision"], metrics["classes"]["rust"]["recall"]) == (0.5, 1)
    assert "sources" not in metrics


def test_rare_class_widens_macro_f1_interval():
    labels = [0] * 500 + [1] * 2
    metrics = compute_metrics(make_predictions(["common", "rare"], labels, labels))
    assert 0.99 < metrics["accuracy_interval"][0] < 1
    assert metrics["macro_f1_interval"][0] < 0.8
    assert format_metrics(make_heads("ab"), metrics).endswith(
        "Too few test images to judge (under 10 independent ones): rare."
    )


def test_too_few_counts_groups_instead_of_samples():
    metrics = compute_metrics(make_predictions("ab", [0] * 90, [0] * 90, group=["x", "y", "z"] * 30))
    assert metrics["classes"]["a"]["too_few"]
    assert "0 errors on 90 images in 3 groups" in format_metrics(make_heads("ab"), metrics)


def test_undefined_metrics_are_none_instead_of_nan():
    metrics = compute_metrics(make_predictions("abc", [0, 0], [0, 1], status=2))
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert metrics["ok_accuracy"] is None
    assert metrics["macro_f1"] == pytest.approx(2 / 3)
    assert [metrics["classes"][name]["precision"] for name in "abc"] == [1, 0, None]
    assert "100% unfamiliar." in format_metrics(make_heads("ab"), metrics)


def test_metrics_are_computed_per_source():
    metrics = compute_metrics(make_predictions("ab", [0, 1, 0, 1], [0, 1, 1, 1], source=["lab", "lab", "tree", "tree"]))
    assert {name: subset["accuracy"] for name, subset in metrics["sources"].items()} == {"lab": 1, "tree": 0.5}
    assert "From tree: accuracy 50.0%" in format_metrics(make_heads("ab"), metrics)


def test_compute_metrics_rejects_empty_predictions():
    with pytest.raises(InputError, match="no images"):
        compute_metrics(make_predictions("ab", [], []))


def test_format_percent_never_rounds_to_zero_or_one_hundred():
    assert [format_percent(fraction) for fraction in (0, 1e-6, 0.5, 0.99999, 1)] == [
        "0%",
        "0.1%",
        "50.0%",
        "99.9%",
        "100%",
    ]


def test_write_predictions_round_trips_escaped_text(tmp_path):
    path = tmp_path / "predictions.csv"
    make_predictions(["=1+1", "rust"], [0], [1], status=1, path=[Path("a\udcff.jpg")]).write_predictions(path)
    assert b",'=1+1," in path.read_bytes()
    assert read_csv(path) == [
        {"path": "a\udcff.jpg", "label": "=1+1", "predicted": "rust", "confidence": "0.95", "status": "uncertain"}
    ]
