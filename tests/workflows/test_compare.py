import subprocess
import sys

import pytest

from plantkeras.datasets.manifest import write_samples
from plantkeras.errors import InputError
from plantkeras.heads.labels.metrics import compute_metrics
from plantkeras.runs import Run
from plantkeras.utils.csv_io import read_csv
from plantkeras.utils.files import write_json
from plantkeras.workflows.compare import compare
from tests.synthetic_predictions import make_predictions


@pytest.fixture
def make_run(tmp_path):
    def write_run(name, *, errors=0, indices=range(60), group_size=1, classes="ab"):
        run = Run(tmp_path / name)
        run.path.mkdir(parents=True)
        test = make_predictions(
            classes,
            [0] * len(indices),
            [int(index < errors) for index in indices],
            path=[run.path / f"{index}.jpg" for index in indices],
            sha256=[f"hash{index}" for index in indices],
            group=[f"leaf{index // group_size}" for index in indices],
        )
        write_samples(run.split_file, test.samples)
        test.write_predictions(run.predictions_file)
        write_json(run.metrics_file, {"test": compute_metrics(test)})
        costs = {"parameters": 1234, "litert_bytes": 2.5e6, "training_seconds": 20, "photos_per_second": 300}
        write_json(run.costs_file, costs)
        write_json(run.config_file, {"format": 1, "recipe": {"name": "fast"}})
        run.litert_file.touch()
        return run

    return write_run


def test_compare_reports_significant_difference(make_run):
    text = str(compare([make_run("old", errors=12), make_run("new")]))
    assert text.splitlines()[1].split()[:4] == ["old", "60", "12", "80.0%"]
    assert "2.5 MB" in text
    assert "new is better than old by more than chance (p < 0.001)" in text
    assert "images differ" not in text


def test_compare_treats_errors_in_two_groups_as_not_significant(make_run):
    comparison = compare([make_run("old", errors=12, group_size=6), make_run("new", group_size=6)])
    assert "could be chance (p = 0.500)" in str(comparison)


@pytest.mark.parametrize(("indices", "shared_count"), [(range(50, 90), 10), (range(60, 90), 0)])
def test_compare_warns_of_different_test_images(make_run, indices, shared_count):
    comparison = compare([make_run("a", errors=55), make_run("b", indices=indices)])
    assert f"test images differ ({shared_count} in common)" in str(comparison)
    assert ["only the first is correct on 5 " in each for each in comparison.tables[0].tests] == [True] * bool(
        shared_count
    )


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ("ax", 'their classes differ (only old has "b"; only other has "x")'),
        ("ba", "their labels differ on 60 of 60 shared test images"),
    ],
)
def test_compare_skips_pair_with_different_classes_or_labels(make_run, classes, expected):
    comparison = compare(
        [make_run("old", errors=12), make_run("other", classes=classes), make_run("new", classes="AB")]
    )
    assert expected in str(comparison)
    assert "not tested for significance" in comparison._repr_html_()
    assert [each.partition(" by ")[0] for each in comparison.tables[0].tests] == ["new is better than old"]


def test_compare_writes_files_with_escaped_names(make_run, tmp_path):
    out = tmp_path / "out"
    comparison = compare([make_run("a&[bold]/run"), make_run("=b/run")], out=out)
    assert [row["run"] for row in read_csv(out / "comparison.csv")] == ["a&[bold]/run", "=b/run"]
    assert "a&[bold]/run  " in str(comparison)
    assert "a&amp;[bold]/run" in comparison._repr_html_()
    assert comparison._repr_html_().strip() in (out / "comparison.html").read_text(encoding="utf-8")
    assert (out / "comparison.svg").is_file()


def test_compare_rejects_invalid_arguments(make_run, tmp_path):
    a, b = make_run("a"), make_run("b")
    for runs in [a], [a, a.path / ".." / "a"], str(a.path):
        with pytest.raises(InputError, match="two or more"):
            compare(runs)
    with pytest.raises(InputError, match="already exists"):
        compare([a, b], out=tmp_path)
    b.predictions_file.unlink()
    with pytest.raises(InputError, match=r"predictions\.csv"):
        compare([a, b])


def test_compare_does_not_import_tensorflow(make_run):
    code = (
        "import sys; from plantkeras.workflows.compare import compare;"
        "compare(sys.argv[1:]); assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, make_run("a"), make_run("b")], check=True)
