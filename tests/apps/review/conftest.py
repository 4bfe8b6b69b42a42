import json
import shutil
from unittest import mock

import pytest
from fastapi.testclient import TestClient

import plantkeras
from benchmarks.phone_browser import TIMEOUT_MILLISECONDS
from plantkeras.utils.csv_io import read_csv
from tests.apps.review.tabs import ChromiumTab, FirefoxTab, run_faulty_server


class ReviewClient(TestClient):
    """Sends the page's requests. `table` is the content of table.json when the client was created."""

    def __init__(self, app):
        super().__init__(app, "http://127.0.0.1:8001")
        self.table = self.get("/table.json").json()
        self.prefix = f"/tables/{self.table['id']}"

    @property
    def classes(self):
        return [name for name, _ in self.table["classes"]]

    @property
    def grades(self):
        return [name for name, _ in self.table["grades"]]

    def create_edit(self, index, **changes):
        """Return an edit of the row at `index`, as a page that is up to date would make it."""
        row = self.get("/table.json").json()["rows"][index]
        previous = {field: row[field] for field in changes}
        return {"row_id": row["id"], "changes": changes, "previous": previous, "version": row["version"]}

    def post_json(self, route, body, headers=()):
        """Like JavaScript, and unlike the `json` parameter, this escapes a lone surrogate."""
        headers = {"Content-Type": "application/json", **dict(headers)}
        return self.post(f"{self.prefix}/{route}", content=json.dumps(body), headers=headers)

    def send_edits(self, *edits):
        """Return the status of each of `edits`."""
        response = self.post_json("edits", {"edits": edits, "cursor": ""}).raise_for_status()
        return [result["status"] for result in response.json()["results"]]

    def post_edit(self, index, labels, severity=None, reviewed=True, headers=()):
        grade = {} if severity is None else {"severity": severity}
        edit = self.create_edit(index, labels=labels, reviewed=reviewed, **grade)
        return self.post_json("edits", {"edits": [edit], "cursor": ""}, headers)

    def save_edit(self, *arguments, **fields):
        assert self.post_edit(*arguments, **fields).raise_for_status().json()["results"] == [{"status": "saved"}]


@pytest.fixture
def open_review():
    """A function that returns a `ReviewClient` for the application that `plantkeras.review` runs."""

    def create_client(source, **options):
        with mock.patch("plantkeras.workflows.review.run_server") as run_server:
            output_path = plantkeras.review(source, **options)
        client = ReviewClient(run_server.call_args.args[0])
        client.output_path = output_path
        return client

    return create_client


@pytest.fixture
def write_table(leaves, tmp_path):
    """A function that writes a table beside the images 0.jpg to 5.jpg, and returns its path."""
    for index in range(6):
        shutil.copy(leaves / "rust" / f"rust-{index}.jpg", tmp_path / f"{index}.jpg")

    def write_text(text, name="labels.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_text


@pytest.fixture
def server():
    """A running `FaultyServer`. Its `app` is yet to be assigned."""
    with run_faulty_server() as server:
        yield server


@pytest.fixture(scope="module")
def shared_firefox():
    """One Firefox for a module's tests, which do not share storage, since each has its own port."""
    from tests.firefox import FIREFOX, GECKODRIVER, create_firefox_page

    if not (FIREFOX and GECKODRIVER):
        pytest.skip("needs Firefox and geckodriver")
    with create_firefox_page() as page:
        yield page


@pytest.fixture(params=["chromium", "firefox"])
def open_tab(request):
    """A function that opens a URL in a new `Tab`. The tabs of one test share their storage."""
    errors = []

    def open_url(tab, url):
        tab.page.set_viewport_size({"width": 1280, "height": 800})
        tab.open_url(url)
        return tab

    if request.param == "firefox":
        page = request.getfixturevalue("shared_firefox")
        yield lambda url: open_url(FirefoxTab(page), url)
        for handle in page.driver.window_handles[1:]:
            page.driver.switch_to.window(handle)
            page.driver.close()
    else:
        with request.getfixturevalue("browser").new_context() as context:
            context.set_default_timeout(TIMEOUT_MILLISECONDS)
            context.on("weberror", lambda error: errors.append(error.error))
            yield lambda url: open_url(ChromiumTab(context.new_page()), url)
    assert errors == []


@pytest.fixture
def open_page(server, open_review, write_table, open_tab):
    """A function that reviews a table with the given text, and returns a `Tab` named "a"."""

    def open_table(text, **options):
        server.app = open_review(write_table(text), **options).app
        return open_tab(f"{server.url}?a")

    return open_table


@pytest.fixture
def read_saved_cells(tmp_path):
    """A function that returns one column of labels-reviewed.csv."""
    return lambda column="label": [row[column] for row in read_csv(tmp_path / "labels-reviewed.csv")]
