import pytest

import plantkeras
from benchmarks.phone_browser import create_page
from plantkeras.utils.csv_io import write_csv
from tests.apps.diagnosis.markup import MARKUP


@pytest.fixture(scope="package")
def markup_run(tmp_path_factory, leaves, tiny):
    """A tiny run in which the class `rust` is named `MARKUP`."""
    out = tmp_path_factory.mktemp("web") / "run"
    return plantkeras.train(leaves, "apple", out=out, rename={"rust": MARKUP}, max_error=0.5, **tiny)


@pytest.fixture(scope="package")
def advice_table(markup_run):
    path = markup_run.path.with_name("advice.csv")
    rows = [
        (MARKUP, f"Rust {MARKUP}", f"Prune {MARKUP}", "en"),
        (MARKUP, "Kutu", "Pogoa", "sw"),
        ("unfamiliar", "Haijulikani", "", "sw"),
        ("unfamiliar", "Unknown", "", "en"),
    ]
    write_csv(path, ("label", "name", "advice", "language"), rows)
    return path


@pytest.fixture(scope="package")
def web_export(markup_run, advice_table):
    return plantkeras.export(markup_run, format="web", advice=advice_table, out=markup_run.path.with_name("app"))


@pytest.fixture
def page(browser):
    """A page that fails the test if a script throws."""
    errors = []
    with create_page(browser, locale="en-US") as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []
