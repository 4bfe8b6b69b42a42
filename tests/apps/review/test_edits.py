"""Versions and conflicts, and the agreement of `review` with `train` on names."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plantkeras.sources.loader import build_manifest

TABLE = "path,label,grade\n0.jpg,rust,1\n1.jpg,scab,2\n2.jpg,leaf spot,2\n"
CLASS_ORDER = ["leaf spot", "rust", "scab", "wilt", "blight", "anthracnose"]
NAME_PARTS = ["rust", "Scab", "spot", "none", "healthy", "NA", "mild", "2.0", "5-10", " + ", *"01%+;|,.'=-[]\"é "]


@pytest.fixture
def start_server(write_table, open_review):
    source = write_table(TABLE)
    return lambda: open_review(source, severity_column="grade")


def test_edits_of_different_fields_merge(start_server, read_saved_cells):
    client = start_server()
    grade_edit = client.create_edit(0, severity="2", reviewed=True)
    client.save_edit(0, ["scab"])
    assert client.send_edits(grade_edit) == ["saved"]
    assert (read_saved_cells()[0], read_saved_cells("severity")[0]) == ("scab", "2")


def test_retry_is_saved_until_another_edit_reverts_it(start_server, read_saved_cells):
    client = start_server()
    edit = client.create_edit(0, labels=["scab"], reviewed=True)
    assert client.send_edits(edit) == start_server().send_edits(edit) == ["saved"]
    start_server().save_edit(0, ["rust"], reviewed=False)  # The row now has the values that `edit` was made on.
    assert start_server().send_edits(edit) == ["conflict"]
    assert read_saved_cells()[0] == "rust"


def test_pending_edits_follow_their_rows_through_a_spreadsheet(start_server, read_saved_cells):
    client = start_server()
    client.save_edit(2, ["rust"])
    edits = [client.create_edit(index, labels=["mite"], reviewed=True) for index in (0, 1)]
    header, *lines = client.output_path.read_text().replace("1.jpg,scab", "1.jpg,blight").splitlines()
    client.output_path.write_text("\n".join([header, *reversed(lines)]))
    assert start_server().send_edits(*edits) == ["saved", "conflict"]
    assert read_saved_cells() == ["rust", "blight", "mite"]


def test_poll_returns_the_changed_rows_and_all_after_a_restart(start_server):
    def poll_indices(client, cursor):
        return [row["index"] for row in client.post_json("edits", {"edits": [], "cursor": cursor}).json()["rows"]]

    client = start_server()
    assert poll_indices(client, cursor := client.table["cursor"]) == []
    assert not client.output_path.exists()
    client.save_edit(1, ["rust"])
    assert poll_indices(client, cursor) == [1]
    assert poll_indices(start_server(), cursor) == [0, 1, 2]


def test_names_keep_their_keys_across_a_restart(start_server):
    client = start_server()
    client.save_edit(2, ["wilt"], "1.5")
    client.save_edit(0, ["blight"], "0")
    client.save_edit(2, ["anthracnose"], "3")
    table = start_server().table
    assert table["classes"] == [[name, str(key)] for key, name in enumerate(CLASS_ORDER, 1)]
    assert table["grades"] == [["1", "1"], ["2", "2"], ["1.5", "9"], ["0", "0"], ["3", "3"]]

    client.output_path.unlink()
    assert start_server().classes == CLASS_ORDER[:3]


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(name=st.lists(st.sampled_from(NAME_PARTS), min_size=1, max_size=3).map("".join))
def test_train_reads_what_review_saved(write_table, open_review, tmp_path, task, name):
    out = Path(tempfile.mkdtemp(dir=tmp_path)) / "out.csv"
    client = open_review(write_table(TABLE), severity_column="grade", task=task, out=out)
    client.save_edit(1, ["scab"])
    client.send_edits(client.create_edit(0, labels=[name], reviewed=True), client.create_edit(0, severity=name))
    shown = [(row["labels"], row["severity"]) for row in client.get("/table.json").json()["rows"]]
    samples = build_manifest(out).included_samples
    assert [([name.casefold() for name in each.class_names], each.severity) for each in samples] == [
        ([name.casefold() for name in labels], severity) for labels, severity in shown
    ]
