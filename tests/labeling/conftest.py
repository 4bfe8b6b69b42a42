import shutil
from unittest import mock

import pytest
from fastapi.testclient import TestClient

import plantkeras


class ReviewClient(TestClient):
    """Sends the page's requests. `table` is the content of table.json when the client was created."""

    def __init__(self, app):
        super().__init__(app, "http://127.0.0.1:8001")
        self.table = self.get("/table.json").json()
        self.prefix = f"/tables/{self.table['id']}"

    def post_edit(self, index, labels, severity="", reviewed=True, **options):
        edit = {"index": index, "labels": labels, "severity": severity, "reviewed": reviewed}
        return self.post(f"{self.prefix}/edits", json=[edit], **options)

    def save_edit(self, *arguments, **fields):
        self.post_edit(*arguments, **fields).raise_for_status()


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
